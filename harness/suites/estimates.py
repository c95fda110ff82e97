"""How long a suite will take. A few batches of each cell are timed in this process, and nothing is recorded."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from harness.datasets.loading import open_dataset
from harness.execution.cluster import Cluster
from harness.search.proposals import Proposer
from harness.search.trials import Trial
from harness.suites.cell_times import Work, cell_work
from harness.suites.run_lengths import Lengths, known_epochs
from harness.suites.running import CellOutcome, parent_of
from harness.training.costs import RunCost, run_cost
from harness.training.devices import using_threads
from harness.training.runs import failure_cause
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings
from recommenders.registry import model_class

log = logging.getLogger(__name__)

Seconds = tuple[float, float]  # the low and the high end
ENDS = (-1, 1)

PART_SECONDS = 0.15  # for which each pass and each validation is timed
TIMING_SECONDS = 25  # for all cells together, unless TIMING_SHARE of a cell's own time is more
TIMING_SHARE = 0.01
MOST_CONFIGS = 6  # that are timed in a cell

# The harness's own seconds.
CELL_OVERHEAD = {"waiting": (0.5, 2.0), "done": (0.2, 0.8)}
START_UP = (4.0, 12.0)  # the imports, MLflow and the report
RAY_START_UP = (4.0, 15.0)


def estimate_suite(workspace: Workspace, outcomes: Sequence[CellOutcome], cluster: Cluster) -> Seconds | None:
    """The seconds on the clock, or None if a cell could not be timed. Each of the ``outcomes`` gets its own.

    A cell's are those of one worker.
    """
    resources, works = cluster.resources, {}
    waiting = [one for one in outcomes if one.left and one.left.has_runs]
    if resources.gpus and resources.local_device.type != "cuda":
        log.warning("The runs will train on GPUs, but are timed on this machine's CPU, so the estimate is too high.")
    with using_threads(resources.threads):
        for place, outcome in enumerate(waiting):
            try:
                works[place] = _timed_work(workspace, outcome, outcomes, resources.local_device, len(waiting))
            except Exception as error:  # a user's model can raise anything
                log.warning("%s could not be timed: %s", outcome.cell, failure_cause(error))
                continue
            outcome.seconds = works[place][0].total, works[place][1].total
    done = [one for one in outcomes if one.left and not one.left.has_runs]
    for outcome in done:
        outcome.seconds = (0, 0)
    if len(works) < len(waiting):
        return None

    def on_the_clock(end: int) -> float:
        total = sum(work[end].total for work in works.values())
        training = max([total / resources.slots, *(work[end].longest_chain for work in works.values())])
        cells = len(waiting) * CELL_OVERHEAD["waiting"][end] + len(done) * CELL_OVERHEAD["done"][end]
        starts_ray = waiting and not (cluster.inline or cluster.machine.address)
        return START_UP[end] + (RAY_START_UP[end] if starts_ray else 0) + cells + training

    return on_the_clock(0), on_the_clock(1)


def _timed_work(
    workspace: Workspace, outcome: CellOutcome, outcomes: Sequence[CellOutcome], device: torch.device, cells: int
) -> list[Work]:
    """At both ends. It times more configs for as long as that stays cheap, and raises only if none will train."""
    assert outcome.setup is not None
    assert outcome.left is not None
    model, left = str(outcome.cell.request.model), outcome.left
    setup = outcome.setup.model_copy(update={"model": model})
    data = open_dataset(outcome.cell.request.data, workspace.prepared, model, model_class(model).scenarios).dataset
    earlier = list(_earlier_runs(workspace, outcome, outcomes))
    winning = [run for run in earlier if run.seed] or left.finalists
    lengths = [Lengths(setup.rules, end, known_epochs(earlier, setup.rules)) for end in ENDS]
    final_lengths = [replace(one, known={**one.known, **known_epochs(winning, setup.rules)}) for one in lengths]
    spec = outcome.resolved.record.spec if outcome.resolved and not left.is_tuned else None

    costs, errors, works = list[RunCost](), list[Exception](), list[Work]()
    started = time.perf_counter()
    for config, variants in _likely_configs(outcome, outcomes):
        began = time.perf_counter()
        try:
            run = Run(setup=setup, config=config, variants=variants, seed=0)
            costs.append(run_cost(run, data.visible, device, PART_SECONDS))
        except Exception as error:  # as its trial would fail, and the sweep go on
            errors.append(error)
            continue
        works = [
            cell_work(costs, left, spec, *pair, setup.data.refit) for pair in zip(lengths, final_lengths, strict=True)
        ]
        after_another = 2 * time.perf_counter() - began - started
        if after_another > max(TIMING_SECONDS / cells, TIMING_SHARE * works[0].total):
            break
    if not works:
        raise errors[0]
    return works


def _earlier_runs(workspace: Workspace, outcome: CellOutcome, outcomes: Sequence[CellOutcome]) -> Iterator[Run]:
    """Those of the cell's row on its split, stale ones included. Failing that, those of its model there."""
    assert outcome.setup is not None
    place = (outcome.cell.request.model, outcome.setup.split)
    sweeps = [one for one in workspace.sweeps() if (one.record.setup.model, one.record.setup.split) == place]
    own = [one for one in sweeps if (one.record.name or one.record.setup.model) == outcome.cell.name]
    for sweep in own or sweeps:
        yield from sweep.trials()
        yield from map(Run.read, sweep.path.glob("finals/*/run.json"))


def _likely_configs(outcome: CellOutcome, outcomes: Sequence[CellOutcome]) -> Iterator[tuple[Settings, list[Settings]]]:
    """Each with its ways to score. They are the finalists or, until those are known, a search's first trials."""
    assert outcome.left is not None
    resolved = outcome.resolved
    if outcome.left.finalists:
        yield from ((trial.scored_config, []) for trial in outcome.left.finalists)
    elif resolved is None:  # it takes over its parent's winner
        config_class = model_class(str(outcome.cell.request.model)).config_class
        for config, _ in _likely_configs(parent_of(outcome, outcomes), outcomes):
            inherited = {name: value for name, value in config.items() if name in config_class.model_fields}
            changed = config_class.from_layers(inherited, getattr(outcome.cell.request, "settings", {}))
            yield changed.model_dump(mode="json"), []
    else:
        spec, options = resolved.record.spec, resolved.options
        configs = [spec.reference, *resolved.tries] if spec.reference_trial else list(resolved.tries)
        proposer = Proposer(resolved.space, options.sampler, options.sampler_seed, spec.setup.rules)
        while len(configs) < min(resolved.trials or MOST_CONFIGS, MOST_CONFIGS):
            proposed = proposer.propose([Trial(config, "running") for config in configs])
            if proposed is None:
                break
            configs.append(proposed)
        yield from ((config, resolved.space.variants(config)) for config in configs[:MOST_CONFIGS])
