"""The records of sweeps, runs and finals. They are the truth; MLflow only mirrors them."""

import statistics
from collections.abc import Sequence
from typing import ClassVar, Literal
from uuid import uuid4

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from harness.workspace.files import Part, Record
from harness.workspace.protocol import Protocol
from recommenders.scenarios import Scenario

Precision = Literal["float32", "tf32", "bf16"]
Metrics = dict[str, float]
Settings = dict[str, JsonValue]
State = Literal["running", "interrupted", "paused", "complete", "pruned", "failed"]
Leak = Literal["future", "twins"]
Stop = Literal["patience", "schedule", "max-epochs", "time-limit"]

# The version of the evaluation rules. Under 1, ties went to the item with the lowest id.
EVALUATION_RULES = 2
SAVE_SECONDS = 2.0  # the least time between two writes of a run in progress, whose record grows with every epoch
OUTSIDE = "outside"  # stands for the model in the records of another tool's lists

LEAK_LABELS: dict[Leak, str] = {"future": "trained on later events", "twins": "twin items kept"}


def new_key() -> str:
    """Unique everywhere. It finds a record's copy in MLflow."""
    return uuid4().hex


class DataInfo(Part):
    name: str
    scenario: Scenario
    protocol: str  # its name
    fingerprint: str
    modalities: list[str] = Field(default_factory=list)
    missing_modalities: list[str] = Field(default_factory=list)
    synthetic: bool = False
    leaks: list[Leak] | None = None  # the ways in which training sees held-out rows; None if nobody has looked
    definition: Protocol | None = None  # None in an older record, whose protocol is the preset of that name
    given_split: str | None = None  # such as "70:20:10", if the data came with its split

    @property
    def refit(self) -> bool:
        return self.definition is not None and self.definition.refit

    @property
    def cutoffs(self) -> list[int]:
        return self.definition.cutoffs if self.definition else []

    @property
    def hides(self) -> bool:
        """Whether the protocol hides a user's earlier items."""
        return self.definition.hides if self.definition else self.scenario != "poi"

    @property
    def label(self) -> str:
        split = f"given split {self.given_split}" if self.given_split else self.protocol
        details = [self.scenario, split, *["refitted"] * self.refit, *["synthetic"] * self.synthetic]
        if self.modalities:
            details.append(" + ".join(self.modalities))
        if self.missing_modalities:
            details.append("no " + " or ".join(self.missing_modalities))
        details += [LEAK_LABELS[leak] for leak in self.leaks or []]
        return f"{self.name} ({', '.join(details)})"


class Rules(Part):
    """How a run is judged, when it stops, and the arithmetic of its training."""

    metric: str = "ndcg@20"
    max_epochs: PositiveInt = 1000
    patience: PositiveInt = 20
    time_limit: PositiveFloat | None = None  # seconds
    hide_seen: bool = True
    precision: Precision = "float32"
    compile: bool = False


class Setup(Part):
    """What the runs of one comparison have in common."""

    model: str
    model_version: int
    data: DataInfo
    rules: Rules
    code: dict[str, str] = Field(default_factory=dict)  # the hash of each plugin's source, by "KIND NAME"

    @property
    def split(self) -> tuple[str, ...]:
        """Results can be compared only if this is equal."""
        data = self.data
        ways = ["unhidden"] * (not self.rules.hide_seen) + ["refitted"] * data.refit
        return data.scenario, data.protocol, data.name, data.fingerprint, " ".join(ways)

    @property
    def task(self) -> tuple[str, str]:
        """The splits of one task share a table."""
        return self.data.scenario, self.data.protocol

    @property
    def label(self) -> str:
        return self.data.label + ("" if self.rules.hide_seen or self.data.scenario == "poi" else ", nothing hidden")


