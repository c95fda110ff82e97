"""The largest input that is accepted. Every limit is far above Amazon Books, the largest dataset of the papers."""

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


def require_within(path: Path, amount: int, unit: str) -> None:
    if amount > LIMITS[unit]:
        raise InputError(f"{path} has more than {LIMITS[unit]:,} {unit}, which is the limit.")
