"""Which rows to keep. Each function takes rows in the order of ``Rows``, and returns a mask."""

import numpy as np

from harness.datasets.dataset import Integers, Mask
from harness.workspace.protocol import Core


def first_of_each_pair(users: Integers, items: Integers) -> Mask:
    keep = np.zeros(len(users), dtype=bool)
    keep[np.unique(users * (items.max(initial=0) + 1) + items, return_index=True)[1]] = True
    return keep


def true_core(users: Integers, items: Integers, core: Core) -> Mask:
    """The largest set of rows in which every user and every item has at least as many as ``core`` says."""
    rows = np.arange(len(users))
    keep = np.zeros(len(users), dtype=bool)
    while not (dense := (_counts(users) >= core.users) & (_counts(items) >= core.items)).all():
        rows, users, items = rows[dense], users[dense], items[dense]
    keep[rows] = True
    return keep


def one_pass_core(users: Integers, items: Integers, core: Core) -> Mask:
    """The filter that gives the Eval4DiRec paper's counts. It is not a true 5-core.

    Users and items are counted once. Rare users go. Each history is then walked in order and rare items are dropped,
    except that the row after a dropped one is kept unexamined. So in a run of rare rows, every other one stays.
    """
    rare = _counts(items) < core.items
    continues_run = np.zeros(len(users), dtype=bool)
    continues_run[1:] = rare[:-1] & (users[1:] == users[:-1])
    index = np.arange(len(users))
    place_in_run = index - np.maximum.accumulate(np.where(continues_run, 0, index))
    keep: Mask = (_counts(users) >= core.users) & ~(rare & (place_in_run % 2 == 0))
    return keep


def _counts(values: Integers) -> Integers:
    """For each row, the number of rows with its value."""
    return np.bincount(values)[values]
