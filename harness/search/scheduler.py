"""A sweep's policy: what to run next, and what becomes of a trial after a check.

It sees only trials, and returns decisions. A sweep carries them out on workers, and the benchmark on recorded curves.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.search.budget import Budget
from harness.search.pausing import by_promise
from harness.search.proposals import Proposer
from harness.search.pruning import Decision, decide
from harness.search.starts import Proposal, Starts
from harness.search.trials import Trial


@dataclass(frozen=True)
class Start:
    """Train a new trial, whose config comes from ``Scheduler.propose``."""


@dataclass(frozen=True)
class Resume:
    """Train a trial that the sweep has already, from where it stands."""

    trial: Trial


class Closing(NamedTuple):
    stand_in: Trial | None  # the leader, if time has cut it off; it can then win without being complete
    pruned: list[Trial]  # the paused trials that will never go on


class Scheduler:
    """Its methods take all of a sweep's trials, in their order."""

    def __init__(
        self, proposer: Proposer, budget: Budget, pruner: str, grace: int, known: Iterable[Proposal] = ()
    ) -> None:
        """A sampler that learns from scores is preceded by the ``known`` configs. Any other search stays as named."""
        self.starts = Starts(proposer.space, known if proposer.learns else ())
        self.proposer = proposer
        self.budget = budget
        self.pruner = pruner
        self.grace = grace

    def suggest(self, trials: Sequence[Trial]) -> Start | Resume | None:
        """What a free worker should do now. None means nothing, at least until another trial gets further."""
        budget = self.budget
        if not budget.has_work(trials):
            return None
        waiting = budget.waiting(trials)
        ready = [trial for trial in waiting if not trial.needs_stage]
        if budget.only_tries_go_on(trials):  # one of them may need the shared stage that another trial has begun
            ready = [trial for trial in ready if trial.requested or trial.makes_stage]
            return Resume(ready[0]) if ready else None
        if ready:
            return Resume(ready[0])
        paused = None if waiting else budget.to_resume(trials)
        if paused:
            return Resume(paused)
        # Those that still wait do so for a shared stage. Many more of them would gain nothing.
        running = sum(trial.state == "running" for trial in trials)
        if len(waiting) < max(1, running) and budget.trials_to_add(trials):
            return Start()
        return None

    def propose(self, trials: Sequence[Trial]) -> Proposal | None:
        """The config of a new trial, or None if the space has no new one left. This can take seconds."""
        if start := self.starts.next(trials):
            return start
        config = self.proposer.propose(trials)
        if config is None:
            self.budget.end_proposals(trials)
            return None
        return Proposal(config)

    def decide(self, trial: Trial, trials: Sequence[Trial]) -> Decision:
        """Judge one of the ``trials`` after a check that has not ended it."""
        if trial.requested:
            return "continue"
        if self.budget.only_tries_go_on(trials):
            return "pause"
        others = [other for other in trials if other is not trial]
        return decide(trial, others, self.pruner, self.grace, self.budget.allowance(trials))

    def by_promise(self, trials: Sequence[Trial]) -> list[Trial]:
        """The paused trials, with the one that is most likely to go on first."""
        return by_promise(trials, self.budget.allowance(trials))

    def close(self, trials: Sequence[Trial]) -> Closing:
        """What becomes of the unfinished trials, once none is running and no more will start."""
        scored = [trial for trial in trials if trial.score is not None and trial.state != "pruned"]
        leader = max(scored, key=lambda trial: (trial.score, trial.finished), default=None)
        cut_off = leader is not None and not leader.finished and self.budget.out_of_time(trials)
        stand_in = leader if cut_off else None
        if not self.budget.is_spent(trials):
            return Closing(stand_in, [])
        paused = [trial for trial in trials if trial.state == "paused"]
        return Closing(stand_in, [trial for trial in paused if trial is not stand_in and not trial.protected])
