"""How the rows' ranks on one dataset move from one protocol to another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from scipy import stats

from harness.reporting.comparisons import Column
from harness.reporting.report import Report, Split
from harness.reporting.tables import Entry, Table, entries, metric_title
from harness.workspace.records.setups import deciding_metric
from harness.workspace.rows import Row


@dataclass(frozen=True)
class RankChange:
    splits: list[Split]  # the same dataset and scenario, under different protocols
    metric: str
    ranks: dict[Row, list[int]]  # on each split, among the rows that all of them have; best first on the first
    means: dict[Row, list[float]]

    @property
    def protocols(self) -> list[str]:
        """With the fingerprint, where two splits have the same name."""
        names = [split.task[1] for split in self.splits]
        return [
            f"{name} {split.setup.data.fingerprint[:8]}" if names.count(name) > 1 else name
            for name, split in zip(names, self.splits, strict=True)
        ]

    @property
    def agreements(self) -> list[float | None]:
        """Kendall's tau-b between the first split's ranks and each other's. None if one has all rows tied."""
        first, *others = zip(*self.ranks.values(), strict=True)
        taus = (float(stats.kendalltau(first, other).statistic) for other in others)
        return [None if math.isnan(tau) else tau for tau in taus]


def rank_changes(report: Report) -> Iterator[RankChange]:
    groups: dict[tuple[str, str], list[Split]] = {}
    for split in report.splits:
        groups.setdefault((split.task[0], split.setup.data.name), []).append(split)
    for splits in groups.values():
        shared = set.intersection(*({result.row for result in split.results} for split in splits))
        if len({split.task for split in splits}) < 2 or len(shared) < 2:
            continue
        metrics = {split.headline.metric for split in splits}
        metric = metrics.pop() if len(metrics) == 1 else deciding_metric([])
        columns = [Column([one for one in split.results if one.row in shared], metric, split.test) for split in splits]
        results = {
            first.row: [next(one for one in column.ranked if one.row == first.row) for column in columns]
            for first in columns[0].ranked
        }
        ranks = {row: list(map(Column.place, columns, found)) for row, found in results.items()}
        means = {row: [one.spread(metric).mean for one in found] for row, found in results.items()}
        yield RankChange(splits, metric, ranks, means)


def rank_tables(report: Report) -> Iterator[Table]:
    for change in rank_changes(report):
        rows = []
        for row, ranks in change.ranks.items():
            cells = (
                Entry(str(rank), note=report.number(mean)) for rank, mean in zip(ranks, change.means[row], strict=True)
            )
            rows.append([Entry(report.title(row)), *cells, *entries([max(ranks) - min(ranks)])])
        first, *others = change.protocols
        taus = (
            f"{name} {'n/a' if tau is None else f'{tau:.2f}'}"
            for name, tau in zip(others, change.agreements, strict=True)
        )
        name = f"{change.splits[0].setup.data.name} [{change.splits[0].task[0]}]"
        yield Table(
            f"Ranks on {name} under each protocol",
            ["Model", *change.protocols, "Places moved"],
            rows,
            f"By mean test {metric_title(change.metric)}, in brackets, among the rows that every protocol has. A "
            f"rank says nothing of significance. Kendall's tau against {first}: {', '.join(taus)}.",
            label=f"ranks {name}",
        )
