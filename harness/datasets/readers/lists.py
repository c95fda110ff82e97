"""Reads a file of top-K lists, with a row for each listed item or for each list."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.datasets.cards import Dialect
from harness.datasets.dataset import Ids, Integers
from harness.datasets.readers.checks import check_order_of_lists
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.forms import reshaped
from harness.datasets.readers.sheets import Column
from harness.datasets.readers.tables import open_sheet
from harness.datasets.readers.values import numbers
from recommenders.errors import InputError


@dataclass(frozen=True)
class ListedItems:
    """The file's rows, sorted by list and then best first. A list is one query of one user."""

    users: Integers
    turns: Integers | None  # 0 for a user's first query; None if the file has no such column
    items: Integers
    levels: Integers  # they rise along the rows, and the items of a list that have equal scores share one
    item_cells: Column  # for messages


def read_lists(path: Path, ids: Ids, label: str, choice: ColumnChoice, notices: list[str]) -> ListedItems:
    """Ranks give the order. Without them scores do, or else ratings, or else the order of the file."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    sheet = open_sheet(path, Dialect(), choice)
    check_order_of_lists(sheet, choice)
    unused = ["rating"] if {*sheet.roles, *choice.named} & {"rank", "score"} else []  # they are then the true ones
    columns = reshaped([sheet], [None], unused)[0].columns
    used = [position for role, position in sheet.roles.items() if role not in unused]
    notices += sheet.notices + sheet.left_aside(used, "--list-columns can give one a role")
    users = _numbered(columns["user"], ids.users, f"is no user of {label}")
    items = _numbered(columns["item"], ids.items, f"is no item of {label}")
    turns = _whole_numbers(columns["query"], 1) - 1 if "query" in columns else None
    lists = users if turns is None else users * (turns.max() + 1) + turns
    scores = columns.get("score") or columns.get("rating")
    marks: NDArray[np.number] = np.arange(len(lists))  # a list's rows are in the order of these
    if "rank" in columns:
        order = _by_rank(columns["rank"], lists)
        marks = scores.distinct()[1] if scores else marks
    else:
        marks = -numbers(scores, may_be_large=False) if scores else marks
        order = np.lexsort((marks, lists))
    doubtful = (sheet.guessed and len(sheet.header) == 3) or ("rating" in columns and not choice.named)
    if scores and doubtful:  # it may hold ranks, or the true ratings
        problem = "is out of order for a score. Say with --list-columns if it is the score, the rank or neither (-)"
        scores[order].require(order == np.argsort(lists, kind="stable"), problem)
    falls = (np.diff(lists[order]) != 0) | (np.diff(marks[order]) != 0)
    levels = np.cumsum(np.append(0, falls))
    turns = None if turns is None else turns[order]
    return ListedItems(users[order], turns, items[order], levels, columns["item"][order])


def _by_rank(column: Column, lists: Integers) -> Integers:
    ranks = _whole_numbers(column, 0)
    order = np.lexsort((ranks, lists))
    places = np.arange(len(order)) - np.searchsorted(lists[order], lists[order])
    first = min(1, ranks.min())
    problem = f"is out of sequence. The ranks of each list must count up from {first}, with no gap and no repeat"
    column[order].require(ranks[order] == places + first, problem)
    return order


def _numbered(column: Column, ids: pa.Array, problem: str) -> Integers:
    spellings = (column.cells, pc.replace_substring_regex(column.cells, "^'", ""))  # see values.unguarded
    found = pc.coalesce(*(pc.index_in(cells.cast(ids.type), ids) for cells in spellings))
    advice = f"Its ids look like '{ids[0]}', and `python -m harness.prepare --export DIR` writes its rows"
    column.require(np.asarray(pc.is_valid(found)), f"{problem}. {advice}")
    return np.asarray(found, dtype=np.int64)


def _whole_numbers(column: Column, least: int) -> Integers:
    values = numbers(column)
    column.require((values >= least) & (values < 2**31) & (values % 1 == 0), f"is not a whole number from {least}")
    return values.astype(np.int64)
