"""Assigns rows to train, validation or test. Rows come grouped by user, and a user's last rows are held out.

Shares are worked out in fractions, because 0.7 * 90 is just under 63 in floating point.
"""

from fractions import Fraction

import numpy as np

from harness.datasets.dataset import Integers, Mask, Seconds
from harness.workspace.protocol import SplitRule

# A context row is part of its user's queries, but is neither trained on nor an answer. It comes before their others.
CONTEXT, TRAIN, VALIDATION, TEST = -1, 0, 1, 2
FEWEST_TO_SPLIT = 3


def held_out_sizes(counts: Integers, rule: SplitRule) -> tuple[Integers, Integers]:
    """How many of so many rows go to validation and to test.

    Rounding "down" does so for training and validation, and leaves test the rest. Rounding to the "nearest" takes
    halves up, and gives each of the three parts at least one row.
    """
    validation, test = _exact(rule.validation), _exact(rule.test)
    if rule.rounding == "down":
        validated = _share(counts, validation)
        return validated, counts - _share(counts, 1 - validation - test) - validated
    tested = np.maximum(1, np.minimum(_nearest(counts, test), counts - 2))
    return np.maximum(1, np.minimum(_nearest(counts, validation), counts - tested - 1)), tested


def by_ratio(users: Integers, rule: SplitRule) -> Integers:
    return _last_rows(users, *held_out_sizes(np.bincount(users), rule))


def leave_one_out(users: Integers) -> Integers:
    one_each = np.ones(users.max() + 1, dtype=np.int64)
    return _last_rows(users, one_each, one_each)


def whole(owners: Integers, eligible: Integers, rule: SplitRule, rng: np.random.Generator) -> Integers:
    """A random split of the ``eligible`` users or items, each with all of its rows. All others train."""
    part_of_owner = np.full(owners.max() + 1, TRAIN)
    part_of_owner[rng.permutation(eligible)] = by_ratio(np.zeros(len(eligible), dtype=np.int64), rule)
    return part_of_owner[owners]


def folded_in(users: Integers, rule: SplitRule) -> Mask:
    """Which rows are their user's first: so many, or that share rounded down, but at least one."""
    counts = np.bincount(users)[users]
    sizes = rule.fold_in if rule.fold_in >= 1 else np.maximum(1, _share(counts, _exact(rule.fold_in)))
    first: Mask = counts - _from_end(users) < sizes
    return first


def by_global_time(users: Integers, times: Seconds, rule: SplitRule) -> Integers:
    """Two cuts in time for all users. A row at a cut belongs to the earlier part.

    The shares are of all rows, unless the rule is ``nested``, as in "Time to Split". Then validation's share is of the
    rows before the test cut. And a user's only row before a cut, from which no order can be learnt, becomes context.
    """
    validation, test = _exact(rule.validation), _exact(rule.test)
    parts = np.where(times > _cut(times, 1 - test), TEST, TRAIN)
    if not rule.nested:
        return np.where((parts == TRAIN) & (times > _cut(times, 1 - test - validation)), VALIDATION, parts)
    parts[_alone(users, parts == TRAIN)] = CONTEXT
    if (earlier := parts == TRAIN).any():
        parts[earlier & (times > _cut(times[earlier], 1 - validation))] = VALIDATION
    return np.where(_alone(users, parts == TRAIN), CONTEXT, parts)


def validation_among(users: Integers, rule: SplitRule) -> Mask:
    """Which of a given split's training rows to validate on, if it has no validation rows: each user's last ones."""
    counts = np.bincount(users)
    sizes = 1 if rule.by == "leave-one-out" else np.maximum(1, _nearest(counts, _exact(rule.validation)))
    chosen: Mask = _from_end(users) <= np.minimum(sizes, counts - 1)[users]
    return chosen


def _exact(share: float) -> Fraction:
    return Fraction(share).limit_denominator(10**6)


def _share(counts: Integers, share: Fraction) -> Integers:
    return counts * share.numerator // share.denominator


def _nearest(counts: Integers, share: Fraction) -> Integers:
    return (2 * counts * share.numerator + share.denominator) // (2 * share.denominator)


def _cut(times: Seconds, share: Fraction) -> float:
    """The latest time that is not past that quantile, as NumPy and pandas interpolate it."""
    place = int(share * (len(times) - 1))
    return float(np.partition(times, place)[place])


def _alone(users: Integers, chosen: Mask) -> Mask:
    alone: Mask = chosen & (np.bincount(users, chosen)[users] == 1)
    return alone


def _from_end(users: Integers) -> Integers:
    """1 for a user's last row."""
    ends: Integers = np.bincount(users).cumsum()
    return ends[users] - np.arange(len(users))


def _last_rows(users: Integers, validation: Integers, test: Integers) -> Integers:
    from_end = _from_end(users)
    parts = np.select([from_end <= test[users], from_end <= (test + validation)[users]], [TEST, VALIDATION], TRAIN)
    return np.where(np.bincount(users)[users] < FEWEST_TO_SPLIT, TRAIN, parts)