class Epoch(Part):
    stage: str
    final_stage: bool
    number: int  # within the stage, from 1
    figures: Metrics  # losses, and whatever the model's steps report
    validation: Metrics | None
    seconds: float
    validation_seconds: float | None
    ended_at: float  # Unix seconds
    stop: Stop | None  # set on a stage's last epoch
    shared: bool = False  # another trial trained it


class Scored(Part):
    """A trained model's validation under one choice of the settings that affect scoring alone."""

    settings: Settings
    validation: Metrics
    seconds: float


class Run(Record):
    """One training: a sweep's trial, a seed of a final, a point of a study, or a run on its own."""

    remedy: ClassVar = "Delete its folder, and run the command that made it again. Only that run is lost."

    key: str = Field(default_factory=new_key)
    setup: Setup
    config: Settings  # what trains, and what early stopping validates
    variants: list[Settings] = Field(default_factory=list)  # scoring settings to choose among after training
    spaced_checks: bool = False  # whether it skips checks, as the trials of a sweep that pauses do
    seed: int
    trial: int | None = None
    state: State = "running"
    cause: str | None = None
    environment: dict[str, str] = Field(default_factory=dict)
    curve: list[Epoch] = Field(default_factory=list)
    scored: list[Scored] = Field(default_factory=list)  # the variants, once it is complete
    test: Metrics | None = None
    evaluation: int = EVALUATION_RULES
    requested: bool = False  # a trial that the user asked for, with --try
    stands_in: bool = False  # it led when the sweep's time ran out, and so can win without being complete
    inherited_from: str | None = None  # SWEEP:TRIAL, if it is a copy of another sweep's trial
    refit: dict[str, int] | None = None  # if it trains on the validation rows too: the epochs of each validated stage
    change: str | None = None  # in a study: how it departs from the tuned run
    peak_bytes: int | None = None  # of its GPU or, on a CPU, of a worker that ran nothing before it

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "pruned", "failed")

    @property
    def repeatable(self) -> bool:
        """Whether all of it ran under --repeatable."""
        return self.environment.get("repeatable") == "True"

    @property
    def judged(self) -> bool:
        """Whether the search has had its answer from this trial, at least for now."""
        return self.finished or self.state == "paused"

    @property
    def best(self) -> Epoch | None:
        """The earliest of the last stage's best checks."""
        checks = [epoch for epoch in self.curve if epoch.final_stage and epoch.validation]
        return max(checks, key=lambda epoch: (epoch.validation or {})[self.setup.rules.metric], default=None)

    @property
    def best_epochs(self) -> dict[str, int]:
        """For each stage that was validated, the epoch of its best check."""
        checks = [epoch for epoch in reversed(self.curve) if epoch.validation]
        checks.sort(key=lambda epoch: (epoch.validation or {})[self.setup.rules.metric])
        return {epoch.stage: epoch.number for epoch in checks}

    @property
    def chosen(self) -> Scored | None:
        """The earliest of the best variants."""
        return max(self.scored, key=lambda scored: scored.validation[self.setup.rules.metric], default=None)

    @property
    def scored_config(self) -> Settings:
        """The config that the score and the test figures belong to."""
        return self.config | (chosen.settings if (chosen := self.chosen) else {})

    @property
    def watched(self) -> Settings:
        """The scoring settings that early stopping saw, where they are not the chosen ones."""
        return {name: self.config[name] for name, value in self.scored_config.items() if self.config[name] != value}

    @property
    def inference_seconds(self) -> float | None:
        """Of scoring and ranking for all validation queries."""
        return chosen.seconds if (chosen := self.chosen) else self.median_seconds.get("validation")

    @property
    def validation(self) -> Metrics:
        if chosen := self.chosen:
            return chosen.validation
        return (best.validation or {}) if (best := self.best) else {}

    @property
    def score(self) -> float | None:
        return None if self.state == "failed" else self.validation.get(self.setup.rules.metric)

    @property
    def epochs(self) -> int:
        return len(self.curve)

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds + (epoch.validation_seconds or 0) for epoch in self.curve if not epoch.shared)

    @property
    def median_seconds(self) -> Metrics:
        last = [epoch for epoch in self.curve if epoch.final_stage]
        timings = {
            "epoch": [epoch.seconds for epoch in last],
            "validation": [epoch.validation_seconds for epoch in last if epoch.validation_seconds is not None],
        }
        return {name: statistics.median(values) for name, values in timings.items() if values}

    @property
    def converged(self) -> bool:
        """False if a limit ended a stage before its own stopping rule did."""
        return self.state == "complete" and all(epoch.stop not in ("max-epochs", "time-limit") for epoch in self.curve)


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


