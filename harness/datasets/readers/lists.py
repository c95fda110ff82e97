"""Reads a file of top-K lists, with a row for each listed item."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.cards import Dialect
from harness.datasets.dataset import Dataset, Integers
from harness.datasets.readers.columns import ColumnChoice, bare
from harness.datasets.readers.sheets import Column, Sheet
from harness.datasets.readers.tables import open_sheet
from harness.datasets.readers.values import numbers
from recommenders.errors import InputError

HEADER = "Lists need a header with the columns user and item, and rank or score."
NAMES = {"rank": ("rank", "position"), "score": ("score", "prediction", "rating"), "query": ("query",)}


@dataclass(frozen=True)
class ListedItems:
    """The file's rows, sorted by list and then best first. A list is one query of one user."""

    users: Integers
    turns: Integers | None  # 0 for a user's first query; None if the file has no such column
    items: Integers
    item_cells: Column  # for messages


def read_lists(path: Path, dataset: Dataset) -> ListedItems:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    sheet = open_sheet(path, Dialect(), ColumnChoice(needs_header=HEADER))
    positions = _positions(sheet)
    columns = dict(zip(positions, sheet.read(list(positions.values())), strict=True))
    users = _numbered(columns["user"], dataset.ids.users, f"is no user of {dataset.info.label}")
    items = _numbered(columns["item"], dataset.ids.items, f"is no item of {dataset.info.label}")
    turns = _whole_numbers(columns["query"], 1) - 1 if "query" in columns else None
    ranks = _whole_numbers(columns["rank"], 0) if "rank" in columns else None
    # The sort is stable, so equal scores keep the file's order, as do lists that have neither ranks nor scores.
    scores = numbers(columns["score"], may_be_large=False) if "score" in columns else np.zeros(len(users))
    lists = users if turns is None else users * (turns.max() + 1) + turns
    order = np.lexsort((-scores if ranks is None else ranks, lists))
    if ranks is not None:
        places = np.arange(len(order)) - np.searchsorted(lists[order], lists[order])
        first = min(1, ranks.min())
        problem = f"is out of sequence. The ranks of each list must count up from {first}, with no gap and no repeat"
        columns["rank"][order].require(ranks[order] == places + first, problem)
    return ListedItems(users[order], None if turns is None else turns[order], items[order], columns["item"][order])


def _positions(sheet: Sheet) -> dict[str, int]:
    found = {role: sheet.roles[role] for role in ("user", "item")}
    header = [bare(name) for name in sheet.header]
    for role, names in NAMES.items():
        if name := next((name for name in names if name in header), None):
            found[role] = header.index(name)
    if "rank" in found:
        found.pop("score", None)
    elif "score" not in found and (
        others := [name for n, name in enumerate(sheet.header) if name and n not in found.values()]
    ):
        raise InputError(f"{sheet.path} has no rank or score, but a column '{others[0]}'. Rename it, or remove it.")
    return found


def _numbered(column: Column, ids: pa.Array, problem: str) -> Integers:
    """The harness's own CSV puts an apostrophe before an id that a spreadsheet would run as a formula."""
    spellings = (column.cells, pc.replace_substring_regex(column.cells, "^'", ""))
    found = pc.coalesce(*(pc.index_in(cells.cast(ids.type), ids) for cells in spellings))
    advice = f"Its ids look like '{ids[0]}', and `python -m harness.prepare --export DIR` writes its rows"
    column.require(np.asarray(pc.is_valid(found)), f"{problem}. {advice}")
    return np.asarray(found, dtype=np.int64)


def _whole_numbers(column: Column, least: int) -> Integers:
    values = numbers(column)
    column.require((values >= least) & (values < 2**31) & (values % 1 == 0), f"is not a whole number from {least}")
    return values.astype(np.int64)
