"""Takes each cell of a suite through its sweep and its final. One that fails does not stop the others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import torch

from harness.execution.cluster import Cluster
from harness.execution.queue import Observer, Workflow
from harness.experiments.finals import run_final, seeds_of
from harness.experiments.resolving import ResolvedSweep, resolve_sweep
from harness.experiments.setups import resolve_run
from harness.experiments.sweep import run_sweep
from harness.requests import FinalRequest, RuleRequest, given
from harness.suites.files import Suite, SuiteCell
from harness.suites.remaining import Remaining, remaining
from harness.sweep_requests import ShippedConfig, TakenWinner
from harness.training.slips import failure_cause
from harness.workspace.files import is_storage_fault
from harness.workspace.folders import SweepFolder
from harness.workspace.identity import differences
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import Sweep
from harness.workspace.suites import PlannedCell, SuiteRecord
from recommenders.errors import InputError, UnavailableError
from recommenders.registry import model_class

log = logging.getLogger(__name__)


@dataclass
class CellOutcome:
    cell: SuiteCell
    state: Literal["waiting", "skipped", "failed", "done"] = "waiting"
    reason: str | None = None
    setup: Setup | None = None  # None if it is skipped
    resolved: ResolvedSweep | None = None  # None also while it waits for its parent's winner
    sweep: SweepFolder | None = None
    stale: str | None = None  # why its earlier results no longer stand
    # ``survey_suite`` fills in these two, and an estimate the last.
    left: Remaining | None = None
    differs: list[str] = field(default_factory=list)  # what keeps it from going on with its row's latest sweep
    seconds: tuple[float, float] | None = None  # that it will take on one worker

    @property
    def progress(self) -> Literal["new", "stale", "begun", "done"]:
        """As it was before this command trained anything."""
        if self.left and self.left.done:
            return "done"
        if self.left and (self.left.is_tuned or self.left.seconds_spent):
            return "begun"
        return "stale" if self.stale else "new"


def suite_overrides(
    rules: RuleRequest, trials: int | None, compute_budget: str | None, **others: object
) -> dict[str, object]:
    """What a caller has given in place of the suite's own values, as ``read_suite`` takes it."""
    overrides = given(rules) | {name: value for name, value in {"trials": trials, **others}.items() if value}
    if compute_budget:  # it takes the place of the suite's trials, unless those are given too
        overrides |= {"compute_budget": compute_budget, "trials": trials}
    return overrides


def check_suite(workspace: Workspace, cells: Sequence[SuiteCell], device: torch.device | None) -> list[CellOutcome]:
    """Prepare every dataset, and mark the cells that cannot run as skipped. A sweep listed twice counts once."""
    outcomes: list[CellOutcome] = []
    unusable: dict[object, str] = {}
    for cell in cells:
        request, outcome = cell.request, CellOutcome(cell)
        if any(cell == other.cell for other in outcomes):
            continue
        try:
            if request.data in unusable:  # so that a download is not tried again for each model
                raise InputError(unusable[request.data])
            served = [one for one in outcomes if one.cell.control == cell]
            if cell.is_added and served and all(one.state == "skipped" for one in served):
                raise InputError(f"It is the control of {served[0].cell.name}, which cannot run.")
            if cell.parent:
                if parent_of(outcome, outcomes).state == "skipped":
                    raise InputError(f"It takes over the config of {cell.parent.name}, which cannot run.")
                outcome.setup = parent_of(outcome, outcomes).setup
                outcome.stale = parent_of(outcome, outcomes).stale
                _check_derived(workspace, cell, device)
            else:
                outcome.resolved = resolve_sweep(workspace, request, device)
                outcome.setup = outcome.resolved.record.setup
                outcome.stale = next(iter(outcome.resolved.replaces.values()), None)
                if _is_repeat(outcome, outcomes) and all(other.parent != cell for other in cells):
                    continue
        except InputError as error:
            outcome = CellOutcome(cell, "skipped", str(error))
            if isinstance(error, UnavailableError):
                unusable[request.data] = str(error)
        outcomes.append(outcome)
    return outcomes


def require_runnable(outcomes: Sequence[CellOutcome], strict: bool) -> None:
    """At least one cell must be able to run, or if ``strict`` all of them."""
    skipped = [one for one in outcomes if one.state == "skipped"]
    if len(skipped) == len(outcomes):
        raise InputError(f"No cell of the suite can run. {skipped[0].reason}")
    if strict and skipped:
        raise InputError(f"Some cells cannot run, and --strict skips none. {skipped[0].cell}: {skipped[0].reason}")


def survey_suite(
    workspace: Workspace, outcomes: Sequence[CellOutcome], finals: FinalRequest, device: torch.device | None
) -> None:
    """Fill in what each cell has left to train, going by the workspace's records."""
    for outcome in [one for one in outcomes if one.state != "skipped"]:
        resolved = outcome.resolved
        if resolved is None:
            resolved = _after_finished_parent(workspace, outcome, outcomes, device)
        elif not (outcome.stale or workspace.find_sweep(resolved.record.spec)):
            outcome.differs = _differences_from_latest(workspace, resolved.record)
        outcome.left = remaining(workspace, str(outcome.cell.request.model), resolved, finals)


def _after_finished_parent(
    workspace: Workspace, outcome: CellOutcome, outcomes: Sequence[CellOutcome], device: torch.device | None
) -> ResolvedSweep | None:
    """The sweep of a cell that takes over a winner, if that winner can no longer change."""
    left, request = parent_of(outcome, outcomes).left, outcome.cell.request
    assert isinstance(request, TakenWinner)
    if not (left and left.done):
        return None
    try:
        return resolve_sweep(workspace, replace(request, parent=left.done.path.name), device)
    except InputError:  # the cell fails when its turn comes, and says why
        return None


