"""What the search knows of a trial. All of it follows from the trial's record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from harness.workspace.records import Run, Settings, State


@dataclass(frozen=True)
class Trial:
    config: Settings
    state: State
    checks: Sequence[tuple[int, float]] = ()  # the epoch and the score of each validation of its last stage
    score: float | None = None
    protected: bool = False  # from pruning, as the reference and the trials of --try are

    @classmethod
    def of(cls, run: Run, reference: bool) -> Self:
        metric = run.setup.rules.metric
        checks = [(one.number, one.validation[metric]) for one in run.curve if one.final_stage and one.validation]
        return cls(run.config, run.state, checks, run.score, reference or run.requested)

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "pruned", "failed")

    @property
    def epoch(self) -> int:
        """That of its latest check."""
        return self.checks[-1][0] if self.checks else 0

    def best_by(self, epoch: int) -> float:
        """Its best score up to its first check from this epoch on."""
        last = next((number for number, _ in self.checks if number >= epoch), self.epoch)
        return max(score for number, score in self.checks if number <= last)
