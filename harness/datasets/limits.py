"""The largest input that is accepted. Every limit is far above Amazon Books, the largest dataset of the papers."""

import zipfile
from pathlib import Path

from recommenders.errors import InputError

LIMITS = {
    "bytes": 64 * 2**30,
    "bytes of one JSON document": 2**30,
    "rows": 100_000_000,
    "lines": 100_000_000,
    "users or items": 50_000_000,
    "characters on one line": 2**24,
}
# Unpacking 64 GiB just to count them takes minutes. Real events shrink to a tenth or so when they are packed.
MOST_INFLATION, INFLATION_FROM = 100, 2**31


def require_unpacked_within(path: Path, size: int) -> None:
    """``size`` is the bytes that have come out of the file so far."""
    require_within(path, size, "bytes")
    if size > max(INFLATION_FROM, MOST_INFLATION * path.stat().st_size):
        raise InputError(f"{path} unpacks to more than 2 GiB and {MOST_INFLATION} times its size, which is the limit.")


def require_archive_within(path: Path) -> None:
    """Workbooks and several containers of arrays are zip archives, whose index says how large they unpack."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_unpacked_within(path, sum(member.file_size for member in archive.infolist()))


def require_within(path: Path, amount: int, unit: str) -> None:
    if amount > LIMITS[unit]:
        raise InputError(f"{path} has more than {LIMITS[unit]:,} {unit}, which is the limit.")
