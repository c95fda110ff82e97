"""The record of one training, and of each look at its test rows."""

import statistics
from collections.abc import Sequence
from typing import ClassVar, Literal
from uuid import uuid4

from pydantic import Field

from harness.workspace.files import Part, Record
from harness.workspace.records.setups import Settings, Setup
from recommenders.commands import is_command

Metrics = dict[str, float]
State = Literal["running", "interrupted", "paused", "complete", "pruned", "failed"]
Stop = Literal["patience", "schedule", "max-epochs", "time-limit"]

# The version of the evaluation rules. Under 1, ties went to the item with the lowest id.
EVALUATION_RULES = 2
MOST_SHORTAGES = 5  # a run that lacks memory in so many commands is taken to be too large for the device
SAVE_SECONDS = 2.0  # the least time between two writes of a run in progress, whose record grows with every epoch


def new_key() -> str:
    """Unique everywhere. It finds a record's copy in MLflow."""
    return uuid4().hex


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

    @property
    def total_seconds(self) -> float:
        return self.seconds + (self.validation_seconds or 0)


class Scored(Part):
    """A trained model's validation under one choice of the settings that affect scoring alone."""

    settings: Settings
    validation: Metrics
    seconds: float


class StartOrigin(Part):
    """Where a config that a sweep started from had done well."""

    kind: Literal["workspace", "list", "tuned", "preset"]
    name: str  # of the SWEEP:TRIAL, the list's model, the tuned config's split, or the preset
    datasets: list[str]  # those whose validation rows chose it


class Run(Record):
    """One training: a sweep's trial, a seed of a final, a point of a study, or a run on its own."""

    remedy: ClassVar = "Delete its folder, and repeat your command that trained it. Only that run is lost."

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
    start: StartOrigin | None = None  # if it is one of the known configs that its sweep started from
    stands_in: bool = False  # it led when the sweep's time ran out, and so can win without being complete
    inherited_from: str | None = None  # SWEEP:TRIAL, if it is a copy of another sweep's trial
    refit: dict[str, int] | None = None  # if it trains on the validation rows too: the epochs of each validated stage
    change: str | None = None  # in a study: how it departs from the tuned run
    peak_bytes: int | None = None  # of its GPU or, on a CPU, of a worker that ran nothing before it
    shortages: int = 0  # how many commands in a row it has failed in for lack of memory, which others may have held

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "pruned", "failed")

    @property
    def is_trial(self) -> bool:
        """Whether it is a sweep's trial, and so is never tested. The seeds of finals and studies count from 1."""
        return self.trial is not None and self.seed == 0

    @property
    def awaits_memory(self) -> bool:
        """Whether it failed only for now, so that the next command tries it again."""
        return self.state == "failed" and 0 < self.shortages < MOST_SHORTAGES

    @property
    def repeatable(self) -> bool:
        """Whether all of it ran under --repeatable."""
        return self.environment.get("repeatable") == "True"

    @property
    def judged(self) -> bool:
        """Whether the search has had its answer from this trial, at least for now."""
        return self.finished or self.state == "paused"

    @property
    def checks(self) -> list[tuple[int, float]]:
        """The epoch and the score of each validation of the last stage."""
        metric = self.setup.rules.metric
        return [(one.number, one.validation[metric]) for one in self.curve if one.final_stage and one.validation]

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
        """Of scoring and ranking for all validation queries. That of a command is not known."""
        if is_command(self.setup.model):
            return None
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
        return sum(epoch.total_seconds for epoch in self.curve if not epoch.shared)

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