class SweepSpec(Space):
    """Everything that changes a trial's score. Two sweeps with equal specs are the same sweep."""

    setup: Setup
    pruner: str
    grace: int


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
    as_published: bool | None = None  # whether the dataset has the counts that its paper gives; None if nobody looked


class Parent(Part):
    """The winner of another sweep's final, whose config a sweep takes over in place of a search."""

    key: str  # of that sweep
    trial: int


class ShippedSearch(Part):
    """The search that found a config which ships with the harness."""

    trials: PositiveInt
    seconds: PositiveFloat
    validation: float  # the winner's mean over its seeds, in the metric of its rules


class Sweep(RowRecord):
    spec: SweepSpec
    options: SearchOptions | None = None  # None in a record of format 1, like the next
    fixed: Settings | None = None  # the settings that the user changed from their defaults, or kept out of the search
    parent: Parent | None = None
    shipped: ShippedSearch | None = None  # if it takes a shipped config in place of a search
    at: float = 0  # when a command last asked for it by its model and settings, in Unix seconds

    @property
    def setup(self) -> Setup:
        return self.spec.setup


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


class SeedStats(Part):
    mean: float
    std: float | None  # the sample standard deviation; unknown after one seed of a random model
    values: list[float]

    @classmethod
    def of(cls, values: Sequence[float], deterministic: bool) -> "SeedStats":
        alone = 0.0 if deterministic else None
        std = statistics.stdev(values) if len(values) > 1 else alone
        return cls(mean=statistics.fmean(values), std=std, values=list(values))


class Finalist(Part):
    trial: int
    validation: SeedStats


class Final(Record):
    """A sweep's winner over several seeds."""

    remedy: ClassVar = "Delete it, and run harness.final, which writes it again without training."

    setup: Setup
    trial: int
    config: Settings
    watched: Settings
    seeds: list[int]
    failed_seeds: list[int]
    diffusion: bool
    control_model: str | None = None  # the backbone that serves as its control, if one does
    at: float  # Unix seconds
    converged: bool
    candidates: list[int]  # the trials that were re-run
    finalists: list[Finalist]
    validation: dict[str, SeedStats]
    test: dict[str, SeedStats]
    evaluation: int = EVALUATION_RULES
    unlimited_seeds: list[int] = Field(default_factory=list)  # those that were run again without the sweep's limits

    @property
    def best_seed(self) -> int:
        """On validation. Its weights are the ones that recommend."""
        scores = self.validation[self.setup.rules.metric].values
        return self.seeds[scores.index(max(scores))]


class LedgerEntry(Record):
    """One evaluation on test rows."""

    at: float
    run: str  # the run's folder, relative to the workspace
    setup: Setup
    config: Settings
    seed: int
    evaluation: int = EVALUATION_RULES


def ranked(trials: Sequence[Run]) -> list[Run]:
    """The trials that can win, best first. Equal scores keep the order of the trials."""
    eligible = (trial for trial in trials if trial.state == "complete" or trial.stands_in)
    return sorted(eligible, key=lambda trial: -(trial.score or 0))


def deciding_metric(setups: Sequence[Setup]) -> str:
    """What chooses among sweeps: the metric that they all maximised, or else the default."""
    metrics = {setup.rules.metric for setup in setups}
    return metrics.pop() if len(metrics) == 1 else Rules().metric
