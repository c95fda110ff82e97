"""A report: the splits on which results can be compared, and how their rows are shown."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.reporting.caveats import Caveat
from harness.reporting.comparisons import Column, Test
from harness.reporting.controls import Gain, control_pairs, is_control
from harness.reporting.effort import Effort
from harness.reporting.results import Result, TunedResult
from harness.reporting.tables import Entry, number
from harness.workspace.analyses import Analysis
from harness.workspace.records.runs import Metrics
from harness.workspace.records.setups import Leak, Setup, deciding_metric
from harness.workspace.rows import Row, meant_rows
from harness.workspace.suites import ReportStyle
from recommenders.registry import MODELS

TABLE_4 = ("recall@20", "ndcg@20", "mrr@20", "hr@20")
DU_ET_AL = ("hr@5", "hr@10", "hr@20", "ndcg@5", "ndcg@10", "ndcg@20")


@dataclass(frozen=True)
class Abandoned:
    """A row that was searched for, and has no result."""

    row: Row
    effort: Effort
    looks: int


@dataclass(eq=False)
class Split:
    results: list[Result]
    published: dict[str, Metrics]  # by the row's name, which is its model's unless the row is a variation
    leaks: list[Leak]
    test: Test  # the one that decides
    complete: bool  # whether no rival is left out for having been scored under earlier rules
    abandoned: list[Abandoned]
    reference: Result | None = None
    name: str = ""  # tells it from the report's other splits of its scenario and protocol
    _columns: dict[str, Column] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        return self.results[0].setup

    @property
    def tuned(self) -> list[TunedResult]:
        return [result for result in self.results if isinstance(result, TunedResult)]

    @property
    def task(self) -> tuple[str, str]:
        return self.setup.task

    @property
    def label(self) -> str:
        task = self.task[:1] if self.setup.data.given_split else self.task
        return f"{self.name} [{', '.join(task)}]"

    @property
    def headline(self) -> Column:
        return self.column(self._headline_metric)

    @property
    def gains(self) -> list[Gain]:
        return [Gain(model, control, self.headline.between(model, control)) for model, control in self._controls]

    def column(self, metric: str) -> Column:
        if metric not in self._columns:
            controls = self._controls if metric == self._headline_metric else []
            self._columns[metric] = Column(self.results, metric, self.test, self.complete, self.reference, controls)
        return self._columns[metric]

    def caveats(self, result: Result) -> list[Caveat]:
        """Its own, and what it lacked against a row that the report sets above it."""
        return list(dict.fromkeys([*result.caveats, *(caveat for row, caveat in self.obstacles if row is result)]))

    def marks(self, result: Result) -> str:
        return "".join(dict.fromkeys(caveat.mark for caveat in self.caveats(result)))

    @cached_property
    def obstacles(self) -> list[tuple[Result, Caveat]]:
        """All that keeps a comparison in the headline metric from being settled."""
        column = self.headline
        comparisons = [*column.comparisons, *(gain.comparison for gain in self.gains)]
        comparisons += column.against(self.reference) if self.reference else []
        return list(dict.fromkeys(obstacle for comparison in comparisons for obstacle in comparison.obstacles))

    @cached_property
    def _headline_metric(self) -> str:
        """The one that the models were tuned for, if every row has that."""
        metric = deciding_metric([result.setup for result in self.tuned])
        return metric if all(result.has(metric) for result in self.results) else deciding_metric([])

    @cached_property
    def _controls(self) -> list[tuple[TunedResult, TunedResult]]:
        return control_pairs(self.tuned, self._headline_metric)


@dataclass(frozen=True)
class Report:
    splits: list[Split]
    studies: list[Analysis]  # those that stand, as they are stored
    notes: list[str]
    stars: Test | None
    style: ReportStyle
    shown_studies: list[Analysis]  # each of those once, under the style's labels

    def __post_init__(self) -> None:
        for split in self.splits:
            split.results = sorted(split.results, key=self.position)
            name = self.style.reference
            split.reference = next((one for one in split.results if name and self._means(name, one.row)), None)

    @property
    def results(self) -> list[Result]:
        return [result for split in self.splits for result in split.results]

    @cached_property
    def rows(self) -> set[Row]:
        return {result.row for result in self.results}

    @property
    def evaluation(self) -> int:
        """The version of the evaluation rules, which all of a report's figures share."""
        return self.results[0].evaluation

    def title(self, row: Row) -> str:
        return next((label for name, label in self.style.labels.items() if self._means(name, row)), row.title)

    def origin(self, result: TunedResult) -> str:
        """Whose config the row has taken over: "Ours", or "trial 3 of Ours"."""
        taken = result.folder.record.parent
        assert taken is not None
        assert result.parent is not None
        return f"trial {taken.trial} of {self.title(result.parent)}" if taken.by_number else self.title(result.parent)

    def marked_title(self, split: Split, result: Result) -> Entry:
        return Entry(self.title(result.row), split.marks(result))

    def group(self, row: Row) -> str | None:
        """The heading that it stands under."""
        row = self._followed[row].row if row in self._followed else row
        groups = self.style.groups.items()
        return next((heading for heading, names in groups if any(self._means(name, row) for name in names)), None)

    def position(self, result: Result) -> tuple[object, ...]:
        """Sorts the rows: by group, then as the style lists them, and then baselines first and own models last.

        A control comes straight after its model, unless the style gives it a place.
        """
        model = self._followed.get(result.row)
        return (*self._own_position(model or result), model is not None, result.row.name)

    @cached_property
    def _followed(self) -> dict[Row, Result]:
        """The model of each control that has no place of its own. A backbone is a baseline in its own right."""
        pairs = [
            (control, model)
            for split in self.splits
            for control in split.tuned
            for model in split.tuned
            if control.model == model.model and is_control(control, model) and self._listed_place(control.row) is None
        ]
        followed: dict[Row, Result] = {}
        for control, model in sorted(pairs, key=lambda pair: (pair[1].parent is not None, len(pair[1].fixed))):
            followed.setdefault(control.row, model)
        return followed

    def _own_position(self, result: Result) -> tuple[object, ...]:
        row, place = result.row, self._listed_place(result.row)
        return (
            [None, *self.style.groups].index(self.group(row)),
            math.inf if place is None else place,
            result.diffusion,
            isinstance(result, TunedResult),
            [*MODELS, row.model].index(row.model),
            row.model,
            isinstance(result, TunedResult) and (result.parent is not None, len(result.fixed)),
            row.name,
        )

    def _listed_place(self, row: Row) -> int | None:
        listed = [*self.style.order, *(name for names in self.style.groups.values() for name in names)]
        return next((place for place, name in enumerate(listed) if self._means(name, row)), None)

    def metrics(self, split: Split) -> Sequence[str]:
        if not self.style.metrics and (cutoffs := split.setup.data.cutoffs):
            first = "hr" if split.task[0] in ("sequential", "poi") else "recall"  # equal, with one answer to a query
            return [f"{measure}@{cutoff}" for measure in (first, "ndcg") for cutoff in sorted(set(cutoffs))]
        return self.style.metrics or (DU_ET_AL if split.task == ("sequential", "standard") else TABLE_4)

    def number(self, value: float) -> str:
        return number(value, digits=self.style.digits)

    def seeds_wanted(self, result: Result) -> int:
        """The most that any model of the report was given. Outside lists have as many as their tool made."""
        if result.deterministic or not isinstance(result, TunedResult):
            return result.seeds_tried
        return max(one.seeds_tried for split in self.splits for one in split.tuned)

    def _means(self, name: str, row: Row) -> bool:
        return row in meant_rows(name, self.rows)
