"""Who is best in a column, and whether that can be told from chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.reporting.results import Result
from harness.reporting.significance import LEVEL, ROUNDING, Difference, holm, paired_test, users_and_seeds_test
from harness.workspace.records.setups import OUTSIDE

Test = Literal["both", "users", "seeds"]


@dataclass(frozen=True)
class Comparison:
    """One model against another, under the test that decides."""

    first: Result
    other: Result
    difference: float  # the first's mean less the other's
    relative: float | None  # that, as a share of the other's mean; None if the other scores 0
    interval: tuple[float, float] | None  # not corrected
    detectable: float | None  # the gap that this test would have found four times in five
    p: dict[Test, float | None]  # of every test, after Holm's correction
    test: Test

    @property
    def testable(self) -> bool:
        return self.p[self.test] is not None and not (self.first.lacks_second_seed or self.other.lacks_second_seed)

    @property
    def significant(self) -> bool:
        return self.testable and (self.p[self.test] or 0) < LEVEL

    @property
    def obstacles(self) -> list[tuple[Result, str, str]]:
        """Why the leader cannot be said to beat the other whatever the p: whose fault, the reason, and the command."""
        leader, behind = (self.first, self.other) if self.difference >= 0 else (self.other, self.first)
        return [(leader, *one) for one in leader.missing_seeds] + [(behind, *one) for one in behind.handicaps]

    @property
    def decided(self) -> bool:
        return self.significant and not self.obstacles


@dataclass(frozen=True)
class Improvement:
    over_best: Comparison
    starred: bool  # whether the reference beats every rival


class Column:
    """The models on one split, under one metric. Its family of tests is the best against each of the others."""

    def __init__(self, results: Sequence[Result], metric: str, test: Test, complete: bool = True) -> None:
        """``test`` decides. A column that is not ``complete`` lacks a rival's figures, and so has no star."""
        self.spreads = {result: result.spread(metric) for result in results if result.has(metric)}
        self.metric, self.test, self.complete = metric, test, complete and len(self.spreads) == len(results)
        self.ranked = sorted(self.spreads, key=lambda result: -self.spreads[result].mean)
        self.comparisons = self._compare(*self.ranked) if self.ranked else []
        self._families = dict.fromkeys(self.ranked[:1], self.comparisons)
        self._pairs: dict[tuple[Result, Result], Comparison] = {}

    def place(self, result: Result) -> int:
        """From 1. Equal means share a place."""
        above = (spread.mean for spread in self.spreads.values() if spread.mean > self.spreads[result].mean + ROUNDING)
        return 1 + len({round(mean / ROUNDING) for mean in above})

    def starred(self, result: Result) -> bool:
        beats_all = bool(self.comparisons) and all(comparison.decided for comparison in self.comparisons)
        return self.complete and result is self.ranked[0] and beats_all

    def against(self, reference: Result) -> list[Comparison]:
        """Another family of tests: ``reference`` against each of the others, best first."""
        if reference not in self._families:
            others = [result for result in self.ranked if result is not reference]
            self._families[reference] = self._compare(reference, *others) if reference in self.spreads else []
        return self._families[reference]

    def between(self, first: Result, other: Result) -> Comparison:
        """One test on its own, with no correction."""
        if (first, other) not in self._pairs:
            self._pairs[first, other] = self._compare(first, other)[0]
        return self._pairs[first, other]

    def rivals(self, reference: Result) -> list[Comparison]:
        """Those of its tests that are against other models. Its own ablations count only if there is nothing else."""
        family = self.against(reference)
        return [one for one in family if one.other.model != reference.model or one.other.model == OUTSIDE] or family

    def improvement(self, reference: Result) -> Improvement | None:
        if not (rivals := self.rivals(reference)):
            return None
        return Improvement(rivals[0], self.complete and all(one.decided and one.difference > 0 for one in rivals))

    def _compare(self, first: Result, *others: Result) -> list[Comparison]:
        found = {name: [test(first, other, self.metric) for other in others] for name, test in TESTS.items()}
        corrected = {name: holm([one.p if one else None for one in tests]) for name, tests in found.items()}
        return [
            Comparison(
                first,
                other,
                self.spreads[first].mean - self.spreads[other].mean,
                self.spreads[first].mean / self.spreads[other].mean - 1 if self.spreads[other].mean > 0 else None,
                deciding.interval if deciding else None,
                deciding.detectable(len(others)) if deciding else None,
                {name: values[position] for name, values in corrected.items()},
                self.test,
            )
            for position, (other, deciding) in enumerate(zip(others, found[self.test], strict=True))
        ]


def _over_both(first: Result, second: Result, metric: str) -> Difference | None:
    if first.lacks_second_seed or second.lacks_second_seed:
        return None
    return users_and_seeds_test(first.by_seed_and_user(metric), second.by_seed_and_user(metric))


def _over_users(first: Result, second: Result, metric: str) -> Difference | None:
    return paired_test(first.by_seed_and_user(metric).mean(0), second.by_seed_and_user(metric).mean(0))


def _over_seeds(first: Result, second: Result, metric: str) -> Difference | None:
    """On the seeds that both have. A deterministic model has its one value under every seed."""
    random = [set(result.seeds) for result in (first, second) if not result.deterministic]
    seeds = sorted(set.intersection(*random)) if random else []

    def values(result: Result) -> list[float]:
        by_seed = result.by_seed(metric)
        return [by_seed[result.seeds[0] if result.deterministic else seed] for seed in seeds]

    return paired_test(np.array(values(first)), np.array(values(second)))


TESTS: dict[Test, Callable[[Result, Result, str], Difference | None]] = {
    "both": _over_both,
    "users": _over_users,
    "seeds": _over_seeds,
}
TEST_NAMES: dict[Test, str] = {"both": "users and seeds", "users": "users", "seeds": "seeds"}
