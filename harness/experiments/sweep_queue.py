"""Joins the search to the execution: a queue whose runs the search proposes, pauses and prunes."""

import math
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Literal

from harness.datasets.dataset import SearchData
from harness.durations import seconds
from harness.execution.queue import Destination, Entry, RunQueue
from harness.experiments.resolving import ResolvedSweep
from harness.search.decisions import decide
from harness.search.own_sampler import OwnSamplerProposer
from harness.search.pausing import Allowance, by_promise, next_to_resume
from harness.search.proposals import Proposer
from harness.search.trials import Trial
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings

SEARCH_SEED = 0  # every trial has this seed, so that trials differ by their settings alone; finals count from 1
FAILURES_IN_A_ROW = 5
PROPOSING = ThreadPoolExecutor(1)  # a Gaussian process can take seconds, and Tune's loop must not wait for it

StopReason = Literal[
    "trials", "space-exhausted", "time-budget", "compute-budget", "failures", "memory", "storage", "interrupted"
]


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
            Proposer(self.space, self.options.sampler, self.options.sampler_seed, self.spec.setup.rules)
            if resolved.own_sampler is None
            else OwnSamplerProposer(self.space, resolved.own_sampler, self.options.sampler_seed)
        )
        self.pauses, self.paused_bytes = self.spec.pruner == "pause", resolved.paused_bytes
        self.deadline = time.monotonic() + (resolved.time_budget or math.inf)
        self.compute_budget = seconds(self.options.compute_budget) or math.inf
        self.failures = 0
        self.own: list[Entry] = []  # the trials that are not inherited
        self._proposal: Future[Settings | None] | None = None
        self._resting: dict[str, tuple[Trial, float]] = {}  # each judged run as the search sees it, and its seconds

        for run in self.sweep.trials():
            if run.awaits_memory:
                run.state = "interrupted"
            self._add(run, recorded=True)
        if not self.own:
            self._inherit(inheritable)
        if self.spec.reference_trial and self.sweep.trial(0) not in self.entries:
            self._add(self._new_run(self.spec.reference, 0))
        for config in resolved.tries:
            self._request(config)
        possible = len(self.own) + self.space.untried(run.config for run in self.runs)
        self.target = min(self.options.trials or math.inf, possible)
        self.waiting = self._unfinished()

    @property
    def runs(self) -> list[Run]:
        return sorted(super().runs, key=lambda run: run.trial or 0)

    @property
    def total(self) -> int | None:
        return self.options.trials and len(self.entries) + int(max(0, self.target - len(self.own)))

    def trial(self, run: Run) -> Trial:
        return self._summary(run)[0]

    def has_work(self) -> bool:
        if self.failures >= FAILURES_IN_A_ROW:
            return False
        if self._compute_left() <= 0:
            return any(entry.run.requested for entry in self.waiting)
        return bool(self.waiting) or len(self.own) < self.target or self._to_resume() is not None

    def seconds_left(self, slots: int = 1) -> float:
        return min(self.deadline - time.monotonic(), self._compute_left() / slots)

    def out_of_time(self) -> bool:
        if self._only_tries_go_on():
            return time.monotonic() >= self.deadline
        return super().out_of_time()

    def start_next(self) -> Entry | None:
        if not self.has_work():
            return None
        if self._only_tries_go_on():  # one of them may need the shared stage that another trial has begun
            self.waiting = [entry for entry in self.waiting if entry.run.requested or entry.making]
            return super().start_next()
        if not self.waiting and (paused := self._to_resume()):
            self.waiting.append(paused)
        entry = super().start_next()
        # Runs that wait and cannot start are waiting for a shared stage. Many more of those would gain nothing.
        if entry is None and len(self.waiting) < max(1, len(self.running)) and len(self.own) < self.target:
            self._add_proposal()
            entry = super().start_next()
        return entry

    def decide(self, entry: Entry) -> None:
        run = entry.run
        if run.requested or (self.pauses and run.epochs < entry.furthest):  # it is redoing lost epochs
            return
        if self._only_tries_go_on():
            entry.pausing = True
            return
        others = [self.trial(other) for other in self.runs if other is not run]
        decision = decide(self.trial(run), others, self.spec.pruner, self.spec.grace, self._allowance())
        entry.pausing = decision == "pause"
        if decision == "prune":
            run.state = "pruned"

    def record(self, entry: Entry) -> None:
        super().record(entry)
        if entry.run.judged and self.failures < FAILURES_IN_A_ROW:
            self.failures = self.failures + 1 if entry.run.state == "failed" else 0
        if entry.run.state == "paused":
            self._keep_within_disk()

    def close(self) -> None:
        """If time has cut the leader off, let it stand in. If the budget is spent, prune the other paused trials."""
        scored = [run for run in self.runs if run.score is not None and run.state != "pruned"]
        leader = max(scored, key=lambda run: (run.score, run.finished), default=None)
        for entry in self.own:
            stands_in = entry.run is leader and not entry.run.finished and self.out_of_time()
            if entry.run.stands_in != stands_in:
                entry.run.stands_in = stands_in
                self.save(entry)
        if self.stop_reason() in ("trials", "space-exhausted", "compute-budget"):
            for entry in self._paused():
                if not (entry.run.stands_in or self.trial(entry.run).protected):
                    entry.run.state = "pruned"
                    self.save(entry)
                    self.tidy(entry)

    def stop_reason(self) -> StopReason:
        if any(run.awaits_memory for run in self.runs):
            return "memory"
        if self.failures >= FAILURES_IN_A_ROW:
            return "failures"
        if len(self.own) < self.target or self._unfinished() or self._to_resume():
            return "compute-budget" if self._compute_left() <= 0 else "time-budget"
        return "trials" if self.target == self.options.trials else "space-exhausted"

    def _summary(self, run: Run) -> tuple[Trial, float]:
        found = self._resting.pop(run.key, None)
        if found is None or found[0].state != run.state:
            found = Trial.of(run, self.spec.is_reference(run)), run.seconds
        if run.judged:
            self._resting[run.key] = found
        return found

    def _compute_left(self) -> float:
        if self.compute_budget == math.inf:
            return math.inf
        return self.compute_budget - sum(self._summary(entry.run)[1] for entry in self.own)

    def _only_tries_go_on(self) -> bool:
        """The trials of --try outlast the compute budget, though not the time on the clock."""
        return self._compute_left() <= 0 and any(entry.run.requested and not entry.run.finished for entry in self.own)

    def _allowance(self) -> Allowance:
        more_to_start = len(self.own) < self.target or bool(self.waiting)
        return Allowance(self.spec.setup.rules, more_to_start, self.seconds_left(max(1, len(self.running))))

    def _paused(self) -> list[Entry]:
        return [entry for entry in self.own if entry.run.state == "paused"]

    def _to_resume(self) -> Entry | None:
        paused = {self.trial(entry.run): entry for entry in self._paused()}
        chosen = paused and next_to_resume(list(map(self.trial, self.runs)), self._allowance())
        return paused[chosen] if chosen else None

    def _keep_within_disk(self) -> None:
        """Delete the checkpoints of the least promising trials. One that goes on after all must start again."""
        paused = {self.trial(entry.run): entry for entry in self._paused()}
        if sum(entry.paused_bytes for entry in paused.values()) <= self.paused_bytes:
            return
        room = self.paused_bytes
        for trial in by_promise(list(map(self.trial, self.runs)), self._allowance()):
            entry = paused[trial]
            if entry.paused_bytes <= room:
                room -= entry.paused_bytes
            else:
                entry.paused_bytes = 0
                self.in_background(self._evict, entry)

    def _evict(self, entry: Entry) -> None:
        if entry.run.state == "paused":  # it may have gone on since this was asked for
            self.delete_checkpoint(entry)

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
        if all(run.state in ("pruned", "failed") for run in same):
            same = [self._add(self._new_run(config, self._next_number())).run]
        for run in same:
            run.requested = run.requested or not run.finished

    def _unfinished(self) -> list[Entry]:
        """The trials that this command must finish: those within the budget, and those of --try."""
        due = (entry for position, entry in enumerate(self.own) if position < self.target or entry.run.requested)
        return [one for one in due if not one.run.judged or (one.run.requested and not one.run.finished)]

    def _next_number(self) -> int:
        return max((run.trial or 0 for run in self.runs), default=0 if self.spec.reference_trial else -1) + 1

    def _new_run(self, config: Settings, number: int) -> Run:
        return Run(
            setup=self.spec.setup,
            config=config,
            variants=self.space.variants(config),
            spaced_checks=self.spec.spaces_checks,
            seed=SEARCH_SEED,
            trial=number,
        )

    def _add(self, run: Run, recorded: bool = False) -> Entry:
        entry = self.adopt(self.sweep.trial(run.trial or 0), run, lambda: self.data, recorded)
        if run.state == "paused":
            entry.paused_bytes, entry.furthest = self.checkpoint_bytes(entry), run.epochs
        if not run.inherited_from:
            self.own.append(entry)
        return entry
