"""Reshapes a table to one row for each event. Its form is one of three: rows, a list of items, or a history column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.dataset import Integers, Mask
from harness.datasets.readers.columns import bare
from harness.datasets.readers.names import column_names, file_names
from harness.datasets.readers.sheets import INVISIBLE, TEXT, Column, Sheet
from harness.datasets.splits import CONTEXT, TEST, TRAIN
from recommenders.errors import InputError

BRACKETED = r"(?s)^\[.*\]$"


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    columns: dict[str, Column]  # by role
    parts: Integers | None = None  # of each row, if the data comes with its split
    from_lists: bool = False  # the rows that share a line were one list

    def __getitem__(self, rows: Integers | Mask) -> "Table":
        columns = {role: column[rows] for role, column in self.columns.items()}
        return replace(self, columns=columns, parts=None if self.parts is None else self.parts[rows])

    def __len__(self) -> int:
        return len(self.columns["user"].lines)


def holds_lists(sheet: Sheet) -> bool:
    """Whether its rows are users' sequences, or follow them."""
    if "items" in sheet.roles or "history" in sheet.roles:
        return True
    return _is_bracketed(sheet.sample([sheet.roles["item"]])[0])


def reshaped(sheets: Sequence[Sheet], parts: Sequence[int | None], unused: Sequence[str]) -> list[Table]:
    """The tables of one dataset. ``parts`` says which part each file is, if any. The ``unused`` roles are not read."""
    tables = []
    for sheet, part in zip(sheets, parts, strict=True):
        roles = {role: position for role, position in sheet.roles.items() if role not in unused}
        columns = dict(zip(roles, sheet.read(list(roles.values())), strict=True))
        marks = columns.pop("split", None)
        count = len(next(iter(columns.values())).lines)
        table = Table(sheet, columns, np.full(count, part) if part is not None else _parts(marks) if marks else None)
        tables.append(_from_lists(table) if "item" not in columns or _is_bracketed(columns["item"]) else table)
    return _with_histories(tables) if any("history" in table.columns for table in tables) else tables


def _is_bracketed(column: Column) -> bool:
    return bool(column.matching(BRACKETED).all())


def entries(column: Column) -> tuple[Column, Integers]:
    """The entries of cells that are lists, and the row of each.

    A list is written as "1 2", "1,2", "1|2" or "['a', 'b']". Spaces part it only if none of those marks does.
    """
    text = pc.replace_substring_regex(column.cells, r"(?s)^\[(.*)\]$", r"\1")
    marked = pc.match_substring_regex(text, "[,;|]")
    typed = pc.if_else(marked, *(pc.replace_substring_regex(text, mark, "\n") for mark in ("[,;|]", r"\s+")))
    text = pc.if_else(pc.starts_with(text, "\n"), text, typed)  # the first kind is from list_cell
    lists = pc.split_pattern(text, "\n")
    rows = np.repeat(np.arange(len(lists)), np.asarray(pc.list_value_length(lists)))
    cells = pc.replace_substring_regex(pc.utf8_trim(lists.flatten(), INVISIBLE), r"^['\"](.*)['\"]$", r"\1")
    filled = np.asarray(pc.utf8_length(cells)) > 0
    return Column(column.sheet, column.name, column.lines[rows], cells)[filled], rows[filled]


def _parts(marks: Column) -> Integers:
    distinct, places = marks.distinct()
    numbered = bare(marks.name) in column_names().numbered_splits
    words = [str(word) for word in distinct.cells.to_pylist()]
    found = [int(word) if numbered and word in ("0", "1", "2") else file_names().part_named(word) for word in words]
    problem = "is not train, valid or test. To have the rows split afresh, give --columns split=-"
    distinct.require(np.array([part is not None for part in found]), problem)
    if not {TRAIN, TEST} <= set(found):
        problem = "must mark both train and test rows. Or give --columns split=-"
        raise InputError(f"{marks.sheet.path}: '{marks.name}' {problem}.")
    return np.array(found)[places]


def _from_lists(table: Table) -> Table:
    """Another column goes with the items if it holds lists too, and otherwise holds for all of its row's."""
    columns = dict(table.columns)
    items, rows = entries(columns.pop("items" if "items" in columns else "item"))
    if counts := columns.pop("count", None):
        lengths = pa.array(np.bincount(rows, minlength=len(counts.lines))).cast(TEXT)
        counts.require(np.asarray(pc.equal(counts.cells, lengths)), "is not the number of items on its line")
        columns["user"] = counts.holding(pa.array(np.arange(len(counts.lines))).cast(TEXT))
    spread = {"item": items}
    for role, column in columns.items():
        spread[role] = column[rows]
        if role != "user" and _is_bracketed(column):
            spread[role], own_rows = entries(column)
            same = np.bincount(own_rows, minlength=len(column.lines)) == np.bincount(rows, minlength=len(column.lines))
            column.require(same, "does not have one entry for each item")
    return Table(table.sheet, spread, None if table.parts is None else table.parts[rows], from_lists=True)


def _with_histories(tables: Sequence[Table]) -> list[Table]:
    """Each row has an item and the items before it. So a user's first row has events that no other row has.

    Those are trained on, unless that row is held out. Then they are only the context of its query.
    """
    latest: dict[str, str] = {}
    found = []
    for table in tables:
        if "history" not in table.columns:
            raise InputError(f"{table.sheet.path} lacks the column of histories that the dataset's other files have.")
        before, rows = entries(table.columns["history"])
        lengths = np.bincount(rows, minlength=len(table))
        order = np.lexsort([lengths] if table.parts is None else [lengths, table.parts])
        users, items = (table.columns[role].cells.to_pylist() for role in ("user", "item"))
        lasts = before.cells.take(pa.array(lengths.cumsum() - 1, mask=lengths == 0)).to_pylist()
        is_first = np.zeros(len(table), dtype=bool)
        for row in order:
            is_first[row] = users[row] not in latest
            if not is_first[row] and lasts[row] != latest[users[row]]:
                problem = "does not end with the item of the user's row before it. --columns history=- leaves it out"
                table.columns["history"].refuse(row, problem)
            latest[users[row]] = items[row]

        openings = is_first[rows]
        events = table[np.concatenate([rows[openings], order])]
        cells = pa.concat_arrays([before[openings].cells, table.columns["item"][order].cells])
        columns = {role: column for role, column in events.columns.items() if role != "history"}
        if events.parts is not None:
            opening_parts = events.parts[: openings.sum()]
            opening_parts[opening_parts != TRAIN] = CONTEXT
        found.append(replace(events, columns=columns | {"item": columns["item"].holding(cells)}))
    return found
