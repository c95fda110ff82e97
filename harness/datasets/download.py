"""Downloads a card's files into the user's cache. A file appears there whole and checked, or not at all."""

import hashlib
import logging
import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import platformdirs
from filelock import FileLock

from harness.datasets.cards import Download
from harness.workspace.files import replacing
from recommenders.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
SIGNATURES = {".gz": b"\x1f\x8b", ".npy": b"\x93NUMPY", ".zip": b"PK"}


def cache_folder() -> Path:
    return platformdirs.user_cache_path("direc-harness")


def download(item: Download, folder: Path) -> None:
    """Fetch the item unless the folder has it. Raises InputError with the cause."""
    name = PurePosixPath(urlsplit(item.url).path).name
    results = [folder / PurePosixPath(member).name for member in item.members] or [folder / name]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if all(path.exists() for path in results):
            return
        import pooch  # slow to import, and seldom needed

        log.info("Downloading %s", item.url)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            fetched = Path(scratch) / name
            try:
                pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)(item.url, str(fetched), None)
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"the server answered {status}" if status else f"the connection failed: {type(error).__name__}"
                raise InputError(f"Cannot download {item.url} ({cause}).") from None
            _verify(fetched, item.sha256, item.url, quiet=bool(item.members))
            if item.members:
                _unpack(fetched, item, results)
            else:
                fetched.replace(results[0])


def _unpack(archive: Path, item: Download, results: list[Path]) -> None:
    try:
        with zipfile.ZipFile(archive) as members:
            for (member, sha256), result in zip(item.members.items(), results, strict=True):
                with replacing(result) as partial:
                    with members.open(member) as packed, partial.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                    _verify(partial, sha256, f"{member} in {item.url}")
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{item.url} is not the archive that was expected: {error}.") from None


def _verify(path: Path, sha256: str | None, origin: str, quiet: bool = False) -> None:
    signature = SIGNATURES.get(path.suffix, b"")
    with path.open("rb") as file:
        if file.read(len(signature)) != signature:
            raise InputError(f"{origin} answered with something other than a {path.suffix} file, perhaps a web page.")
        file.seek(0)
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if sha256 is not None and found != sha256:
        raise InputError(f"{origin} has the SHA-256 checksum {found}, not {sha256}. It was thrown away.")
    if sha256 is None and not quiet:
        log.info("No checksum is on record for %s. This copy's SHA-256 is %s.", origin, found)
