"""Joins the search to the execution: a queue whose runs the search proposes and prunes."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Literal

from harness.datasets.dataset import SearchData
from harness.execution.queue import Destination, Entry, RunQueue
from harness.experiments.resolving import ResolvedSweep
from harness.search.decisions import decide
from harness.search.proposals import Proposer
from harness.search.trials import Trial
from harness.workspace.records import Run, Settings

SEARCH_SEED = 0  # every trial has this seed, so that trials differ by their settings alone; finals count from 1
FAILURES_IN_A_ROW = 5
PROPOSING = ThreadPoolExecutor(1)  # a Gaussian process can take seconds, and Tune's loop must not wait for it

StopReason = Literal["trials", "space-exhausted", "time-budget", "failures", "storage", "interrupted"]


class SweepQueue(RunQueue):
    keep_weights = False

    def __init__(self, destination: Destination, resolved: ResolvedSweep, data: SearchData) -> None:
        super().__init__(destination, share_stages=True)
        self.spec, self.options, self.data = self.sweep.record.spec, resolved.options, data
        self.proposer = Proposer(resolved.space, self.options.sampler, self.options.sampler_seed)
        self.deadline = None if resolved.time_budget is None else time.monotonic() + resolved.time_budget
        self.target = resolved.trials
        self.failures = 0
        self._proposal: Future[Settings | None] | None = None
        self._finished: dict[str, Trial] = {}
        for run in self.sweep.trials():
            entry = self.adopt(self.sweep.trial(run.trial or 0), run, lambda: data, recorded=True)
            if not run.finished and len(self.entries) <= self.target:
                self.waiting.append(entry)

    @property
    def total(self) -> int:
        return max(self.target, len(self.entries))

    def trial(self, run: Run) -> Trial:
        found = self._finished.get(run.key) or Trial.of(run, self.spec.reference_trial and run.trial == 0)
        if run.finished:
            self._finished[run.key] = found
        return found

    def has_work(self) -> bool:
        return self.failures < FAILURES_IN_A_ROW and (bool(self.waiting) or len(self.entries) < self.target)

    def out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def start_next(self) -> Entry | None:
        if not self.has_work():
            return None
        entry = super().start_next()
        # Runs that wait and cannot start are waiting for a shared stage. Many more of those would gain nothing.
        if entry is None and len(self.waiting) < max(1, len(self.running)) and len(self.entries) < self.target:
            self._add_proposal()
            entry = super().start_next()
        return entry

    def decide(self, entry: Entry) -> None:
        others = [self.trial(run) for run in self.runs if run is not entry.run]
        if decide(self.trial(entry.run), others, self.spec.pruner, self.spec.grace) == "prune":
            entry.run.state = "pruned"

    def record(self, entry: Entry) -> None:
        super().record(entry)
        if entry.run.finished and self.failures < FAILURES_IN_A_ROW:
            self.failures = self.failures + 1 if entry.run.state == "failed" else 0

    def stop_reason(self) -> StopReason:
        if self.failures >= FAILURES_IN_A_ROW:
            return "failures"
        if sum(run.finished for run in self.runs[: self.target]) < self.target:
            return "time-budget"
        return "trials" if self.target == self.options.trials else "space-exhausted"

    def _add_proposal(self) -> None:
        """Add the sampler's next trial if it is ready soon. Otherwise a later call does."""
        if self._proposal is None:
            self._proposal = PROPOSING.submit(self.proposer.propose, [self.trial(run) for run in self.runs])
            wait([self._proposal], timeout=0.05)
        if not self._proposal.done():
            return
        config, self._proposal = self._proposal.result(), None
        if config is None:
            self.target = len(self.entries)
            return
        number = max((run.trial or 0 for run in self.runs), default=-1) + 1
        variants = self.proposer.space.variants(config)
        run = Run(setup=self.spec.setup, config=config, variants=variants, seed=SEARCH_SEED, trial=number)
        self.waiting.append(self.adopt(self.sweep.trial(number), run, lambda: self.data, recorded=False))
