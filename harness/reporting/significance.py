"""Paired tests, and Holm's correction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Values = NDArray[np.float64]

LEVEL = 0.05
ROUNDING = 1e-12  # metrics are fractions, and sums of them in another order differ by less


@dataclass(frozen=True)
class Paired:
    p: float  # two-sided
    low: float  # the 95% confidence interval of the mean difference
    high: float


def paired_test(first: Values, second: Values) -> Paired | None:
    """Student's t-test. None if there are too few pairs."""
    differences = first - second
    if len(differences) < 2:
        return None
    if np.ptp(differences) < ROUNDING:  # the statistic would be 0 / 0, or infinite
        gap = float(differences.mean())
        return Paired(float(abs(gap) < ROUNDING), gap, gap)
    result = stats.ttest_1samp(differences, 0)
    low, high = result.confidence_interval(1 - LEVEL)
    return Paired(float(result.pvalue), float(low), float(high))


def per_user(values: Values, users: NDArray[np.intp]) -> Values:
    """One value for each user, whose mean is that of the queries.

    A user's check-ins are not independent of each other, so they must not count as separate pairs. Each user gets the
    overall mean plus their queries' total departure from it, over the mean number of queries. A t-test on these is the
    cluster-robust one. With one query a user, they are the queries' own values.
    """
    _, rows = np.unique(users, return_inverse=True)
    mean = float(values.mean())
    departures = np.bincount(rows, values - mean)
    return np.asarray(mean + departures * len(departures) / len(values), dtype=np.float64)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted for the whole family. A test that could not be made still counts towards its size."""
    adjusted: list[float | None] = [None] * len(p_values)
    largest = 0.0
    made = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    for rank, (p, position) in enumerate(made):
        largest = adjusted[position] = min(1.0, max(largest, (len(p_values) - rank) * p))
    return adjusted
