"""Joins what is known about items to the log. A join is by id, and one by position is proved or declared."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.datasets.cards import Dialect, Fill
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.events import as_ids
from harness.datasets.readers.tables import open_sheet
from recommenders.errors import InputError

SETTLE = "A card settles it, with `ids: FILE` for a file of the rows' ids, or `first_id: N` for that of the first row"


@dataclass(frozen=True)
class ItemRows:
    """A row of numbers for each of some items."""

    origin: str
    items: pa.Array
    matrix: NDArray[Any]
    missing: Fill | None = None  # None where nothing can stand in, as for a place
    recipe: str | None = None

    def of(self, items: pa.Array, dtype: type[np.floating] = np.float32) -> NDArray[Any]:
        rows = pc.index_in(items, self.items)
        lacking = np.asarray(rows.is_null())
        if lacking.all() or (lacking.any() and self.missing in (None, "error")):
            advice = " A card's `missing: zeros` or `missing: mean` fills them in." if self.missing == "error" else ""
            raise InputError(
                f"{self.origin} has nothing for {lacking.sum():,} items, such as '{items.filter(lacking)[0]}'. Its own "
                f"ids look like '{self.items[0]}'.{advice}"
            )
        with np.errstate(over="ignore"):
            matrix = np.ascontiguousarray(self.matrix[rows.fill_null(0).to_numpy()], dtype=dtype)
        if not np.isfinite(matrix).all():
            raise InputError(f"{self.origin} holds a number that is too large for float32.")
        if lacking.any():
            matrix[lacking] = matrix[~lacking].mean(0, dtype=np.float64) if self.missing == "mean" else 0
        return matrix


def proved_ids(
    path: Path, matrix: NDArray[Any], raw_ids: pa.Array, tables: Iterable[Path], dialect: Dialect
) -> pa.Array:
    """The ids of an array's rows, if only one numbering fits the log, and none of the ``tables`` tells of another.

    With 33 rows, the ids 1 to 33 fit in one way. The ids 0 to 31 fit in two, since either end could be the spare row.
    """
    count, numbered = len(matrix), pc.match_substring_regex(raw_ids, r"^(0|[1-9]\d{0,17})$")
    unproved = f"{path} has {count:,} rows without ids"
    if not pc.all(numbered).as_py():
        example = raw_ids.filter(pc.invert(numbered))[0]
        raise InputError(f"{unproved}, and the log's item '{example}' is no row number. {SETTLE}.")
    numbers = raw_ids.cast(pa.int64()).to_numpy()
    first, last = numbers.min(), numbers.max()
    spare = count - (last - first + 1)
    zeros = "" if matrix[0].any() else f" The first row is all zeros: if it is padding, first_id is {first - 1}."
    if spare or (zeros and first > 0):
        misfit = f"leaves {spare:,} spare row(s)" if spare >= 0 else f"needs {-spare:,} more"
        raise InputError(f"{unproved}. The log's items run from {first} to {last}, which {misfit}.{zeros} {SETTLE}.")
    ids = as_ids(np.arange(first, last + 1))
    for table in tables:
        if _lists_in_another_order(table, ids, dialect):
            raise InputError(f"{unproved}, and {table.name} lists as many items in another order. {SETTLE}.")
    return ids


def _lists_in_another_order(table: Path, ids: pa.Array, dialect: Dialect) -> bool:
    """By its column of items or, if it has no header, by its first."""
    for choice in (ColumnChoice(table="items"), ColumnChoice(positional=["user", "items"])):
        with suppress(InputError):
            sheet = open_sheet(table, Dialect(encoding=dialect.encoding), choice)
            position = [sheet.roles.get("item", 0)]
            sample = sheet.sample(position)[0].cells
            if len(pc.unique(sample)) < len(sample):
                return False
            listed = sheet.read(position)[0].cells
            return not listed.equals(ids) and bool(listed.sort().equals(ids.sort()))
    return False
