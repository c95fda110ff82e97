"""Carries out a scheduler's decisions on a sweep's records."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from harness.datasets.dataset import SearchData
from harness.execution.queue import Destination, Entry, RunQueue
from harness.experiments.resolving import ResolvedSweep
from harness.search.budget import Budget, StopReason
from harness.search.own_sampler import OwnSamplerProposer
from harness.search.proposals import Proposer
from harness.search.pruning import Decision
from harness.search.scheduler import Resume, Scheduler, Start
from harness.search.starts import Proposal
from harness.search.trials import Trial
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings

SEARCH_SEED = 0  # every trial has this seed, so that trials differ by their settings alone; finals count from 1
PROPOSING = ThreadPoolExecutor(1)  # a Gaussian process can take seconds, and Tune's loop must not wait for it


class SweepQueue(RunQueue):
    keep_weights = False

    def __init__(
        self,
        destination: Destination,
        resolved: ResolvedSweep,
        data: SearchData,
        inheritable: Iterable[Run] = (),
        known: Iterable[Proposal] = (),
    ) -> None:
        """A sweep that has trained nothing yet takes over the ``inheritable`` trials, which its budget leaves out.

        It trains the ``known`` configs before those of its sampler.
        """
        super().__init__(destination, share_stages=True)
        self.spec = self.sweep.record.spec
        self.options = resolved.options
        self.space = resolved.space
        self.data = data
        self.paused_bytes = resolved.paused_bytes
        self._proposal: Future[Proposal | None] | None = None
        self._resting: dict[Entry, Trial] = {}  # the judged ones, which need not be read from their runs each time

        for run in self.sweep.trials():
            if run.awaits_memory:
                run.state = "interrupted"
            self._add(run, recorded=True)
        if all(run.inherited_from for run in self.runs):
            self._inherit(inheritable)
        if self.spec.reference_trial and self.sweep.trial(0) not in self.entries:
            self._add(self._new_run(self.spec.reference, 0))
        for config in resolved.tries:
            self._request(config)
        self.budget = Budget(self.options, self.space, self.spec.setup.rules, self.trials, resolved.time_budget)
        self.scheduler = Scheduler(_proposer(resolved), self.budget, self.spec.pruner, self.spec.grace, known)

    @property
    def runs(self) -> list[Run]:
        return sorted(super().runs, key=lambda run: run.trial or 0)

    @property
    def trials(self) -> list[Trial]:
        return list(self._by_trial())

    @property
    def total(self) -> int | None:
        if self.options.trials is None:
            return None
        return len(self.entries) + int(self.budget.trials_to_add(self.trials))

    def has_work(self) -> bool:
        return self.budget.has_work(self.trials)

    def seconds_left(self, slots: int = 1) -> float:
        return self.budget.seconds_left(self.trials, slots)

    def out_of_time(self) -> bool:
        return self.budget.limits_time and self.budget.out_of_time(self.trials)

    def stop_reason(self) -> StopReason:
        return self.budget.stop_reason(self.trials)

    def start_next(self) -> Entry | None:
        entries = self._by_trial()
        match self.scheduler.suggest(list(entries)):
            case Resume(trial):
                return self.start(entries[trial])
            case Start() if proposal := self._proposed(list(entries)):
                run = self._new_run(proposal.config, self._next_number())
                run.start = proposal.start
                return self.start(self._add(run))
        return None

    def decide(self, entry: Entry) -> Decision:
        if self.spec.pruner == "pause" and entry.run.epochs < entry.furthest:  # it is redoing lost epochs
            return "continue"
        trials = {other: trial for trial, other in self._by_trial().items()}
        return self.scheduler.decide(trials[entry], list(trials.values()))

    def record(self, entry: Entry) -> None:
        super().record(entry)
        self._resting.pop(entry, None)
        if entry.run.judged:
            self.budget.count_outcome(entry.run.state)
        if entry.run.state == "paused":
            self._keep_within_disk()

    def close(self) -> None:
        entries = self._by_trial()
        closing = self.scheduler.close(list(entries))
        for trial, entry in entries.items():
            stands_in = trial is closing.stand_in
            if entry.run.stands_in != stands_in:
                entry.run.stands_in = stands_in
                self.save(entry)
        for trial in closing.pruned:
            entry = entries[trial]
            entry.run.state = "pruned"
            self.save(entry)
            self.tidy(entry)

    def _by_trial(self) -> dict[Trial, Entry]:
        """Each entry under what the search knows of it, in the order of the trials."""
        entries = sorted(self.entries.values(), key=lambda entry: entry.run.trial or 0)
        return {self._trial(entry): entry for entry in entries}

    def _trial(self, entry: Entry) -> Trial:
        run = entry.run
        known = self._resting.get(entry)
        if known is not None and known.state == run.state:
            return known
        trial = Trial.of(run, self.spec.is_reference(run))
        if trial.judged:
            self._resting[entry] = trial
            return trial
        return replace(trial, makes_stage=entry.making is not None, needs_stage=self.needs_stage(entry))

    def _proposed(self, trials: list[Trial]) -> Proposal | None:
        """The next trial's config, if it is ready soon. Otherwise a later call gets it."""
        if self._proposal is None:
            self._proposal = PROPOSING.submit(self.scheduler.propose, trials)
            wait([self._proposal], timeout=0.05)
        if not self._proposal.done():
            return None
        proposal, self._proposal = self._proposal, None
        return proposal.result()

    def _keep_within_disk(self) -> None:
        """Delete the checkpoints of the least promising trials. One that goes on after all must start again."""
        entries = self._by_trial()
        held = sum(entry.paused_bytes for trial, entry in entries.items() if trial.state == "paused")
        if held <= self.paused_bytes:
            return
        room = self.paused_bytes
        for trial in self.scheduler.by_promise(list(entries)):
            entry = entries[trial]
            if entry.paused_bytes <= room:
                room -= entry.paused_bytes
            else:
                entry.paused_bytes = 0
                self.in_background(self._evict, entry)

    def _evict(self, entry: Entry) -> None:
        if entry.run.state == "paused":  # it may have gone on since this was asked for
            self.delete_checkpoint(entry)

    def _inherit(self, copies: Iterable[Run]) -> None:
        taken = {self.space.identity(run.config) for run in self.runs}
        for run in copies:
            identity = self.space.identity(run.config)
            if identity in taken:
                continue
            taken.add(identity)
            is_reference = self.spec.reference_trial and run.config == self.spec.reference
            if is_reference and run.state == "pruned":
                continue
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
        return entry


def _proposer(resolved: ResolvedSweep) -> Proposer:
    options = resolved.options
    if resolved.own_sampler is not None:
        return OwnSamplerProposer(resolved.space, resolved.own_sampler, options.sampler_seed)
    return Proposer(resolved.space, options.sampler, options.sampler_seed, resolved.record.setup.rules)
