"""Assigns rows to train, validation or test. Rows come grouped by user, and a user's last rows are held out."""

import numpy as np

from harness.datasets.dataset import Integers
from harness.workspace.records import Protocol

TRAIN, VALIDATION, TEST = 0, 1, 2
FEWEST_TO_SPLIT = 3


def held_out_sizes(counts: Integers, protocol: Protocol) -> tuple[Integers, Integers]:
    """Validation's and test's shares of 7:1:2. In integers, because 0.7 * 90 is just under 63 in floating point."""
    if protocol == "eval4direc":
        validation = counts // 10
        return validation, counts - 7 * counts // 10 - validation
    return np.maximum(1, (counts + 5) // 10), np.maximum(1, (2 * counts + 5) // 10)


def by_ratio(users: Integers, protocol: Protocol) -> Integers:
    counts = np.bincount(users)
    return _last_rows(users, *held_out_sizes(counts, protocol))


def leave_one_out(users: Integers) -> Integers:
    one_each = np.ones(users.max() + 1, dtype=np.int64)
    return _last_rows(users, one_each, one_each)


def by_user(users: Integers, overlapping: Integers, protocol: Protocol, rng: np.random.Generator) -> Integers:
    """A random 7:1:2 split of the overlapping users, each with all their rows. Everyone else trains."""
    part_of_user = np.full(users.max() + 1, TRAIN)
    part_of_user[rng.permutation(overlapping)] = by_ratio(np.zeros(len(overlapping), dtype=np.int64), protocol)
    return part_of_user[users]


def _last_rows(users: Integers, validation: Integers, test: Integers) -> Integers:
    counts = np.bincount(users)
    from_end = counts.cumsum()[users] - np.arange(len(users))  # 1 for a user's last row
    parts = np.select([from_end <= test[users], from_end <= (test + validation)[users]], [TEST, VALIDATION], TRAIN)
    return np.where(counts[users] < FEWEST_TO_SPLIT, TRAIN, parts)
