"""Downloads a card's files into the user's cache. A file appears there whole and checked, or not at all."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from zipfile import BadZipFile

import platformdirs
from filelock import FileLock

from harness.datasets.cards import Download
from recommenders.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
SIGNATURES = {".gz": b"\x1f\x8b", ".npy": b"\x93NUMPY", ".zip": b"PK"}


def cache_folder() -> Path:
    return platformdirs.user_cache_path("direc-harness")


def download_all(items: Sequence[Download], fallback: Sequence[Download], folder: Path) -> None:
    """Fetch ``items`` into the folder or, if one of them fails, ``fallback``."""
    try:
        for item in items:
            download(item, folder)
    except InputError as error:
        if not fallback:
            raise
        log.warning("%s Trying the second source.", error)
        download_all(fallback, [], folder)


def download(item: Download, folder: Path) -> None:
    """Fetch the item into the folder, unless it is there. Raises InputError with the cause."""
    name = PurePosixPath(urlsplit(item.url).path).name
    wanted = item.members or {name: item.sha256}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if all((folder / Path(file).name).exists() for file in wanted):
            return
        import pooch  # slow to import, and seldom needed

        log.info("Downloading %s", item.url)
        pooch.get_logger().setLevel(logging.WARNING)  # its own notes name temporary files
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)
            unzip = pooch.Unzip(list(item.members), extract_dir=".") if item.members else None
            try:
                pooch.retrieve(item.url, item.sha256 if unzip else None, name, scratch, unzip, downloader)
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"the server answered {status}" if status else f"the connection failed: {type(error).__name__}"
                raise InputError(f"Cannot download {item.url} ({cause}).") from None
            except (BadZipFile, ValueError) as error:
                raise InputError(f"{item.url} is not the archive that was expected: {error}") from None
            for file, sha256 in wanted.items():
                if unzip and Path(scratch, file) not in Path(scratch).rglob("*"):  # also if it points out of the folder
                    raise InputError(f"{item.url} is not the archive that was expected: it has no {file}.")
                _verify(Path(scratch, file), sha256, f"{file} in {item.url}" if unzip else item.url)
            for file in wanted:
                Path(scratch, file).replace(folder / Path(file).name)


def _verify(path: Path, sha256: str | None, origin: str) -> None:
    signature = SIGNATURES.get(path.suffix, b"")
    with path.open("rb") as file:
        if file.read(len(signature)) != signature:
            raise InputError(f"{origin} answered with something other than a {path.suffix} file, perhaps a web page.")
        file.seek(0)
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if sha256 is not None and found != sha256:
        raise InputError(f"{origin} has the SHA-256 checksum {found}, not {sha256}. It was thrown away.")
    if sha256 is None:
        log.info("No checksum is on record for %s. This copy's SHA-256 is %s.", origin, found)
