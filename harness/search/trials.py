"""What the search knows of a trial. All of it follows from the trial's record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from harness.patience import check_interval, last_epoch
from harness.workspace.records.runs import Run, State
from harness.workspace.records.setups import Settings

SHORTEST_EPOCH, SHORTEST_START = 2**-4, 2**-2  # seconds; below these, the harness's own work is the larger cost


@dataclass(frozen=True, eq=False)
class Trial:
    config: Settings
    state: State
    checks: Sequence[tuple[int, float]] = ()  # the epoch and the score of each validation of its last stage
    score: float | None = None
    reference: bool = False
    requested: bool = False  # by the user, with --try
    inherited: bool = False
    start: bool = False  # its config had done well elsewhere
    awaits_memory: bool = False  # it has failed for lack of it, and the next command tries it again
    seconds: float = 0.0  # all that it has taken
    epoch_seconds: float = 0.0  # of a typical epoch of its last stage
    start_seconds: float = 0.0  # of its earlier stages
    # Only a sweep that is running knows these two.
    makes_stage: bool = False  # it has begun a shared stage
    needs_stage: bool = False  # it cannot go on until another trial has finished one

    @classmethod
    def of(cls, run: Run, reference: bool) -> Self:
        return cls(
            config=run.config,
            state="interrupted" if run.awaits_memory else run.state,  # such a failure says nothing of its config
            checks=run.checks,
            score=run.score,
            reference=reference,
            requested=run.requested,
            inherited=run.inherited_from is not None,
            start=run.start is not None,
            awaits_memory=run.awaits_memory,
            seconds=run.seconds,
            epoch_seconds=run.median_seconds.get("epoch", 0),
            start_seconds=sum(one.seconds for one in run.curve if not (one.final_stage or one.shared)),
        )

    @property
    def protected(self) -> bool:
        """Whether it is never pruned."""
        return self.reference or self.requested

    @property
    def sampled(self) -> bool:
        """Whether this sweep's sampler proposed it."""
        return not (self.reference or self.requested or self.inherited or self.start)

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "pruned", "failed")

    @property
    def judged(self) -> bool:
        """Whether the search has had its answer from it, at least for now."""
        return self.finished or self.state == "paused"

    @property
    def epoch(self) -> int:
        """That of its latest check."""
        return self.checks[-1][0] if self.checks else 0

    @cached_property
    def best(self) -> float:
        """The best of its checks. Its ``score`` can be higher, if scoring settings were chosen after training."""
        return max((score for _, score in self.checks), default=-math.inf)

    def turns_left(self, patience: int) -> float:
        """How many more turns to validate early stopping allows it, unless it gains."""
        check_every = check_interval(self.checks)
        return max(0, last_epoch(self.checks, patience, check_every) - self.epoch) / check_every

    def best_by(self, epoch: int) -> float:
        """Its best score up to its first check from this epoch on."""
        last = next((number for number, _ in self.checks if number >= epoch), self.epoch)
        return max(score for number, score in self.checks if number <= last)

    @cached_property
    def pace(self) -> float:
        """The seconds that the search reckons for one of its epochs."""
        return _coarse(self.epoch_seconds, SHORTEST_EPOCH)

    @cached_property
    def cost(self) -> float:
        """The seconds that the search reckons it to have taken so far."""
        return _coarse(self.start_seconds, SHORTEST_START) + self.epoch * self.pace


def _coarse(seconds: float, least: float) -> float:
    """To the nearest power of two, so that a machine's jitter seldom changes a decision."""
    return 2.0 ** round(math.log2(max(seconds, least)))