def _differences_from_latest(workspace: Workspace, record: Sweep) -> list[str]:
    def row(one: Sweep) -> object:
        return one.setup.model, one.setup.task, one.setup.data.name, one.name or None

    earlier = [sweep.record for sweep in workspace.sweeps() if row(sweep.record) == row(record)]
    latest = max(earlier, key=lambda one: one.at, default=None)
    return differences(record.spec, latest.spec, model_class(record.setup.model).config_class) if latest else []


def run_suite(
    workspace: Workspace,
    name: str,
    suite: Suite,
    outcomes: Sequence[CellOutcome],
    cluster: Cluster,
    observe: Observer,
    note: str | None = None,
) -> None:
    """Run the cells that ``check_suite`` has let through, and fill in their ``outcomes``.

    Those that take over another's winner go in a later round than that one. The sweeps that it starts get the ``note``.
    """

    def sweep_and_final(outcome: CellOutcome, resolved: ResolvedSweep) -> Workflow[str | None]:
        if workspace.find_sweep(resolved.record.spec) is None:
            resolved.record.note = note
        swept = yield from run_sweep(workspace, resolved, cluster, observe)
        outcome.sweep = swept.sweep
        cause = next((trial.cause for trial in reversed(swept.trials) if trial.cause), None)
        if swept.best is None:
            return f"no trial is complete ({cause})"
        if swept.stop_reason == "memory":  # a final now might test a winner that those trials then overturn
            return f"some trials lacked memory, and the same command tries them again ({cause})"
        final = yield from run_final(workspace, swept.sweep, suite.finals, cluster, observe)
        stopped = f"its sweep stopped short after failures in a row ({cause})"
        return final.failure or (stopped if swept.stop_reason == "failures" else None)

    while waiting := [one for one in outcomes if one.state == "waiting"]:
        for outcome in [one for one in waiting if not one.resolved and parent_of(one, outcomes).state != "waiting"]:
            try:
                _take_over_winner(workspace, outcome, outcomes, cluster.device)
            except InputError as error:
                _end(outcome, str(error))
        _record(name, suite, outcomes, cluster.resources.slots).write(workspace.suite_record)
        ready = [(one, one.resolved) for one in waiting if one.resolved and one.state == "waiting"]
        for outcome in cluster.run(_guarded(one, sweep_and_final(one, resolved)) for one, resolved in ready):
            _end(outcome, outcome.reason)


def parent_of(outcome: CellOutcome, outcomes: Sequence[CellOutcome]) -> CellOutcome:
    return next(one for one in outcomes if one.cell == outcome.cell.parent)


def _check_derived(workspace: Workspace, cell: SuiteCell, device: torch.device | None) -> None:
    """Try its settings on top of those that its parent fixes, since the winner is not known yet."""
    request, parent = cell.request, (cell.parent or cell).request
    assert isinstance(request, TakenWinner)
    known = model_class(str(request.model)).config_class.model_fields
    fixed = {} if isinstance(parent, ShippedConfig) else parent.settings
    inherited = {name: value for name, value in fixed.items() if name in known}
    run = resolve_run(workspace, str(request.model), request.data, request.rules.over(), inherited, request.settings)
    run.require_fit(device)


def _take_over_winner(
    workspace: Workspace, outcome: CellOutcome, outcomes: Sequence[CellOutcome], device: torch.device | None
) -> None:
    parent = parent_of(outcome, outcomes)
    if not (parent.sweep and parent.sweep.final_record.exists()):
        raise InputError(f"{parent.cell.name} has no winner to take over")
    request = outcome.cell.request
    assert isinstance(request, TakenWinner)
    outcome.resolved = resolve_sweep(workspace, replace(request, parent=parent.sweep.path.name), device)
    _is_repeat(outcome, outcomes)


def _is_repeat(outcome: CellOutcome, outcomes: Sequence[CellOutcome]) -> bool:
    """Whether another cell is the same sweep. One sweep cannot be two rows, so other names raise InputError."""
    assert outcome.resolved is not None
    spec = outcome.resolved.record.spec
    same = [one for one in outcomes if one is not outcome and one.resolved and one.resolved.record.spec == spec]
    if same and same[0].cell.name != outcome.cell.name:
        raise InputError(f"It is the same sweep as {same[0].cell.name}, since no setting differs.")
    return bool(same)


def _end(outcome: CellOutcome, reason: str | None) -> None:
    outcome.state, outcome.reason = "failed" if reason else "done", reason
    if reason:
        log.warning("%s failed: %s", outcome.cell, reason)


def _record(name: str, suite: Suite, outcomes: Sequence[CellOutcome], slots: int) -> SuiteRecord:
    cells = [
        PlannedCell(
            name=one.cell.name,
            dataset=one.setup.label if one.setup else one.cell.dataset,
            record=one.resolved.record if one.resolved else None,
            trials=one.resolved.trials if one.resolved else 1,
            seeds=len(seeds_of(str(one.cell.request.model), suite.finals.seeds)),
        )
        for one in outcomes
        if one.state == "waiting" or one.sweep
    ]
    return SuiteRecord(name=name, cells=cells, slots=slots, style=suite.style)


def _guarded(outcome: CellOutcome, workflow: Workflow[str | None]) -> Workflow[CellOutcome]:
    try:
        outcome.reason = yield from workflow
    except Exception as error:
        if isinstance(error, OSError) and is_storage_fault(error):
            raise
        outcome.reason = str(error) if isinstance(error, InputError) else failure_cause(error)
    return outcome
