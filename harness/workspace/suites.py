"""What a workspace remembers of the suite that last ran in it, and how a report is laid out."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field

from harness.workspace.files import Part, Record
from harness.workspace.records.sweeps import Sweep

MOST_DIGITS = 6


class ReportStyle(Part):
    """The `report` key of a suite, and the flags of harness.report. Rows are given by their names or titles."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    metrics: list[str] = Field(default_factory=list)
    """The columns. By default they are those of the protocol's paper, or its ``cutoffs``."""
    reference: str | None = None
    """The row that is tested against each of the others."""
    order: list[str] = Field(default_factory=list)
    """These rows come first in their group. The rest follow, with the baselines first."""
    groups: dict[str, list[str]] = Field(default_factory=dict)
    """The rows under each heading. They stand below the rows that are in no group."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What to print in place of a row's title."""
    digits: Annotated[int, Field(ge=0, le=MOST_DIGITS)] = 2
    """The digits after the point, from 0 to 6."""

    @property
    def named_rows(self) -> list[str]:
        grouped = [name for names in self.groups.values() for name in names]
        return list(dict.fromkeys([*filter(None, [self.reference]), *self.order, *grouped, *self.labels]))


class PlannedCell(Part):
    name: str  # the row's
    dataset: str
    record: Sweep | None  # None while it waits for the row whose winner it takes over
    trials: int | None
    seeds: int


class SuiteRecord(Record):
    remedy: ClassVar = "Delete it, and run the suite again."

    name: str
    cells: list[PlannedCell]
    slots: int  # how many runs train at a time
    style: ReportStyle


def stored_style(suite_record: Path) -> ReportStyle:
    """The layout of the latest suite, if one has run."""
    return SuiteRecord.read(suite_record).style if suite_record.exists() else ReportStyle()
