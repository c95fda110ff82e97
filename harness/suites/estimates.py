"""How long a suite will take. A few batches of each cell are timed in this process, and nothing is recorded.

The batches give the seconds of an epoch. The number of epochs is the larger doubt, so any time that is left goes into
training one config of each small cell to its end.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch

from harness.datasets.loading import open_dataset
from harness.execution.cluster import Cluster
from harness.experiments.knowledge import known_configs
from harness.experiments.resolving import ResolvedSweep
from harness.search.budget import Budget
from harness.search.proposals import Proposer
from harness.search.scheduler import Scheduler
from harness.search.trials import Trial
from harness.suites.cell_times import Work, cell_work
from harness.suites.run_lengths import Lengths, known_epochs
from harness.suites.running import CellOutcome, parent_of
from harness.training.costs import RunCost, curve_within, run_cost
from harness.training.devices import using_threads
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings
from recommenders.registry import model_class

log = logging.getLogger(__name__)

Seconds = tuple[float, float]  # the low and the high end
ENDS = (-1, 1)

PART_SECONDS = 0.15  # for which each pass and each validation is timed
MOST_CONFIGS = 6  # that are timed in a cell
# The estimate's own time, for all cells together: for the batches, and with the training that follows them.
TIMING_SECONDS, ALL_SECONDS = 20, 35
OWN_SHARE = 0.008  # each of the two can instead have this share of the low end, if that is more

# The harness's own seconds.
CELL_OVERHEAD = {"waiting": (0.5, 2.0), "done": (0.2, 0.8)}
START_UP = (3.0, 10.0)  # the imports, MLflow and the report
RAY_START_UP = (2.0, 7.0)


class _Cell:
    """A cell that has runs to do, with the costs of some of its configs."""

    def __init__(
        self, workspace: Workspace, outcome: CellOutcome, outcomes: Sequence[CellOutcome], device: torch.device
    ) -> None:
        assert outcome.setup is not None
        assert outcome.left is not None
        model, request = str(outcome.cell.request.model), outcome.cell.request
        self.outcome, self.left, self.device = outcome, outcome.left, device
        self.setup = outcome.setup.model_copy(update={"model": model})
        self.spec = outcome.resolved.record.spec if outcome.resolved else None
        self.configs = list(_likely_configs(workspace, outcome, outcomes))
        self.data = partial(open_dataset, request.data, workspace.prepared, model, model_class(model).scenarios)
        self.timed: list[tuple[Run, RunCost]] = []

        rules, earlier = self.setup.rules, list(_earlier_runs(workspace, outcome))
        self.lengths = [Lengths(rules, end, known_epochs(earlier, rules)) for end in ENDS]
        self.seed_epochs = known_epochs([run for run in earlier if run.seed] or self.left.finalists, rules)

    @property
    def work(self) -> list[Work]:
        """At both ends."""
        costs, refit = [cost for _, cost in self.timed], self.setup.data.refit
        return [
            cell_work(costs, self.left, self.spec, one, replace(one, known={**one.known, **self.seed_epochs}), refit)
            for one in self.lengths
        ]

    @property
    def run_seconds(self) -> float:
        """Of a whole run of its first config, at the low end."""
        low = self.lengths[0]
        return sum(low.seconds(stage, low.epochs(stage), spaced_checks=True) for stage in self.timed[0][1].stages)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the length of one of its stages is a guess."""
        low, high = self.lengths
        stages = self.timed[0][1].stages
        return any(low.epochs(stage) < high.epochs(stage) and stage.name not in low.known for stage in stages)

    def time_batches(self, allowed: float) -> None:
        """Of one config, and of more while that stays within ``allowed`` seconds. Raises if none of them trains."""
        data, started, errors = self.data().dataset.visible, time.perf_counter(), []
        # This limit ends only an outside program, which has no batches to time.
        rules = self.setup.rules.model_copy(update={"time_limit": ALL_SECONDS})
        for config, variants in self.configs:
            run = Run(
                setup=self.setup.model_copy(update={"rules": rules}), config=config, variants=variants, seed=0, trial=0
            )
            began = time.perf_counter()
            try:
                self.timed.append((run, run_cost(run, data, self.device, PART_SECONDS)))
            except Exception as error:  # as its trial would fail, and the sweep go on
                errors.append(error)
            after_another = 2 * time.perf_counter() - began - started
            if after_another > max(allowed, OWN_SHARE * self.work[0].total if self.timed else 0):
                break
        if not self.timed:
            raise errors[0]
        self.lengths = [replace(one, first=self.timed[0][1]) for one in self.lengths]

    def train(self, allowed: float) -> None:
        """Learn how long its runs last, from its first config."""
        run, cost = self.timed[0]
        run = run.model_copy(update={"setup": self.setup, "spaced_checks": True})
        with suppress(Exception):  # a config that diverges says nothing of the others
            curve = curve_within(run, self.data().dataset.visible, self.device, allowed)
            self.lengths = [one.corrected(cost, curve) for one in self.lengths]


