"""Opens plain and compressed files, and turns their failures into clear messages."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa

from harness.datasets.limits import LIMITS, require_unpacked_within, require_within
from recommenders.errors import InputError


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the file or the folder.")
        return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _only_member,
}


def plain_name(path: Path) -> Path:
    """The file's name in lower case, without the ending of its compression."""
    name = Path(path.name.casefold())
    return Path(name.stem) if name.suffix in OPENERS else name


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with OPENERS.get(path.suffix.casefold(), partial(open, mode="rb"))(path) as file:
            yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def unpacked_size(path: Path) -> int:
    """Refuses too many lines or bytes. Counting them is far faster than finding out by parsing them."""
    size = lines = 0
    with open_bytes(path) as file:
        while block := file.read(2**22):
            size, lines = size + len(block), lines + block.count(b"\n")
            require_unpacked_within(path, size)
            require_within(path, lines, "lines")
    return size


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """A byte-order mark of UTF-16 overrules ``encoding``. Nothing else is detected."""
    with open_bytes(path) as file:
        encoding = "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else encoding
    with open_bytes(path) as file:
        try:
            with io.TextIOWrapper(file, encoding=encoding, newline="") as text:
                yield text
        except (UnicodeError, LookupError) as error:
            advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
            raise InputError(f"{path} is not text in the expected encoding ({error}). {advice}") from None


def read_lines(path: Path, encoding: str) -> Generator[str]:
    longest = LIMITS["characters on one line"]
    with open_text(path, encoding) as text:
        for line in iter(partial(text.readline, longest + 1), ""):
            if len(line) > longest:
                require_within(path, len(line), "characters on one line")
            yield line
