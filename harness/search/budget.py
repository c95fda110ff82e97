"""How much a sweep may train. It alone says whether a sweep is over, to the scheduler and to the status."""

import math
import time
from collections.abc import Sequence
from typing import Literal

from harness.durations import seconds
from harness.search.pausing import Allowance, next_to_resume
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.records.runs import State
from harness.workspace.records.setups import Rules
from harness.workspace.records.sweeps import SearchOptions

FAILURES_IN_A_ROW = 5

StopReason = Literal[
    "trials", "space-exhausted", "time-budget", "compute-budget", "failures", "memory", "storage", "interrupted"
]
SPENT: tuple[StopReason, ...] = ("trials", "space-exhausted", "compute-budget")  # the same command would train no more


class Budget:
    """Its methods take all of a sweep's trials, in their order. Inherited trials are not charged to it."""

    def __init__(
        self,
        options: SearchOptions,
        space: SearchSpace,
        rules: Rules,
        trials: Sequence[Trial],
        time_budget: float | None = None,
    ) -> None:
        """``trials`` are those that the sweep has so far. ``time_budget`` is in seconds on the clock, from now."""
        self.rules = rules
        self.asked = options.trials
        possible = len(_own(trials)) + space.untried(trial.config for trial in trials)
        self.target = min(options.trials or math.inf, possible)
        self.compute_seconds = seconds(options.compute_budget) or math.inf
        self.deadline = time.monotonic() + (time_budget or math.inf)
        self.failures = 0

    @property
    def limits_time(self) -> bool:
        return min(self.compute_seconds, self.deadline) < math.inf

    @property
    def has_given_up(self) -> bool:
        return self.failures >= FAILURES_IN_A_ROW

    def count_outcome(self, state: State) -> None:
        """Call it with the state of each trial that has ended or paused."""
        if not self.has_given_up:
            self.failures = self.failures + 1 if state == "failed" else 0

    def end_proposals(self, trials: Sequence[Trial]) -> None:
        """Call it when the space has no new config left."""
        self.target = len(_own(trials))

    def trials_to_add(self, trials: Sequence[Trial]) -> float:
        return max(0, self.target - len(_own(trials)))

    def compute_left(self, trials: Sequence[Trial]) -> float:
        return self.compute_seconds - sum(trial.seconds for trial in _own(trials))

    def seconds_left(self, trials: Sequence[Trial], slots: int = 1) -> float:
        """Until either kind of time is up, if ``slots`` trials train at once."""
        return min(self.deadline - time.monotonic(), self.compute_left(trials) / slots)

    def only_tries_go_on(self, trials: Sequence[Trial]) -> bool:
        """The trials of --try outlast the compute budget, though not the time on the clock."""
        return self.compute_left(trials) <= 0 and any(trial.requested and not trial.finished for trial in trials)

    def out_of_time(self, trials: Sequence[Trial]) -> bool:
        if self.only_tries_go_on(trials):
            return time.monotonic() >= self.deadline
        return self.seconds_left(trials) <= 0

    def owed(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials that must still train: one within the budget until it is judged, and one of --try to its end."""
        found = []
        for position, trial in enumerate(_own(trials)):
            within_budget = position < self.target and not trial.judged
            tried = trial.requested and not trial.finished
            if (within_budget or tried) and not trial.awaits_memory:
                found.append(trial)
        return found

    def waiting(self, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in self.owed(trials) if trial.state != "running"]

    def allowance(self, trials: Sequence[Trial]) -> Allowance:
        more_to_start = self.trials_to_add(trials) > 0 or bool(self.waiting(trials))
        running = sum(trial.state == "running" for trial in trials)
        return Allowance(self.rules, more_to_start, self.seconds_left(trials, max(1, running)))

    def to_resume(self, trials: Sequence[Trial]) -> Trial | None:
        return next_to_resume(trials, self.allowance(trials))

    def has_work(self, trials: Sequence[Trial]) -> bool:
        """Whether a trial has yet to start, or to go on."""
        if self.has_given_up:
            return False
        waiting = self.waiting(trials)
        if self.compute_left(trials) <= 0:
            return any(trial.requested for trial in waiting)
        return bool(waiting) or self.trials_to_add(trials) > 0 or self.to_resume(trials) is not None

    def stop_reason(self, trials: Sequence[Trial]) -> StopReason:
        """Why the sweep would have stopped, if it stopped now."""
        if any(trial.awaits_memory for trial in trials):
            return "memory"
        if self.has_given_up:
            return "failures"
        if self.trials_to_add(trials) or self.owed(trials) or self.to_resume(trials):
            out_of_compute = self.compute_left(trials) <= 0 and not self.only_tries_go_on(trials)
            return "compute-budget" if out_of_compute else "time-budget"
        return "trials" if self.target == self.asked else "space-exhausted"

    def is_spent(self, trials: Sequence[Trial]) -> bool:
        return self.stop_reason(trials) in SPENT


def _own(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if not trial.inherited]
