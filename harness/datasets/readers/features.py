"""Item features, with the id that each row belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.datasets.cards import Dialect
from harness.datasets.readers import values
from harness.datasets.readers.arrays import read_matrix_file
from harness.datasets.readers.columns import SKIP, ColumnChoice, bare
from harness.datasets.readers.events import as_ids
from harness.datasets.readers.names import column_names
from harness.datasets.readers.sheets import Sheet
from harness.datasets.readers.tables import is_table, open_sheet
from recommenders.errors import InputError

INDEX_COLUMN = r"|Unnamed: \d+"  # the row numbers that pandas writes


@dataclass(frozen=True)
class Features:
    origin: str
    items: pa.Array
    matrix: NDArray[np.floating]
    by_position: bool = False

    def of(self, items: pa.Array) -> NDArray[np.float32]:
        """The features of these items. An item that has none is an error."""
        rows = pc.index_in(items, self.items)
        if rows.null_count:
            example = items.filter(rows.is_null())[0].as_py()
            rule = " In a .npy file, row n belongs to the item whose id is n." if self.by_position else ""
            raise InputError(f"{self.origin} has no row for {rows.null_count:,} items, such as {example!r}.{rule}")
        if np.abs(self.matrix).max() > np.finfo(np.float32).max:
            raise InputError(f"{self.origin} holds a number that is too large for float32.")
        return np.ascontiguousarray(self.matrix[rows.to_numpy()], dtype=np.float32)


def feature_sheet(path: Path, dialect: Dialect) -> Sheet:
    """Open a table of features. Its item column has a usual name, or the name that it has in the interactions."""
    own = Dialect(encoding=dialect.encoding, quoted=dialect.quoted)
    name = ColumnChoice.parse(dialect.columns).named.get("item")
    others = dict.fromkeys(column_names().roles.keys() - {"item"}, SKIP)
    try:
        return open_sheet(path, own, ColumnChoice(named=others, required=("item",)))
    except InputError:
        if name is None:
            raise
        return open_sheet(path, own, ColumnChoice(named=others | {"item": name}, required=("item",)))


def read_features(path: Path, column: str | None, dialect: Dialect) -> Features:
    if not is_table(path):
        matrix = read_matrix_file(path)
        return Features(str(path), as_ids(np.arange(len(matrix))), matrix, by_position=True)
    sheet = feature_sheet(path, dialect)
    wanted = [
        position
        for position, name in enumerate(sheet.header)
        if not re.fullmatch(INDEX_COLUMN, name)
        and position != sheet.roles["item"]
        and (column is None or bare(name) == bare(column))
    ]
    if not wanted:
        raise InputError(f"{path} has no column {'of features' if column is None else repr(column)}.")
    items, *columns = sheet.read([sheet.roles["item"], *wanted])
    first_rows = np.asarray(pc.index_in(values.ids(items), items.cells))
    items.require(first_rows == np.arange(len(first_rows)), "has features on an earlier line too")
    return Features(str(path), items.cells, np.hstack([values.vectors(column) for column in columns]))