def estimate_suite(workspace: Workspace, outcomes: Sequence[CellOutcome], cluster: Cluster) -> Seconds | None:
    """The seconds on the clock, or None if a cell could not be timed. Each of the ``outcomes`` gets its own."""
    resources, started = cluster.resources, time.perf_counter()
    waiting = [one for one in outcomes if one.left and one.left.has_runs]
    done = [one for one in outcomes if one.left and not one.left.has_runs]
    if resources.gpus and resources.local_device.type != "cuda":
        log.warning("The runs will train on GPUs, but are timed on this machine's CPU, so the estimate is too high.")

    cells = []
    with using_threads(resources.threads):
        for outcome in waiting:
            try:
                cell = _Cell(workspace, outcome, outcomes, resources.local_device)
                cell.time_batches(TIMING_SECONDS / len(waiting))
                cells.append(cell)
            except Exception as error:  # a user's model can raise anything
                log.warning("%s could not be timed: %s: %s", outcome.cell, type(error).__name__, error)
        share = OWN_SHARE * sum(cell.work[0].total for cell in cells) / resources.slots
        deadline = max(started + ALL_SECONDS, time.perf_counter() + share)
        for cell in sorted(cells, key=lambda cell: cell.run_seconds):
            allowed = deadline - time.perf_counter()
            if cell.is_in_doubt and cell.run_seconds < allowed:
                cell.train(allowed)

    for cell in cells:
        cell.outcome.seconds = cell.work[0].total, cell.work[1].total
    for outcome in done:
        outcome.seconds = (0, 0)
    if len(cells) < len(waiting):
        return None
    low, high = (_on_the_clock([cell.work[end] for cell in cells], len(done), cluster, end) for end in (0, 1))
    return low, high


def _on_the_clock(works: Sequence[Work], done: int, cluster: Cluster, end: int) -> float:
    """``end`` is 0 for the low one and 1 for the high one. ``done`` counts the cells that have nothing to train."""
    shared_out = sum(work.total for work in works) / cluster.resources.slots
    training = max([shared_out, *(work.longest_chain for work in works)])
    cells = len(works) * CELL_OVERHEAD["waiting"][end] + done * CELL_OVERHEAD["done"][end]
    starts_ray = works and not (cluster.inline or cluster.machine.address)
    return START_UP[end] + (RAY_START_UP[end] if starts_ray else 0) + cells + training


def _earlier_runs(workspace: Workspace, outcome: CellOutcome) -> Iterator[Run]:
    """Those of the cell's row on its split, stale ones included. Failing that, those of its model there."""
    assert outcome.setup is not None
    place = (outcome.cell.request.model, outcome.setup.split)
    sweeps = [one for one in workspace.sweeps() if (one.record.setup.model, one.record.setup.split) == place]
    own = [one for one in sweeps if (one.record.name or one.record.setup.model) == outcome.cell.name]
    for sweep in own or sweeps:
        yield from sweep.trials()
        yield from map(Run.read, sweep.path.glob("finals/*/run.json"))


def _likely_configs(
    workspace: Workspace, outcome: CellOutcome, outcomes: Sequence[CellOutcome]
) -> Iterator[tuple[Settings, list[Settings]]]:
    """Each with its ways to score. They are the finalists or, until those are known, a search's first trials."""
    assert outcome.left is not None
    resolved = outcome.resolved
    if outcome.left.finalists:
        yield from ((trial.scored_config, []) for trial in outcome.left.finalists)
    elif resolved is None:  # it takes over its parent's winner
        config_class = model_class(str(outcome.cell.request.model)).config_class
        for config, _ in _likely_configs(workspace, parent_of(outcome, outcomes), outcomes):
            inherited = {name: value for name, value in config.items() if name in config_class.model_fields}
            changed = config_class.from_layers(inherited, getattr(outcome.cell.request, "settings", {}))
            yield changed.model_dump(mode="json"), []
    else:
        yield from ((config, resolved.space.variants(config)) for config in _first_configs(workspace, resolved))


def _first_configs(workspace: Workspace, resolved: ResolvedSweep) -> list[Settings]:
    """Those that the search would begin with, if none of them had a score yet."""
    spec, options = resolved.record.spec, resolved.options
    given = [spec.reference, *resolved.tries] if spec.reference_trial else resolved.tries
    trials = [Trial(config, "running", requested=True) for config in given]
    proposer = Proposer(resolved.space, options.sampler, options.sampler_seed, spec.setup.rules)
    budget = Budget(options, resolved.space, spec.setup.rules, trials)
    scheduler = Scheduler(proposer, budget, spec.pruner, spec.grace, known_configs(workspace, resolved.record))
    while len(trials) < min(resolved.trials or MOST_CONFIGS, MOST_CONFIGS):
        proposal = scheduler.propose(trials)
        if proposal is None:
            break
        trials.append(Trial(proposal.config, "running", start=proposal.start is not None))
    return [trial.config for trial in trials[:MOST_CONFIGS]]
