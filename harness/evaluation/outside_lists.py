"""Checks another tool's lists against held-out queries, and puts them in the form of a model's own."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.datasets.dataset import Ids, Integers
from harness.datasets.readers.lists import ListedItems
from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import best_items, queries_per_batch
from harness.metric_names import DEPTH, LARGEST_CUTOFF
from recommenders.errors import InputError


@dataclass(frozen=True)
class CheckedLists:
    top: Tensor  # (queries, depth), best first; -1 where the catalogue has no more to show
    ignored: int  # the lists of users who have no test row
    seen: int  # the items that were taken out
    tied: int  # the lists in which equal scores were put in order by lot


def checked_lists(listed: ListedItems, ids: Ids, holdout: Holdout, drop_seen: bool, least: int = DEPTH) -> CheckedLists:
    """Raises InputError unless every query has a list of at ``least`` so many distinct items, and hides none of them.

    With ``drop_seen``, hidden items are taken out instead, and the items below them move up.
    """
    path, width = listed.item_cells.sheet.path, holdout.item_count
    queries = _queries(listed, holdout)
    ignored = len(np.unique(listed.users[queries < 0]))
    asked = queries >= 0
    cells, items, levels, queries = listed.item_cells[asked], listed.items[asked], listed.levels[asked], queries[asked]
    if len(missing := np.setdiff1d(np.arange(len(holdout.queries)), queries)):
        count = f"{len(missing):,} of the {len(holdout.queries):,} queries"
        raise InputError(f"{path} is missing {count}: it has no list for {_who(missing[0], ids, holdout)}.")

    pairs = queries * width + items
    first_times = np.zeros(len(pairs), dtype=bool)
    first_times[np.unique(pairs, return_index=True)[1]] = True
    cells.require(first_times, "is repeated in its list")
    if len(np.unique(levels)) == len(holdout.queries) < len(levels):
        raise InputError(
            f"The scores in {path} have collapsed: all items of a list have the same one. If the ranks or the order of "
            "the file are the tool's own, give --list-columns score=-."
        )

    hidden = np.empty(0, dtype=np.int64)
    if holdout.hidden is not None:
        rows, hidden_items = holdout.hidden.distinct_pairs(width)
        hidden = (rows * width + hidden_items).numpy()
    candidates = np.ones(width, dtype=bool) if holdout.candidates is None else holdout.candidates.numpy()
    hidden = hidden[candidates[hidden % width]]
    seen = np.isin(pairs, hidden) | ~candidates[items]
    if not drop_seen:
        problem = "is not among the test items, which alone are ranked. --drop-seen takes others out of longer lists"
        cells.require(candidates[items], problem)
        advice = (
            "--drop-seen takes such items out of longer lists, and --keep-seen scores in a column that hides nothing"
        )
        cells.require(
            ~seen, f"was seen by this user in training or validation ({seen.sum():,} such rows in all). {advice}"
        )
    queries, items, levels = queries[~seen], items[~seen], levels[~seen]

    lengths = np.bincount(queries, minlength=len(holdout.queries))
    showable = candidates.sum() - np.bincount(hidden // width, minlength=len(lengths))
    whole = lengths == showable
    if len(short := np.flatnonzero(~whole & (lengths < least))):
        raise InputError(
            f"{path} has {len(short):,} list(s) that are too short. That for {_who(short[0], ids, holdout)} has "
            f"{lengths[short[0]]} {'unseen ' * drop_seen}item(s), and the metrics need {least}."
        )
    depth = int(np.min(lengths[~whole], initial=LARGEST_CUTOFF))
    places = np.arange(len(queries)) - np.searchsorted(queries, queries)
    top, kept = np.full((len(lengths), depth), -1), places < depth
    top[queries[kept], places[kept]] = items[kept]
    tied = np.unique(queries[1:][np.diff(levels) == 0])
    size = queries_per_batch(width, torch.device("cpu"))
    for start in range(0, len(tied), size):
        batch = tied[start : start + size]
        span = slice(*np.searchsorted(queries, [batch[0], batch[-1] + 1]))
        top[batch] = _by_lot(batch, queries[span], items[span], levels[span], holdout, depth)
    return CheckedLists(torch.from_numpy(top), ignored, int(seen.sum()), len(tied))


def _by_lot(
    batch: Integers, queries: Integers, items: Integers, levels: Integers, holdout: Holdout, depth: int
) -> Integers:
    """The lists of the queries in ``batch``, as a model of the harness would have them with the same scores."""
    wanted = np.isin(queries, batch)
    below_best = levels - levels[np.searchsorted(queries, queries)]
    scores = np.full((len(batch), holdout.item_count), -np.inf, dtype=np.float32)
    scores[np.searchsorted(batch, queries[wanted]), items[wanted]] = -below_best[wanted]
    return best_items(torch.from_numpy(scores), depth, holdout.queries[torch.from_numpy(batch)]).numpy()


def _queries(listed: ListedItems, holdout: Holdout) -> Integers:
    """The test query of each row, or -1 if its user has none. The queries are sorted by user, and then by time."""
    users = holdout.queries.users.numpy()
    firsts = np.searchsorted(users, listed.users)
    counts = np.searchsorted(users, listed.users, side="right") - firsts
    if listed.turns is None and counts.max() > 1:
        raise InputError(
            f"{listed.item_cells.sheet.path} has no column query. Each test event needs a list of its own, and that "
            "column counts a user's from 1."
        )
    turns = np.zeros_like(firsts) if listed.turns is None else listed.turns
    listed.item_cells.require((turns < counts) | (counts == 0), "is listed for a query that its user does not have")
    return np.where(counts > 0, firsts + turns, -1)


def _who(query: int, ids: Ids, holdout: Holdout) -> str:
    user = f"user '{ids.users[int(holdout.queries.users[query])]}'"
    return user if holdout.turns is None else f"query {int(holdout.turns[query]) + 1} of {user}"
