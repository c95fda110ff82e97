"""The record of a study: the figures behind its tables and its picture."""

from typing import Literal

from harness.workspace.files import Part, Record
from harness.workspace.records.finals import SeedStats
from harness.workspace.records.runs import EVALUATION_RULES


class Series(Part):
    label: str  # the model's title, and whatever tells its series apart
    values: list[SeedStats | None]  # one for each of the panel's points
    seeds: int  # how many each value should have
    note: str | None = None


class Panel(Part):
    title: str
    kind: Literal["lines", "points", "measures"]  # over ordered values; over unordered ones; each in its own unit
    x_label: str = ""
    y_label: str = ""
    percent: bool = True
    digits: int | None = None  # significant ones, for values that fixed decimals would blur
    points: list[str]
    series: list[Series]


class Analysis(Record):
    study: str
    arguments: list[str]  # of harness.analyze, less those that select the models
    data: str  # the split's label
    fingerprint: str
    trials: dict[str, int]  # the tuned trial that each sweep supplied
    panels: list[Panel]
    notes: list[str]
    evaluation: int = EVALUATION_RULES
