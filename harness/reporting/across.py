"""Comparisons across datasets: each row's mean rank, and the reference's record against each of the others."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, groupby

import numpy as np
from scipy import stats

from harness.reporting.comparisons import Comparison
from harness.reporting.report import Report, Split
from harness.reporting.significance import LEVEL, ROUNDING, holm, signed_rank_test
from harness.workspace.records.setups import deciding_metric
from harness.workspace.rows import Row

FRIEDMAN_ROWS, FRIEDMAN_DATASETS = 3, 5  # with fewer, its statistic is too far from chi-squared


@dataclass(frozen=True)
class Tally:
    """The reference against one row, on the datasets that have both."""

    comparisons: Sequence[Comparison]
    p: float | None  # of the signed-rank test, after Holm's correction
    leads: bool  # whether that test leans towards the reference

    @property
    def ahead(self) -> int:
        """On how many datasets the reference has the higher mean, significantly or not."""
        return sum(one.difference > ROUNDING for one in self.comparisons)

    @property
    def outcomes(self) -> dict[str, int]:
        counts = Counter(map(_outcome, self.comparisons))
        return {name: counts[name] for name in ("wins", "ties", "losses", "unsettled")}

    @property
    def median_gain(self) -> float | None:
        """None if the other row scores 0 on some dataset."""
        gains = [one.relative for one in self.comparisons if one.relative is not None]
        return statistics.median(gains) if len(gains) == len(self.comparisons) else None

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < LEVEL

    @property
    def settled(self) -> bool:
        """One unsettled dataset is enough. To leave it out of the test would be to pick datasets by who is behind."""
        return not any(one.obstacles for one in self.comparisons)


def _outcome(comparison: Comparison) -> str:
    if comparison.decided:
        return "wins" if comparison.difference > 0 else "losses"
    return "ties" if comparison.testable and not comparison.significant else "unsettled"


@dataclass(frozen=True)
class Across:
    splits: list[Split]  # one for each dataset
    passed_over: list[Split]  # further splits of those datasets, which are no new evidence

    @property
    def label(self) -> str:
        protocols = dict.fromkeys(split.task[1] for split in self.splits if not split.setup.data.given_split)
        return f"{len(self.splits)} datasets [{', '.join([self.splits[0].task[0], *protocols])}]"

    @cached_property
    def metric(self) -> str:
        metrics = {split.headline.metric for split in self.splits}
        return metrics.pop() if len(metrics) == 1 else deciding_metric([])

    @cached_property
    def means(self) -> dict[Row, list[float]]:
        """Of each row, on the datasets that it has."""
        found: dict[Row, list[float]] = {}
        for split in self.splits:
            for result, spread in split.column(self.metric).spreads.items():
                found.setdefault(result.row, []).append(spread.mean)
        return found

    @cached_property
    def ranks(self) -> dict[Row, list[float]]:
        """On each dataset, among the rows that all datasets have. Equal means share the mean of their ranks.

        A row that is missing somewhere has no ranks. Otherwise it could gain by skipping a dataset that it is bad at.
        """
        everywhere = {row: means for row, means in self.means.items() if len(means) == len(self.splits)}
        if len(everywhere) < 2:
            return {}
        ranks = stats.rankdata(-np.round(np.array(list(everywhere.values())) / ROUNDING), axis=0)
        return dict(zip(everywhere, ranks.tolist(), strict=True))

    @property
    def mean_ranks(self) -> dict[Row, float]:
        return {row: statistics.fmean(ranks) for row, ranks in self.ranks.items()}

    @property
    def friedman_p(self) -> float | None:
        """For the hypothesis that the ranked rows are all alike."""
        if len(self.ranks) < FRIEDMAN_ROWS or len(self.splits) < FRIEDMAN_DATASETS:
            return None
        if len(set(self.mean_ranks.values())) == 1:  # if all are tied everywhere, the statistic is 0 / 0
            return 1.0
        return float(stats.friedmanchisquare(*self.ranks.values()).pvalue)

    @property
    def reference(self) -> Row | None:
        return next((split.reference.row for split in self.splits if split.reference), None)

    @cached_property
    def tallies(self) -> dict[Row, Tally]:
        """For each row that shares a dataset with the reference. Together they are one family of tests."""
        shared: dict[Row, list[Comparison]] = {}
        for split in self.splits:
            for comparison in split.column(self.metric).against(split.reference) if split.reference else []:
                shared.setdefault(comparison.other.row, []).append(comparison)
        tests = [signed_rank_test(np.array(list(map(_relative_lead, found)))) for found in shared.values()]
        corrected = holm([p for p, _ in tests])
        return {
            row: Tally(found, p, leads)
            for (row, found), p, (_, leads) in zip(shared.items(), corrected, tests, strict=True)
        }

    @property
    def datasets_needed(self) -> int:
        """The fewest on which any of the tallies can be significant. Leading on all n of them has p = 2 / 2^n."""
        return next(datasets for datasets in count(1) if len(self.tallies) * 2 / 2**datasets < LEVEL)

    @property
    def too_few(self) -> bool:
        return bool(self.tallies) and all(len(one.comparisons) < self.datasets_needed for one in self.tallies.values())

    def marks(self, row: Row) -> str:
        """Those that the row has on any of the datasets."""
        found = (split.marks(result) for split in self.splits for result in split.results if result.row == row)
        return "".join(dict.fromkeys("".join(found)))


def _relative_lead(comparison: Comparison) -> float:
    """As a share of the sum of both means, since one dataset's scores can be ten times another's."""
    total = sum(abs(result.spread(comparison.metric).mean) for result in (comparison.first, comparison.other))
    return comparison.difference / total if total else 0.0


def across_datasets(report: Report) -> Iterator[Across]:
    """One for each scenario. If the scenario has a dataset under several protocols, then one for each protocol."""
    compared = [split for split in report.splits if len(split.results) > 1]
    for _, in_scenario in groupby(compared, key=lambda split: split.task[0]):
        splits = list(in_scenario)
        by_protocol = any(one.task != other.task and _same_dataset(one, other) for one in splits for other in splits)
        for _, group in groupby(splits, key=lambda split: by_protocol and split.task):
            found = _each_dataset_once(list(group))
            if len(found.splits) > 1 and (found.ranks or found.tallies):
                yield found


def _same_dataset(one: Split, other: Split) -> bool:
    ours, theirs = one.setup.data, other.setup.data
    return ours.name == theirs.name or ours.fingerprint == theirs.fingerprint


def _each_dataset_once(splits: Sequence[Split]) -> Across:
    """The choice among a dataset's splits looks at no score."""

    def merit(split: Split) -> tuple[bool, int, float]:
        return split.reference is not None, len(split.results), max(one.folder.record.at for one in split.results)

    kept: list[Split] = []
    for split in sorted(splits, key=merit, reverse=True):
        if not any(_same_dataset(split, other) for other in kept):
            kept.append(split)
    return Across([split for split in splits if split in kept], [split for split in splits if split not in kept])
