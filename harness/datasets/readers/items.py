"""Reads a table with one row for each item: of features, of text, of places, or of ids alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.cards import Dialect, ItemTable
from harness.datasets.readers import values
from harness.datasets.readers.columns import ColumnChoice, bare, numbers_rows
from harness.datasets.readers.events import as_ids
from harness.datasets.readers.sheets import Column, Sheet
from harness.datasets.readers.tables import open_sheet
from recommenders.errors import InputError


def item_sheet(path: Path, table: ItemTable, log_dialect: Dialect, kind: str = "items") -> Sheet:
    """Its column of ids has the name that the card gives it, or a usual one, or the one that it has in the log."""
    own = table.model_dump(include={"separator", "quoted", "encoding"}, exclude_none=True)
    dialect = log_dialect.model_copy(update={"separator": None} | own)
    choice = ColumnChoice({} if table.item is None else {"item": table.item}, table=kind)
    if table.header:
        sheet = open_sheet(path, dialect, replace(choice, positional=table.header))
        return replace(sheet, header=table.header, roles=choice.roles(table.header, path))
    try:
        return open_sheet(path, dialect, choice)
    except InputError:
        name_in_log = ColumnChoice.parse(log_dialect.columns).named.get("item")
        if name_in_log is None or table.item is not None:
            raise
        return open_sheet(path, dialect, replace(choice, named={"item": name_in_log}))


def item_columns(sheet: Sheet, names: Sequence[str], notices: list[str]) -> tuple[pa.Array, list[Column]]:
    """The ids, and the columns with these ``names``. Without any, all others but those that number the rows."""
    header = [bare(name) for name in sheet.header]
    for name in names:
        if bare(name) not in header:
            raise InputError(f"{sheet.path} has no column '{name}'. Its columns are {', '.join(sheet.header[:20])}.")
    others = [position for position in range(len(header)) if position != sheet.roles["item"]]
    unnumbered = [position for position in others if not numbers_rows(header[position])]
    wanted = [header.index(bare(name)) for name in names] or unnumbered
    if not wanted:
        raise InputError(f"{sheet.path} has no column besides its ids.")
    notices += sheet.notices + sheet.left_aside([sheet.roles["item"], *wanted], "A card's `columns` chooses")
    items, *columns = sheet.read([sheet.roles["item"], *wanted])
    return distinct_ids(items), columns


def numeric_columns(sheet: Sheet, names: Sequence[str], notices: list[str]) -> tuple[pa.Array, values.Floats]:
    """Unless the card has named it, a column that counts the rows is no feature."""
    ids, columns = item_columns(sheet, names, notices)
    for column in columns if not names else ():
        counts_up = column.cells.equals(as_ids(np.arange(len(ids)))) and not column.name.isdecimal()
        if counts_up or column.cells.equals(ids):
            column.refuse(0, "numbers the rows, and would be a feature. Remove the column, or give a card `columns`")
    return ids, np.hstack([values.vectors(column) for column in columns])


def distinct_ids(items: Column) -> pa.Array:
    first_rows = np.asarray(pc.index_in(values.ids(items), items.cells))
    items.require(first_rows == np.arange(len(first_rows)), "stands on an earlier line too")
    return items.cells
