"""Who is best in a column, and whether that can be told from chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.reporting.cells import Cell
from harness.reporting.significance import LEVEL, ROUNDING, Paired, holm, paired_test

Test = Literal["users", "seeds"]


@dataclass(frozen=True)
class Comparison:
    """The best model against another."""

    other: Cell
    difference: float
    interval: tuple[float, float] | None  # over users, and not corrected
    p: dict[Test, float | None]  # after Holm's correction

    def significant(self, test: Test) -> bool:
        return (p := self.p[test]) is not None and p < LEVEL


class Column:
    """The models on one split, under one metric. Its family of tests is the best against each of the others."""

    def __init__(self, cells: Sequence[Cell], metric: str) -> None:
        self.metric = metric
        self.spreads = {cell: cell.spread(metric) for cell in cells if cell.has(metric)}
        self.ranked = sorted(self.spreads, key=lambda cell: -self.spreads[cell].mean)
        self.comparisons = self._compare(*self.ranked) if self.ranked else []

    def place(self, cell: Cell) -> int:
        """From 1. Equal means share a place."""
        above = (spread.mean for spread in self.spreads.values() if spread.mean > self.spreads[cell].mean + ROUNDING)
        return 1 + len({round(mean / ROUNDING) for mean in above})

    def starred(self, cell: Cell, test: Test) -> bool:
        beats_all = bool(self.comparisons) and all(comparison.significant(test) for comparison in self.comparisons)
        return cell is self.ranked[0] and beats_all

    def _compare(self, best: Cell, *others: Cell) -> list[Comparison]:
        theirs = best.by_user(self.metric)
        users = [paired_test(theirs, other.by_user(self.metric)) for other in others]
        seeds = [_over_seeds(best, other, self.metric) for other in others]
        by_users, by_seeds = (holm([None if test is None else test.p for test in tests]) for tests in (users, seeds))
        return [
            Comparison(
                other,
                self.spreads[best].mean - self.spreads[other].mean,
                None if test is None else (test.low, test.high),
                {"users": p_users, "seeds": p_seeds},
            )
            for other, test, p_users, p_seeds in zip(others, users, by_users, by_seeds, strict=True)
        ]


def _over_seeds(first: Cell, second: Cell, metric: str) -> Paired | None:
    """On the seeds that both have. A deterministic model has its one value under every seed."""
    random = [set(cell.seeds) for cell in (first, second) if not cell.deterministic]
    seeds = sorted(set.intersection(*random)) if random else []

    def values(cell: Cell) -> list[float]:
        by_seed = cell.by_seed(metric)
        return [by_seed[cell.seeds[0] if cell.deterministic else seed] for seed in seeds]

    return paired_test(np.array(values(first)), np.array(values(second)))
