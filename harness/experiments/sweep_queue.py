"""Joins the search to the execution: a queue whose runs the search proposes and prunes."""

import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Literal

from harness.datasets.dataset import SearchData
from harness.execution.queue import Destination, Entry, RunQueue
from harness.experiments.resolving import ResolvedSweep
from harness.search.decisions import decide
from harness.search.own_sampler import OwnSamplerProposer
from harness.search.proposals import Proposer
from harness.search.trials import Trial
from harness.workspace.records import Run, Settings

SEARCH_SEED = 0  # every trial has this seed, so that trials differ by their settings alone; finals count from 1
FAILURES_IN_A_ROW = 5
PROPOSING = ThreadPoolExecutor(1)  # a Gaussian process can take seconds, and Tune's loop must not wait for it

StopReason = Literal["trials", "space-exhausted", "time-budget", "failures", "storage", "interrupted"]


class SweepQueue(RunQueue):
    keep_weights = False

    def __init__(
        self, destination: Destination, resolved: ResolvedSweep, data: SearchData, inheritable: Iterable[Run] = ()
    ) -> None:
        """A sweep that has trained nothing yet takes over the ``inheritable`` trials, which its budget leaves out."""
        super().__init__(destination, share_stages=True)
        self.spec, self.options, self.data = self.sweep.record.spec, resolved.options, data
        self.space = resolved.space
        self.proposer = (
            Proposer(self.space, self.options.sampler, self.options.sampler_seed)
            if resolved.own_sampler is None
            else OwnSamplerProposer(self.space, resolved.own_sampler, self.options.sampler_seed)
        )
        self.deadline = None if resolved.time_budget is None else time.monotonic() + resolved.time_budget
        self.failures = 0
        self.own: list[Entry] = []  # the trials that are not inherited
        self._proposal: Future[Settings | None] | None = None
        self._finished: dict[str, Trial] = {}

        for run in self.sweep.trials():
            self._add(run, recorded=True)
        if not self.own:
            self._inherit(inheritable)
        if self.spec.reference_trial and self.sweep.trial(0) not in self.entries:
            self._add(self._new_run(self.spec.reference, 0))
        for config in resolved.tries:
            self._request(config)
        self.target = int(min(self.options.trials, len(self.own) + self.space.untried(run.config for run in self.runs)))
        self.waiting = self._unfinished()

    @property
    def runs(self) -> list[Run]:
        return sorted(super().runs, key=lambda run: run.trial or 0)

    @property
    def total(self) -> int:
        return len(self.entries) + max(0, self.target - len(self.own))

    def trial(self, run: Run) -> Trial:
        found = self._finished.get(run.key) or Trial.of(run, self.spec.is_reference(run))
        if run.finished:
            self._finished[run.key] = found
        return found

    def has_work(self) -> bool:
        return self.failures < FAILURES_IN_A_ROW and (bool(self.waiting) or len(self.own) < self.target)

    def out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def start_next(self) -> Entry | None:
        if not self.has_work():
            return None
        entry = super().start_next()
        # Runs that wait and cannot start are waiting for a shared stage. Many more of those would gain nothing.
        if entry is None and len(self.waiting) < max(1, len(self.running)) and len(self.own) < self.target:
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
        if len(self.own) < self.target or self._unfinished():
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
            self.target = len(self.own)
        else:
            self.waiting.append(self._add(self._new_run(config, self._next_number())))

    def _inherit(self, copies: Iterable[Run]) -> None:
        taken = {self.space.identity(run.config) for run in self.runs}
        for run in copies:
            if (identity := self.space.identity(run.config)) not in taken:
                taken.add(identity)
                is_reference = self.spec.reference_trial and run.config == self.spec.reference
                if not (is_reference and run.state == "pruned"):
                    run.trial = 0 if is_reference else self._next_number()
                    self.sweep.trial(run.trial).save(run)
                    self._add(run, recorded=True)

    def _request(self, config: Settings) -> None:
        """Add a trial of --try, unless this config has been trained to its end, or will be."""
        identity = self.space.identity(config)
        same = [run for run in self.runs if self.space.identity(run.config) == identity]
        if all(run.state == "pruned" for run in same):
            same = [self._add(self._new_run(config, self._next_number())).run]
        for run in same:
            run.requested = run.requested or not run.finished

    def _unfinished(self) -> list[Entry]:
        """The trials that this command must finish: those within the budget, and those of --try."""
        due = (entry for position, entry in enumerate(self.own) if position < self.target or entry.run.requested)
        return [entry for entry in due if not entry.run.finished]

    def _next_number(self) -> int:
        return max((run.trial or 0 for run in self.runs), default=0 if self.spec.reference_trial else -1) + 1

    def _new_run(self, config: Settings, number: int) -> Run:
        variants = self.space.variants(config)
        return Run(setup=self.spec.setup, config=config, variants=variants, seed=SEARCH_SEED, trial=number)

    def _add(self, run: Run, recorded: bool = False) -> Entry:
        entry = self.adopt(self.sweep.trial(run.trial or 0), run, lambda: self.data, recorded)
        if not run.inherited_from:
            self.own.append(entry)
        return entry
