"""Takes each cell of a suite through its sweep and its final. One that fails does not stop the others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.execution.agenda import Work
from harness.execution.ray.cluster import Cluster
from harness.execution.recording import Observer
from harness.experiments.finals import Finals
from harness.experiments.resolving import open_sweep, resolve_sweep
from harness.experiments.sweep import Search
from harness.search.search_space import SearchSpace
from harness.suites.files import Suite, SuiteCell
from harness.training.runs import failure_cause
from harness.workspace.files import is_storage_fault
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import SweepSpec
from recommenders.errors import InputError, UnavailableError

log = logging.getLogger(__name__)


@dataclass
class CellOutcome:
    cell: SuiteCell
    state: Literal["waiting", "skipped", "failed", "done"] = "waiting"
    reason: str | None = None
    trials: int | None = None
    spec: SweepSpec | None = None
    sweep: SweepFolder | None = None


def check_suite(workspace: Workspace, suite: Suite, trains_here: bool) -> list[CellOutcome]:
    """Prepares every dataset, and skips the cells that cannot run."""
    outcomes: list[CellOutcome] = []
    unusable: dict[object, str] = {}
    for cell in suite.cells:
        outcome, data = CellOutcome(cell), cell.request.data
        try:
            if data in unusable:  # so that a download is not tried again for each model
                raise InputError(unusable[data])
            outcome.spec = resolve_sweep(workspace, cell.request, trains_here).spec
            points = SearchSpace(outcome.spec)
            if suite.sampler == "grid":
                points.require_grid()
            outcome.trials = points.budget(suite.trials)
        except InputError as error:
            outcome.state, outcome.reason = "skipped", str(error)
            if isinstance(error, UnavailableError):
                unusable[data] = str(error)
        if outcome.spec is None or all(outcome.spec != other.spec for other in outcomes):
            outcomes.append(outcome)
    return outcomes


def run_suite(
    workspace: Workspace,
    suite: Suite,
    outcomes: Sequence[CellOutcome],
    cluster: Cluster,
    observe: Observer,
    upload_data: bool,
) -> None:
    waiting = [outcome for outcome in outcomes if outcome.state == "waiting"]
    cluster.run(
        _guarded(outcome, _work(workspace, suite, outcome, cluster, observe, upload_data)) for outcome in waiting
    )


def _work(
    workspace: Workspace, suite: Suite, outcome: CellOutcome, cluster: Cluster, observe: Observer, upload_data: bool
) -> Work:
    definition = resolve_sweep(
        workspace, outcome.cell.request, trains_here=False
    )  # its memory was checked at the start
    sweep, storage = open_sweep(workspace, definition), cluster.request.storage
    outcome.sweep = sweep
    search = Search(workspace, sweep, definition.data, observe, suite.trials, sampler=suite.sampler)
    yield from search.work(storage)
    assert search.result is not None
    cause = next((trial.cause for trial in reversed(search.result.trials) if trial.cause), None)
    if search.result.best is None:
        outcome.reason = f"no trial is complete ({cause})"
        return
    finals = Finals(workspace, sweep, observe, suite.top, suite.seeds, upload_data=upload_data)
    yield from finals.work(storage, cluster.resources)
    stopped = search.result.stop_reason == "failures"
    outcome.reason = finals.failure or (
        f"its sweep stopped short after failures in a row ({cause})" if stopped else None
    )


def _guarded(outcome: CellOutcome, work: Work) -> Work:
    try:
        yield from work
    except Exception as error:
        if isinstance(error, OSError) and is_storage_fault(error):
            raise
        outcome.reason = str(error) if isinstance(error, InputError) else failure_cause(error)
    outcome.state = "failed" if outcome.reason else "done"
    if outcome.reason:
        log.warning("%s failed: %s", outcome.cell, outcome.reason)
