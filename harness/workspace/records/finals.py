"""The record of a sweep's winner over several seeds."""

import statistics
from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from harness.workspace.files import Part, Record
from harness.workspace.records.runs import EVALUATION_RULES
from harness.workspace.records.setups import Settings, Setup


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
    # What ranking by popularity scores on validation, in the metric of its rules. A model that is not personalised has
    # no need to beat that, and gets None.
    popularity: float | None = None
    evaluation: int = EVALUATION_RULES
    unlimited_seeds: list[int] = Field(default_factory=list)  # those that were run again without the sweep's limits
    stamp: str | None = None  # of its request and its runs' files, unless a run has failed and is to be tried again

    @property
    def seeds_tried(self) -> int:
        return len(self.seeds) + len(self.failed_seeds)

    @property
    def best_seed(self) -> int:
        """On validation. Its weights are the ones that recommend."""
        scores = self.validation[self.setup.rules.metric].values
        return self.seeds[scores.index(max(scores))]
