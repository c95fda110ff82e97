"""Tests the seeds of a final's winner, several at once where that pays."""

import logging
from collections.abc import Iterable
from functools import partial

import torch

from harness.datasets.reopening import sweep_dataset
from harness.durations import duration
from harness.execution.cluster import Cluster
from harness.execution.queue import Entry, RunQueue
from harness.execution.side_work import results_of
from harness.experiments.test_set import evaluate_on_test
from harness.training.rescoring import LostStateError
from harness.training.slips import failure_cause
from harness.workspace.folders import RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run

log = logging.getLogger(__name__)

LONG_SECONDS = 8.0  # of all the passes together. Below this, starting more processes would cost what it saves.


def meet_test(workspace: Workspace, queue: RunQueue, entries: Iterable[Entry], cluster: Cluster) -> None:
    """Test the complete runs that are untested. One fails instead if its weights lack some of what it learnt."""
    untested = [entry for entry in entries if entry.run.state == "complete" and not entry.folder.has_test()]
    if not untested:
        return
    # Each has two passes: one on validation, which shows that its weights are whole, and one on test.
    seconds = 2 * len(untested) * max(run.inference_seconds or 0 for run in queue.runs)
    is_long, name = seconds >= LONG_SECONDS, queue.sweep.path.name
    processes = cluster.spare_processes(untested) if is_long else 1
    if is_long:
        log.info("Testing %s, %d at a time, in about %s.", name, processes, duration(seconds / processes))
    with cluster.spare_device() as device:
        tasks = {
            f"Seed {one.run.seed}": partial(_tested, workspace, queue.sweep, one.folder, device) for one in untested
        }
        for done, (entry, run) in enumerate(zip(untested, results_of(tasks, processes), strict=True), start=1):
            entry.run = run
            if run.state == "failed":
                queue.save(entry)
            elif is_long:
                log.info("Tested seed %d of %s (%d of %d done).", run.seed, name, done, len(untested))


def _tested(workspace: Workspace, sweep: SweepFolder, folder: RunFolder, device: torch.device) -> Run:
    run = folder.load()
    assert run is not None
    try:
        evaluate_on_test(workspace, folder, run, sweep_dataset(workspace, sweep), device)
    except LostStateError as error:
        run.state, run.cause = "failed", failure_cause(error)
    return run
