"""The records of what can supply a row of a report: a sweep, or another tool's lists."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveInt

from harness.workspace.files import Part, Record
from harness.workspace.migrations import Content, completed_sweep
from harness.workspace.records.runs import EVALUATION_RULES, Run, new_key
from harness.workspace.records.setups import Settings, Setup


class Range(Part):
    low: float
    high: float
    log: bool = False
    integer: bool = False


Axis = list[JsonValue] | Range


class Space(Part):
    axes: dict[str, Axis]
    reference: Settings  # the value of every setting that is not an axis
    reference_trial: bool = True  # whether trial 0 is the reference
    scoring: list[str] = Field(default_factory=list)  # the axes whose values are all tried on each trained model
    conditions: dict[str, str] = Field(default_factory=dict)  # when an axis applies
    constraints: list[str] = Field(default_factory=list)

    def is_reference(self, run: Run) -> bool:
        return self.reference_trial and run.trial == 0

    def origin(self, run: Run) -> str:
        """What proposed the trial: "inherited", "reference", the kind of its start, "try" or "sampler"."""
        if run.inherited_from:
            return "inherited"
        if self.is_reference(run):
            return "reference"
        if run.start:
            return run.start.kind
        return "try" if run.requested else "sampler"


class SweepSpec(Space):
    """Everything that changes a trial's score. Two sweeps with equal specs are the same sweep."""

    setup: Setup
    pruner: str
    grace: int
    cold: bool = False  # whether it takes neither starts nor trials from elsewhere

    @property
    def spaces_checks(self) -> bool:
        """Whether its trials skip some of their checks."""
        return self.pruner == "pause"


class SearchOptions(Part):
    """What a sweep was last asked for, and may change from one command to the next."""

    trials: int | None  # None leaves it to the compute budget
    sampler: str
    sampler_seed: int
    compute_budget: str | None = None


class RowRecord(Record):
    """What a sweep and another tool's lists have in common. Either can supply a row of a report."""

    key: str = Field(default_factory=new_key)
    name: str | None = None  # the row's, if the user gave one
    prepared: str  # the name of the prepared dataset's folder
    data_flags: list[str]  # what asks for that dataset on a command line
    as_published: bool = False  # whether the dataset is known to have the counts that its paper gives


class Parent(Part):
    """The winner of another sweep's final, whose config a sweep takes over in place of a search."""

    key: str  # of that sweep
    trial: int
    by_number: bool = False  # the user chose this trial, which need not have won


class ShippedSearch(Part):
    """The search that found a config which ships with the harness."""

    trials: PositiveInt  # how many it had
    seconds: NonNegativeFloat  # rounded to tenths, so a very short search has 0
    validation: float  # the winner's mean over its seeds, in the metric of its rules
    caveat: str | None = None  # what weakens the config, such as a width that was held low


class Sweep(RowRecord):
    spec: SweepSpec
    options: SearchOptions
    fixed: Settings  # the settings that the user changed from their defaults, or kept out of the search
    fixed_is_inferred: bool = False  # the release that began it did not record them
    parent: Parent | None = None
    shipped: ShippedSearch | None = None  # if it takes a shipped config in place of a search
    at: float = 0  # when a command last asked for it by its model and settings, in Unix seconds
    note: str | None = None  # the user's, from --note

    @classmethod
    def upgraded(cls, content: Content, path: Path) -> Content:
        return completed_sweep(super().upgraded(content, path), path)

    @property
    def setup(self) -> Setup:
        return self.spec.setup


class SourceCheck(Part):
    holds: bool  # whether the sweep's results are those that this source gives
    finding: str = ""  # how a replay differed
    accepted: str | None = None  # the user's reason, if they have declared the edit harmless


class SourceRecord(Record):
    """Stands beside the record of a sweep, and says which versions of the built-in source give its results."""

    remedy: ClassVar = "Delete it. The next command replays some epochs, and writes it again."

    origin: str = ""  # the hash of the source that began the sweep; empty if an earlier release did
    checks: dict[str, SourceCheck] = Field(default_factory=dict)  # by the hash of each source that it has met

    @classmethod
    def of(cls, digest: str) -> Self:
        return cls(origin=digest, checks={digest: SourceCheck(holds=True)})

    @property
    def holds_under(self) -> set[str]:
        return {self.origin} | {digest for digest, check in self.checks.items() if check.holds}


class Standing(Part):
    """Whether a sweep's results are those of today's code."""

    state: Literal["current", "unchecked", "stale"]
    reason: str = ""


class OutsideLists(RowRecord):
    """Another tool's top-K lists, with one file for each seed."""

    setup: Setup  # its model is OUTSIDE
    files: list[str]  # their names
    digests: list[str]  # of each file's lists
    depth: int  # the largest cut-off for which all the lists are long enough
    diffusion: bool
    deterministic: bool
    at: float  # Unix seconds
    evaluation: int = EVALUATION_RULES

    @property
    def seeds(self) -> list[int]:
        return list(range(1, len(self.files) + 1))


class Dropped(Record):
    """Stands beside the record of a sweep, or of outside lists, that may no longer supply a row."""

    reason: str
    at: float  # Unix seconds
