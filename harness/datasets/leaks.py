"""The ways in which a split can show a model its held-out rows. Each is kept out, unless a card accepts it."""

from collections.abc import Sequence

import numpy as np

from harness.datasets.dataset import Ids, Rows, SearchData
from harness.workspace.records.setups import Leak

ORDERED_SCENARIOS = ("sequential", "poi")
FEWEST_SORTED_STEPS = 1000  # fewer may be a hand-written example, such as "1 2 3 4 5"


def how_to_accept(leak: Leak) -> str:
    return f"To use the data as it is, give its card `accept_leaks: [{leak}]`. Every table will then say so."


def users_out_of_order(parts: Sequence[Rows]) -> int:
    """The number of users with a row that is older than one of theirs in an earlier part. Equal times are in order."""
    users = np.concatenate([part.users for part in parts])
    order = np.argsort(users, kind="stable")
    users, times = users[order], np.concatenate([part.times for part in parts if part.times is not None])[order]
    return len(np.unique(users[1:][(np.diff(times) < 0) & (np.diff(users) == 0)]))


def future_problem(parts: Sequence[Rows]) -> str | None:
    """What shows that train, validation and test do not follow each other in time, if anything does."""
    if parts[0].times is not None:
        count = users_out_of_order(parts)
        return f"The given split is not in time order for {count:,} users" if count else None
    steps = np.concatenate([np.diff(part.items)[np.diff(part.users) == 0] for part in parts])
    if np.count_nonzero(steps) >= FEWEST_SORTED_STEPS and not steps.min() < 0 < steps.max():
        return "There are no timestamps, and every user's rows are sorted by item id instead of by time"
    return None


def find_leaks(visible: SearchData, test: Rows, ids: Ids) -> list[Leak]:
    """The leaks of a dataset that is already prepared, as far as its arrays show them."""
    parts = [visible.train, visible.validation, test]
    if visible.scenario in ORDERED_SCENARIOS and future_problem(parts):
        return ["future"]
    if visible.source is not None:
        from harness.datasets.twins import find_twins  # it imports SciPy, which is slow

        target = Rows(np.concatenate([part.users for part in parts]), np.concatenate([part.items for part in parts]))
        if find_twins(visible.source, target, ids.source_items, ids.items).any():
            return ["twins"]
    return []
