"""Who is best in a column, and whether that can be told from chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from harness.reporting.caveats import Caveat, caveats_against
from harness.reporting.results import Result, TunedResult
from harness.reporting.significance import LEVEL, ROUNDING, Difference, holm, paired_test, users_and_seeds_test
from harness.workspace.records.setups import OUTSIDE

Test = Literal["both", "users", "seeds"]
Pair = tuple[Result, Result]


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
    metric: str

    @property
    def deciding_p(self) -> float | None:
        return self.p[self.test]

    @property
    def testable(self) -> bool:
        return self.deciding_p is not None and not (self.first.lacks_second_seed or self.other.lacks_second_seed)

    @property
    def significant(self) -> bool:
        return self.testable and (self.deciding_p or 0) < LEVEL

    @property
    def obstacles(self) -> list[tuple[Result, Caveat]]:
        """Why the leader cannot be said to beat the other whatever the p, each with the row that it is about."""
        leader, behind = (self.first, self.other) if self.difference >= 0 else (self.other, self.first)
        weaknesses = list(behind.caveats)
        if isinstance(leader, TunedResult) and isinstance(behind, TunedResult):
            weaknesses += caveats_against(behind, leader, self.metric)
        doubts = [(leader, caveat) for caveat in leader.caveats if caveat.doubts_wins]
        return doubts + [(behind, caveat) for caveat in dict.fromkeys(weaknesses)]

    @property
    def decided(self) -> bool:
        return self.significant and not self.obstacles


@dataclass(frozen=True)
class Improvement:
    over_best: Comparison
    starred: bool  # whether the reference beats every rival


class Column:
    """The models on one split, under one metric.

    It has up to three families of tests: the best against each of the others, the reference against each of the others,
    and each model against its control. Holm's correction is made within each, and a pair that is in several has the
    largest of its p-values in all of them. So one pair has one p-value, and each family keeps its level.
    """

    def __init__(
        self,
        results: Sequence[Result],
        metric: str,
        test: Test,
        complete: bool = True,
        reference: Result | None = None,
        controls: Sequence[Pair] = (),
    ) -> None:
        """``test`` decides. A column that is not ``complete`` lacks a rival's figures, and so has no star."""
        self.spreads = {result: result.spread(metric) for result in results if result.has(metric)}
        self.metric, self.test, self.complete = metric, test, complete and len(self.spreads) == len(results)
        self.ranked = sorted(self.spreads, key=lambda result: -self.spreads[result].mean)
        firsts = dict.fromkeys(self.ranked[:1] + [result for result in self.ranked if result is reference])
        self._families = [[(first, other) for other in self.ranked if other is not first] for first in firsts]
        self._families.append(list(controls))
        self._differences: dict[Pair, dict[Test, Difference | None]] = {}

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The best against each of the others."""
        return self.against(self.ranked[0]) if self.ranked else []

    def place(self, result: Result) -> int:
        """From 1. Equal means share a place."""
        above = (spread.mean for spread in self.spreads.values() if spread.mean > self.spreads[result].mean + ROUNDING)
        return 1 + len({round(mean / ROUNDING) for mean in above})

    def starred(self, result: Result) -> bool:
        beats_all = bool(self.comparisons) and all(comparison.decided for comparison in self.comparisons)
        return self.complete and result is self.ranked[0] and beats_all

    def against(self, first: Result) -> list[Comparison]:
        """The best or the reference against each of the others, best first."""
        others = [result for result in self.ranked if result is not first]
        return [self.between(first, other) for other in others] if first in self.spreads else []

    def between(self, first: Result, other: Result) -> Comparison:
        """Of a pair that is in one of the families."""
        p, family_size = self._corrected[frozenset((first, other))]
        deciding = self._tested(first, other)[self.test]
        ours, theirs = self.spreads[first].mean, self.spreads[other].mean
        return Comparison(
            first=first,
            other=other,
            difference=ours - theirs,
            relative=ours / theirs - 1 if theirs > 0 else None,
            interval=deciding.interval if deciding else None,
            detectable=deciding.detectable(family_size) if deciding else None,
            p=p,
            test=self.test,
            metric=self.metric,
        )

    def rivals(self, reference: Result) -> list[Comparison]:
        """Those of its tests that are against other models. Its own ablations count only if there is nothing else."""
        family = self.against(reference)
        return [one for one in family if one.other.model != reference.model or one.other.model == OUTSIDE] or family

    def improvement(self, reference: Result) -> Improvement | None:
        if not (rivals := self.rivals(reference)):
            return None
        return Improvement(rivals[0], self.complete and all(one.decided and one.difference > 0 for one in rivals))

    def _tested(self, first: Result, other: Result) -> dict[Test, Difference | None]:
        if (first, other) not in self._differences:
            self._differences[first, other] = {name: test(first, other, self.metric) for name, test in TESTS.items()}
        return self._differences[first, other]

    @cached_property
    def _corrected(self) -> dict[frozenset[Result], tuple[dict[Test, float | None], int]]:
        """For each pair: its p-value under each test, and the size of its largest family."""
        found: dict[frozenset[Result], tuple[dict[Test, float | None], int]] = {}
        for family in self._families:
            for name in TESTS:
                differences = [self._tested(*pair)[name] for pair in family]
                corrected = holm([difference.p if difference else None for difference in differences])
                for pair, p in zip(map(frozenset, family), corrected, strict=True):
                    values, size = found.get(pair, ({}, 0))
                    values[name] = None if p is None else max(p, values.get(name) or 0)
                    found[pair] = values, max(size, len(family))
        return found


def _over_both(first: Result, second: Result, metric: str) -> Difference | None:
    if first.lacks_second_seed or second.lacks_second_seed:
        return None
    return users_and_seeds_test(
        first.by_seed_and_user(metric), second.by_seed_and_user(metric), first.user_shares(metric)
    )


def _over_users(first: Result, second: Result, metric: str) -> Difference | None:
    return paired_test(
        first.by_seed_and_user(metric).mean(0), second.by_seed_and_user(metric).mean(0), first.user_shares(metric)
    )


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
