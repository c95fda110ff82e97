"""Downloads, against a server of the test's own on loopback."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from recommenders.errors import InputError
from tests.datasets.samples import ITEMS, clean, identity, text
from tests.helpers import prepare

CONTENT = text().encode()
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as members:
        members.writestr("release/r.csv", CONTENT)
        members.writestr("release/titles.csv", text([(item, "A title") for item in ITEMS], ["item", "title"]))
    return buffer.getvalue()


PAGES = {"/r.csv": CONTENT, "/cut/r.csv": CONTENT, "/all.zip": archive(), "/r.csv.gz": b"<html>Sign in</html>"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = PAGES.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if self.path.startswith("/cut") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def card(tmp_path, server, page, **download):
    download["url"] = f"http://127.0.0.1:{server.server_port}{page}"
    (tmp_path / "card.yaml").write_text(
        yaml.dump({"name": "shop", "layouts": [{"files": "r.csv"}], "downloads": [download]})
    )
    return tmp_path / "card.yaml"


@pytest.mark.parametrize(
    ("page", "download"),
    [("/r.csv", {"sha256": SHA256}), ("/r.csv", {}), ("/all.zip", {"members": {"release/r.csv": SHA256}})],
)
def test_a_download_shows_progress_and_happens_once(page, download, server, tmp_path, capsys):
    path = card(tmp_path, server, page, **download)
    assert identity(prepare(path)) == identity(prepare(path)) == clean(tmp_path)
    assert server.requests == [page]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("page", "download", "message"),
    [
        ("/r.csv", {"sha256": "0" * 64}, f"checksum {SHA256}"),
        ("/all.zip", {"members": {"release/r.csv": "0" * 64}}, f"checksum {SHA256}"),
        ("/all.zip", {"members": {"r.csv": None}}, "not the archive that was expected"),
        ("/all.zip", {"members": {"release/r.csv": None, "../.lock": None}}, r"it has no \.\./\.lock"),
        ("/all.zip", {"members": {"release/r.csv": None}, "sha256": "0" * 64}, "does not match the known hash"),
        ("/r.csv", {"members": {"r.csv": None}}, "not the archive that was expected"),
        ("/cut/r.csv", {}, "Cannot download"),
        ("/gone/r.csv", {}, "Cannot download.*404.*put r.csv in"),
        ("/r.csv.gz", {}, "perhaps a web page"),
    ],
)
def test_a_bad_download_leaves_nothing(page, download, message, server, tmp_path):
    with pytest.raises(InputError, match=message):
        prepare(card(tmp_path, server, page, **download))
    assert [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size] == []


def with_fallback(path, server, page):
    fallback = [{"url": f"http://127.0.0.1:{server.server_port}{page}", "sha256": SHA256}]
    path.write_text(path.read_text() + yaml.dump({"fallback_downloads": fallback}))
    return path


def test_the_second_source_is_used_once_where_the_first_fails(server, tmp_path):
    path = card(tmp_path, server, "/gone/all.zip", members={"release/r.csv": None, "release/other.csv": None})
    with_fallback(path, server, "/r.csv")
    assert identity(prepare(path)) == identity(prepare(path)) == clean(tmp_path)
    assert server.requests == ["/gone/all.zip", "/r.csv"]


def test_two_failing_sources_say_where_to_put_the_files(server, tmp_path):
    with pytest.raises(InputError, match=r"/lost/r\.csv.*404.*put r\.csv in"):
        prepare(with_fallback(card(tmp_path, server, "/gone/r.csv"), server, "/lost/r.csv"))


def test_local_files_are_used_without_the_network(server, tmp_path):
    (tmp_path / "data" / "shop").mkdir(parents=True)
    (tmp_path / "data" / "shop" / "R.CSV").write_bytes(CONTENT)
    assert identity(prepare(card(tmp_path, server, "/r.csv"), data_dir=tmp_path / "data")) == clean(tmp_path)
    assert server.requests == []


def test_a_cache_without_the_file_of_text_is_completed_only_for_multimodal(server, tmp_path):
    prepare(card(tmp_path, server, "/all.zip", members={"release/r.csv": None}))
    path = card(tmp_path, server, "/all.zip", members={"release/r.csv": None, "release/titles.csv": None})
    keys = yaml.safe_load(path.read_text()) | {"scenarios": ["cf", "multimodal"]}
    keys["layouts"][0]["features"] = {"text": {"file": "titles.csv", "columns": "title", "encoder": "tfidf"}}
    path.write_text(yaml.dump(keys))
    assert prepare(path).info.scenario == "cf"
    assert len(server.requests) == 1
    assert prepare(path, scenario="multimodal").info.modalities == ["text"]
    assert len(server.requests) == 2
