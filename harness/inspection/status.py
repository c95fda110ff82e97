"""How far a workspace's sweeps and finals have got, and how long they still need. This reads the records alone."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.patience import check_interval, last_epoch
from harness.requests import SEEDS
from harness.search.budget import Budget
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT, remedy, standing
from harness.workspace.records.runs import Run, ranked
from harness.workspace.suites import PlannedCell, SuiteRecord

State = Literal["waiting", "tuning", "stopped", "tuned", "final running", "done", "failed", "stale"]


@dataclass(frozen=True)
class Progress:
    name: str  # the row's
    dataset: str  # with its scenario and protocol
    sweep: str | None  # None for a suite's cell that has not started
    state: State  # how far it has got
    trials: int  # its own that have ended or are paused
    trials_wanted: int | None  # None if only time limits them
    seeds: int  # those of its final that are complete
    best: float | None  # on validation
    seconds: float  # of training and validation so far
    seconds_left: float | None  # with its final; None if there is nothing to go by
    stale: str | None = None  # why its results are not, or may not be, those of today's code
    redo: str | None = None  # the command that brings it up to date


@dataclass(frozen=True)
class Status:
    suite: str | None
    rows: list[Progress]
    seconds_left: float | None  # on the clock


def workspace_status(workspace: Workspace) -> Status:
    """Of every sweep, and of the cells that the latest suite has yet to start."""
    suite = SuiteRecord.read(workspace.suite_record) if workspace.suite_record.exists() else None
    cells = list(suite.cells) if suite else []
    rows, found = workspace.rows(), []
    standings = {sweep: standing(workspace, sweep) for sweep in workspace.sweeps()}
    redone = {(rows[sweep], sweep.record.setup.split) for sweep, one in standings.items() if one.state != "stale"}
    for sweep, one in standings.items():
        cell = next((cell for cell in cells if cell.record and cell.record.spec == sweep.record.spec), None)
        cells = [other for other in cells if other is not cell]
        if one.state == "stale" and (rows[sweep], sweep.record.setup.split) in redone:
            continue
        progress = _progress(sweep, rows[sweep].name, cell)
        if one != CURRENT:
            progress = replace(progress, stale=one.reason, redo=remedy(sweep, one, rows[sweep].name))
        found.append(replace(progress, state="stale", seconds_left=0) if one.state == "stale" else progress)
    found += [Progress(cell.name, cell.dataset, None, "waiting", 0, cell.trials, 0, None, 0, None) for cell in cells]
    busy = [sweep for sweep in workspace.sweeps() if sweep.is_busy]
    running = sum(Run.read(path).state == "running" for sweep in busy for path in sweep.path.glob("*/*/run.json"))
    return Status(suite.name if suite else None, found, _time_left(found, running or (suite.slots if suite else 1)))


def seconds_left(runs: Sequence[Run], total: int, slots: int, precedents: Sequence[Run] = ()) -> float | None:
    """From the mean length of the finished runs or, until there is one, of the ``precedents``.

    A run that has outlasted that length is projected from its stopping rules.
    """
    lengths = [run.seconds for run in runs if run.state in ("complete", "pruned", "paused") and not run.inherited_from]
    lengths = lengths or [_projected_seconds(run) for run in precedents]
    lengths = lengths or [_projected_seconds(run) for run in runs if run.curve and not run.inherited_from]
    if not lengths:
        return None
    typical = statistics.fmean(lengths)
    unfinished = [run for run in runs if not run.judged]
    left = [(typical if run.seconds <= typical else _projected_seconds(run)) - run.seconds for run in unfinished]
    left += [typical] * (total - len(runs))
    return max([sum(left) / slots, *left])


def _projected_seconds(run: Run) -> float:
    """As if the present stage, whose epochs may cost far more than an earlier one's, improved no further."""
    rules, latest = run.setup.rules, run.curve[-1]
    if latest.stop:
        return run.seconds
    stage = [epoch for epoch in run.curve if epoch.stage == latest.stage]
    checks = [(epoch.number, epoch.validation[rules.metric]) for epoch in stage if epoch.validation]
    # Without a check, the record does not say what will end the stage, so this is a guess.
    end = last_epoch(checks, rules.patience, check_interval(checks)) if checks else latest.number + rules.patience
    epoch_seconds = statistics.fmean(epoch.total_seconds for epoch in stage)
    projected = run.seconds + epoch_seconds * (min(end, rules.max_epochs) - latest.number)
    return max(run.seconds, min(projected, rules.time_limit or float("inf")))


def _progress(sweep: SweepFolder, name: str, cell: PlannedCell | None) -> Progress:
    record, final, runs = sweep.record, sweep.final(), sweep.trials()
    own = [run for run in runs if not run.inherited_from]
    seeds = [Run.read(path) for path in sweep.path.glob("finals/*/run.json")]
    best = next(iter(ranked(runs)), None)

    trials = [Trial.of(run, record.spec.is_reference(run)) for run in runs]
    budget = Budget(record.options, SearchSpace(record.spec), record.setup.rules, trials)
    tuned = budget.is_spent(trials)
    wanted = None if budget.asked is None else int(budget.target)
    left = 0.0 if tuned else _search_seconds_left(own, wanted, budget.compute_left(trials))

    has_best = final is not None and (best is None or best.trial in final.candidates)
    done = has_best and all(run.finished for run in seeds)
    if left is not None and not done:
        left += _final_seconds_left(seeds, cell.seeds if cell else SEEDS, own)

    state = _state(tuned, done, has_winner=best is not None, busy=sweep.is_busy)
    return Progress(
        name=name,
        dataset=record.setup.label,
        sweep=sweep.path.name,
        state=state,
        trials=sum(run.judged for run in own),
        trials_wanted=wanted,
        seeds=len(final.seeds) if final and done else sum(run.state == "complete" for run in seeds),
        best=best.score if best else None,
        seconds=sum(run.seconds for run in [*own, *seeds]),
        seconds_left=0 if state == "failed" else left,
    )


def _state(tuned: bool, done: bool, has_winner: bool, busy: bool) -> State:
    if busy:
        return "final running" if tuned and has_winner else "tuning"
    if not tuned:
        return "stopped"
    if done:
        return "done"
    return "tuned" if has_winner else "failed"


def _search_seconds_left(trials: Sequence[Run], wanted: int | None, compute_left: float) -> float | None:
    by_count = seconds_left(trials, max(wanted, len(trials)), 1) if wanted else None
    left = min(math.inf if by_count is None else by_count, max(0, compute_left))
    return None if left == math.inf else left


def _final_seconds_left(seeds: Sequence[Run], wanted: int, trials: Sequence[Run]) -> float:
    """A seed takes as long as those that have finished or, until one has, as the best trial."""
    alike = [run for run in seeds if run.finished] or ranked(trials)[:1] or trials
    if not alike:
        return 0
    whole = max(wanted, len(seeds)) * statistics.fmean(run.seconds for run in alike)
    return max(0, whole - sum(run.seconds for run in seeds))


def _time_left(rows: Sequence[Progress], slots: int) -> float | None:
    """A row that has not started is taken to need as long as the others do on average."""
    known = [row for row in rows if row.seconds_left is not None]
    if not known:
        return None
    typical = statistics.fmean(row.seconds + (row.seconds_left or 0) for row in known)
    return sum(typical if row.seconds_left is None else row.seconds_left for row in rows) / slots
