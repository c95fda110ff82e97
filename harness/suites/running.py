"""Takes each cell of a suite through its sweep and its final. One that fails does not stop the others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.execution.queue import Observer, Workflow
from harness.execution.ray.cluster import Cluster
from harness.experiments.finals import run_final
from harness.experiments.resolving import ResolvedSweep, resolve_sweep
from harness.experiments.sweep import run_sweep
from harness.requests import FinalRequest
from harness.suites.files import SuiteCell
from harness.training.runs import failure_cause
from harness.workspace.files import is_storage_fault
from harness.workspace.layout import SweepFolder, Workspace
from recommenders.errors import InputError, UnavailableError

log = logging.getLogger(__name__)


@dataclass
class CellOutcome:
    cell: SuiteCell
    state: Literal["waiting", "skipped", "failed", "done"] = "waiting"
    reason: str | None = None
    resolved: ResolvedSweep | None = None
    sweep: SweepFolder | None = None


def check_suite(workspace: Workspace, cells: Sequence[SuiteCell], trains_here: bool) -> list[CellOutcome]:
    """Prepare every dataset, and mark the cells that cannot run as skipped. A sweep listed twice counts once."""
    outcomes: list[CellOutcome] = []
    unusable: dict[object, str] = {}
    for cell in cells:
        data = cell.request.data
        try:
            if data in unusable:  # so that a download is not tried again for each model
                raise InputError(unusable[data])
            resolved = resolve_sweep(workspace, cell.request, trains_here)
        except InputError as error:
            outcomes.append(CellOutcome(cell, "skipped", str(error)))
            if isinstance(error, UnavailableError):
                unusable[data] = str(error)
        else:
            if all(resolved.record.spec != other.resolved.record.spec for other in outcomes if other.resolved):
                outcomes.append(CellOutcome(cell, resolved=resolved))
    return outcomes


def run_suite(
    workspace: Workspace, outcomes: Sequence[CellOutcome], finals: FinalRequest, cluster: Cluster, observe: Observer
) -> None:
    """Run the cells that ``check_suite`` has let through, and fill in their ``outcomes``."""

    def sweep_and_final(outcome: CellOutcome, resolved: ResolvedSweep) -> Workflow[str | None]:
        swept = yield from run_sweep(workspace, resolved, cluster, observe)
        outcome.sweep = swept.sweep
        cause = next((trial.cause for trial in reversed(swept.trials) if trial.cause), None)
        if swept.best is None:
            return f"no trial is complete ({cause})"
        final = yield from run_final(workspace, swept.sweep, finals, cluster, observe)
        stopped = f"its sweep stopped short after failures in a row ({cause})"
        return final.failure or (stopped if swept.stop_reason == "failures" else None)

    workflows = (_guarded(one, sweep_and_final(one, one.resolved)) for one in outcomes if one.resolved)
    for outcome in cluster.run(workflows):
        outcome.state = "failed" if outcome.reason else "done"
        if outcome.reason:
            log.warning("%s failed: %s", outcome.cell, outcome.reason)


def _guarded(outcome: CellOutcome, workflow: Workflow[str | None]) -> Workflow[CellOutcome]:
    try:
        outcome.reason = yield from workflow
    except Exception as error:
        if isinstance(error, OSError) and is_storage_fault(error):
            raise
        outcome.reason = str(error) if isinstance(error, InputError) else failure_cause(error)
    return outcome
