"""Tests of the difference between two models, and Holm's correction. docs/evaluation.md has the formulas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Values = NDArray[np.float64]

LEVEL = 0.05
POWER = 0.8  # a gap counts as one that a test could have shown if the test finds it this often
ROUNDING = 1e-12  # metrics are fractions, and sums of them in another order differ by less


@dataclass(frozen=True)
class Difference:
    """An estimate of a difference of means, whose error follows Student's t."""

    mean: float
    standard_error: float
    degrees_of_freedom: float

    @property
    def p(self) -> float:
        """Two-sided."""
        if self.standard_error < ROUNDING:  # the statistic would be 0 / 0, or infinite
            return float(abs(self.mean) < ROUNDING)
        return float(2 * stats.t.sf(abs(self.mean) / self.standard_error, self.degrees_of_freedom))

    @property
    def interval(self) -> tuple[float, float]:
        margin = float(stats.t.isf(LEVEL / 2, self.degrees_of_freedom)) * self.standard_error
        return self.mean - margin, self.mean + margin

    def detectable(self, tests: int) -> float:
        """The true gap that would pass four times in five, at the strictest level of Holm's among so many tests."""
        quantiles = stats.t.isf([LEVEL / 2 / tests, 1 - POWER], self.degrees_of_freedom)
        return float(np.sum(quantiles)) * self.standard_error


def paired_test(first: Values, second: Values, shares: Values | None = None) -> Difference | None:
    """Student's paired t-test. None if there are too few pairs.

    For values from ``per_user``, ``shares`` has each user's share of the queries. A user with many queries pulls the
    mean towards their own, which would hide their departure from it. So the variance is the jackknife's, and the
    degrees of freedom go by the effective number of users. With equal shares, both are Student's.
    """
    differences = first - second
    count = len(differences)
    if count < 2:
        return None
    shares = np.full(count, 1 / count) if shares is None else shares
    mean = float(differences.mean())
    shifts = (differences - mean) / count / (1 - shares)  # of the mean, when one user is left out
    variance = (count - 1) / count * float(np.square(shifts).sum())
    effective_users = 1 / float(np.square(shares).sum())
    return Difference(mean, math.sqrt(variance), max(1.0, effective_users - 1))


def users_and_seeds_test(first: Values, second: Values, shares: Values | None = None) -> Difference | None:
    """A test that takes both the users and the seeds as random. None if there are too few users.

    Each argument has a row for each seed and a column for each user. A single row means a deterministic model.
    A seed's luck is shared by all users, so more users do not average it out: its variance is added to the paired
    test's, with Satterthwaite's degrees of freedom.
    """
    paired = paired_test(first.mean(0), second.mean(0), shares)
    if paired is None:
        return None
    variance = paired.standard_error**2
    uncertainty = variance**2 / paired.degrees_of_freedom
    for values in (first, second):
        seeds, users = values.shape
        if seeds > 1:
            between_seeds = float(values.mean(1).var(ddof=1)) / seeds
            residuals = values - values.mean(1, keepdims=True) - values.mean(0) + values.mean()
            counted_twice = float(np.square(residuals).sum()) / ((seeds - 1) * (users - 1) * seeds * users)
            if between_seeds > counted_twice:
                variance += between_seeds - counted_twice
                uncertainty += between_seeds**2 / (seeds - 1)
    # The approximation can fall below the one degree of freedom that two seeds always give.
    freedom = max(1.0, variance**2 / uncertainty) if uncertainty else paired.degrees_of_freedom
    return Difference(paired.mean, math.sqrt(variance), freedom)


def signed_rank_test(leads: Values) -> tuple[float | None, bool]:
    """Wilcoxon's exact two-sided p, and whether the positive leads have the greater ranks. One lead gives no p."""
    unequal = leads[np.abs(leads) > ROUNDING]
    positive = float(np.sign(unequal) @ stats.rankdata(np.abs(unequal))) >= 0
    if len(leads) < 2:
        return None, positive
    return float(stats.wilcoxon(unequal, method="exact").pvalue) if len(unequal) else 1.0, positive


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


def user_shares(users: NDArray[np.intp]) -> Values:
    """Each user's share of the queries, in the order of ``per_user``."""
    _, counts = np.unique(users, return_counts=True)
    return np.asarray(counts / len(users), dtype=np.float64)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted for the whole family. A test that could not be made still counts towards its size."""
    adjusted: list[float | None] = [None] * len(p_values)
    largest = 0.0
    made = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    for rank, (p, position) in enumerate(made):
        largest = adjusted[position] = min(1.0, max(largest, (len(p_values) - rank) * p))
    return adjusted
