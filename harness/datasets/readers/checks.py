"""Looks for signs that a table would be misread. It repairs nothing: it says the cause, and what settles it."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.cards import Check, Layout
from harness.datasets.readers.columns import SKIP, ColumnChoice, numbers_rows
from harness.datasets.readers.forms import Table
from harness.datasets.readers.names import column_names, file_names
from harness.datasets.readers.sheets import TEXT, Column, Sheet
from harness.datasets.readers.values import NUMBER, numbers
from recommenders.errors import InputError

DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})($|[T ]\d)"
UNIX_TIME = r"^([6-9]\d{8}|1\d{9})(\d{3})?(\.\d+)?$"  # from 1989 to 2033, in seconds or milliseconds
ORDER_ROLES = {"timestamp", "position", "day", "items", "history"}

Ids = dict[str, list[Column]]  # for the user and for the item: the distinct ids of each table


def check_unused_columns(sheet: Sheet, layout: Layout, has_split: bool) -> None:
    """A column without a role may hold the times, or the split."""
    choice = ColumnChoice.parse(layout.columns)
    unused = [position for position, name in enumerate(sheet.header) if position not in sheet.roles.values()]
    if choice.positional or not unused:
        return
    settled = {*sheet.roles, *choice.named}
    for column in sheet.sample(unused):
        name = column.name or SKIP
        if not settled & ORDER_ROLES and (column.matching(DATE).all() or column.matching(UNIX_TIME).all()):
            problem = "looks like a time, in a column that would not be used"
            column.refuse(0, f"{problem}. Give --columns timestamp={name}, or else --columns timestamp=-")
        parts = (file_names().part_named(word) for word in pc.unique(column.cells).to_pylist())
        if not has_split and "split" not in settled and None not in parts:
            problem = "looks like a part of a split, in a column that would not be used"
            column.refuse(0, f"{problem}. Give --columns split={name}, or else --columns split=-")


def check_order_of_lists(sheet: Sheet, choice: ColumnChoice) -> None:
    """Without ranks, a column of numbers that has no role may be the one that orders the lists."""
    if "rank" in sheet.roles or choice.positional or choice.named.keys() & {"score", "rating"}:
        return
    taken = [sheet.header[sheet.roles[role]] for role in ("score", "rating") if role in sheet.roles]
    for column in sheet.sample(range(len(sheet.header))):
        known = ColumnChoice().candidates([column.name]) or choice.candidates([column.name])
        accounted_for = known or column.name in choice.named.values() or numbers_rows(column.name)
        if not accounted_for and column.matching(NUMBER).all():
            problem = f"the lists could be ordered by '{column.name}', or by {repr(taken[0]) if taken else 'the file'}"
            raise InputError(f"In {sheet.path}, {problem}. Give --list-columns score=NAME, rank=NAME or score=-.")


def check_tables(tables: Sequence[Table], layout: Layout, min_rating: float | None) -> None:
    """``tables`` are those of one dataset, which share their users and items."""
    ids = {role: [table.columns[role].distinct()[0] for table in tables] for role in ("user", "item")}
    checks: dict[Check, Callable[[str], None]] = {
        "rounded-ids": lambda advice: _rounded_ids(ids, advice),
        "float-ids": lambda advice: _float_ids(ids, advice),
        "missing-ids": lambda advice: _missing_ids(ids, advice),
        "lists": lambda advice: _lists(ids, advice),
        "counts": lambda advice: _counts(tables, advice),
        "padding": lambda advice: _padding(tables, advice),
        "zero-ratings": lambda advice: _zero_ratings(tables, min_rating, advice),
    }
    for name, check in checks.items():
        if name not in layout.as_is:
            check(f"To read it as it is, give --as-is {name}")


def _rounded_ids(ids: Ids, advice: str) -> None:
    problem = "looks rounded by a spreadsheet, which makes one id of many. Export the ids again, as text"
    for column in (*ids["user"], *ids["item"]):
        column.require(~column.matching(r"^\d([.,]\d{1,14})?E\+\d\d$"), f"{problem}. {advice}")


def _float_ids(ids: Ids, advice: str) -> None:
    """103 and 103.0 would be two ids."""
    for role, columns in ids.items():
        everything = pa.concat_arrays([column.cells for column in columns])
        for column in columns:
            floats = column[column.matching(r"^\d+[.,]0+$")]
            twice = pc.is_in(pc.replace_substring_regex(floats.cells, r"[.,]0+$", ""), everything)
            problem = f"stands beside the same number without a point, and would be another {role}. Write the ids alike"
            floats.require(~np.asarray(twice), f"{problem}. {advice}")


def _missing_ids(ids: Ids, advice: str) -> None:
    """Among ids that are text, NA is an id like any other."""
    for role, columns in ids.items():
        marks = [_among(column, column_names().missing) for column in columns]
        others = np.concatenate([column.matching(NUMBER) for column in columns])[~np.concatenate(marks)]
        problem = f"looks like a missing value, since every other {role} is a number"
        for column, marked in zip(columns, marks, strict=True):
            if marked.any() and len(others) and others.all():
                flag = f"--ignore-{role}s {column[marked].cells[0]}"
                column.require(~marked, f"{problem}. {flag} leaves its rows out. {advice}")


def _lists(ids: Ids, advice: str) -> None:
    for column in ids["item"]:
        if (lists := column.matching(r"^\w*\d\w*([,;| ] ?\w*\d\w*){2,}$")).mean() > 0.5:
            column.require(~lists, f"looks like a list of items. If so, give --columns items={column.name}. {advice}")


def _counts(tables: Sequence[Table], advice: str) -> None:
    for table in (table for table in tables if table.from_lists and "count" not in table.sheet.roles):
        users = table.columns["user"]
        _, firsts, lengths = np.unique(users.lines, return_index=True, return_counts=True)
        if len(firsts) > 3 and pc.all(pc.equal(users.cells.take(firsts), pa.array(lengths).cast(TEXT))).as_py():
            problem = "is a count of its line's items, like the first number of every line, and not a user"
            users.refuse(0, f"{problem}. Give --columns count,items. {advice}")


def _padding(tables: Sequence[Table], advice: str) -> None:
    """It only fills the start of lines, or only their end. It repeats there, unless it is spelt like padding."""
    for column in (table.columns["item"] for table in tables if table.from_lists):
        distinct, items = column.distinct()
        same_line, lengths = np.diff(column.lines) == 0, np.unique(column.lines, return_counts=True)[1]
        repeats = np.bincount(items[1:][same_line & (np.diff(items) == 0)], minlength=len(distinct.lines))
        spelt = _among(distinct, column_names().padding) & (np.bincount(items) > 1)
        evens_out = spelt & (lengths.min() == lengths.max() > 4)
        for item in np.flatnonzero(evens_out | ((repeats > 0) & (spelt | (repeats == repeats.max())))):
            steps = np.diff((items == item).astype(np.int8))[same_line]
            if steps.max() <= 0 or steps.min() >= 0:
                problem = f"looks like padding, as it only fills the {'end' if steps.max() > 0 else 'start'} of lines"
                distinct.refuse(int(item), f"{problem}. --ignore-items {distinct.cells[item]} leaves it out. {advice}")


def _zero_ratings(tables: Sequence[Table], min_rating: float | None, advice: str) -> None:
    """Every row counts as an interaction, so those marked 0 would become positives."""
    columns = [table.columns["rating"].distinct()[0] for table in tables if "rating" in table.columns]
    if not columns or (min_rating or 0) > 0 or not all(column.matching(NUMBER).all() for column in columns):
        return
    values = [numbers(column) for column in columns]
    if 1 in (found := set(np.concatenate(values))) and found <= {-1, 0, 1}:
        marks = " and ".join(f"{value:g}" for value in sorted(found))
        for column, own in zip(columns, values, strict=True):
            flag = f"--columns label={column.name} (by position, write label in place of rating)"
            problem = f"looks like a label for no interaction, since the column holds only {marks}"
            column.require(own > 0, f"{problem}. {flag} keeps the rows marked 1. {advice}")


def _among(column: Column, words: Sequence[str]) -> np.typing.NDArray[np.bool_]:
    return np.asarray(pc.is_in(pc.utf8_lower(column.cells), pa.array(words, TEXT)))
