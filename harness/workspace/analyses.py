"""The record of a study: the figures behind its tables and its picture."""

from collections.abc import Iterator
from typing import Literal

from harness.workspace.files import Part, Record
from harness.workspace.records.finals import SeedStats
from harness.workspace.records.runs import EVALUATION_RULES

STUDY_COLUMNS = ("panel", "row", "measure", "x", "seed", "value")


class Series(Part):
    label: str  # the model's title, and whatever tells its series apart
    values: list[SeedStats | None]  # one for each of the panel's points
    seeds: int  # how many each value should have
    note: str | None = None

    def by_seed(self, found: SeedStats) -> list[tuple[int | None, float]]:
        """One of its values, by seed. If a seed has failed, the record does not say which, and the seeds are None."""
        deterministic = len(found.values) == 1 and found.std == 0
        whole = deterministic or len(found.values) == self.seeds
        return [(seed if whole else None, value) for seed, value in enumerate(found.values, 1)]


class Panel(Part):
    title: str
    kind: Literal["lines", "points", "measures"]  # over ordered values; over unordered ones; each in its own unit
    x_label: str = ""
    y_label: str = ""
    percent: bool = True
    digits: int | None = None  # significant ones, for values that fixed decimals would blur
    points: list[str]
    series: list[Series]

    @property
    def measure(self) -> str:
        """What its values are. They are stored as fractions, even where they are shown in percent."""
        return self.y_label.removesuffix(" (%)")

    def rows(self) -> Iterator[dict[str, object]]:
        """A tidy row for each seed's value at each point."""
        for series in self.series:
            for point, found in zip(self.points, series.values, strict=True):
                place = (
                    {"measure": point, "x": None} if self.kind == "measures" else {"measure": self.measure, "x": point}
                )
                for seed, value in series.by_seed(found) if found else ():
                    yield {"panel": self.title, "row": series.label, **place, "seed": seed, "value": value}


class Analysis(Record):
    study: str
    name: str = ""  # of its folder and its files, which tells it from other studies of its kind; empty in older records
    arguments: list[str]  # of harness.analyze, less those that select the models
    data: str  # the split's label
    fingerprint: str
    trials: dict[str, int]  # the tuned trial that each sweep supplied
    panels: list[Panel]
    notes: list[str]
    evaluation: int = EVALUATION_RULES

    def rows(self) -> list[dict[str, object]]:
        """The tidy rows of all its panels, with the keys in STUDY_COLUMNS."""
        return [row for panel in self.panels for row in panel.rows()]
