"""Chooses a table's reader by the file's name."""

from pathlib import Path

from harness.datasets.cards import Dialect
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.containers import LOADERS
from harness.datasets.readers.delimited import delimited_sheet
from harness.datasets.readers.opening import plain_name
from harness.datasets.readers.sheets import Sheet
from harness.datasets.readers.spreadsheets import workbook_sheet
from harness.datasets.readers.structured import json_sheet, parquet_sheet
from recommenders.errors import InputError

READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".data", ".inter", ".rating"], delimited_sheet),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_sheet),
    ".xlsx": workbook_sheet,
    **dict.fromkeys([".parquet", ".pq"], parquet_sheet),
}
MATRICES = (".pkl", ".pickle")
UNREAD = (".xls", ".ods", ".h5", ".hdf5", ".mat", ".feather")


def is_table(path: Path) -> bool:
    return not path.is_dir() and plain_name(path).suffix not in (*MATRICES, *LOADERS)


def open_sheet(path: Path, dialect: Dialect, choice: ColumnChoice | None = None) -> Sheet:
    suffix = plain_name(path).suffix
    if suffix in UNREAD or not is_table(path):
        raise InputError(f"{path} is not a table that can be read. Save it as CSV in UTF-8, .xlsx or Parquet.")
    return READERS.get(suffix, delimited_sheet)(path, dialect, choice or ColumnChoice.parse(dialect.columns))
