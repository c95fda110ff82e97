"""How far a workspace's sweeps and finals have got, and how long they still need. This reads the records alone."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.durations import seconds
from harness.patience import check_interval, last_epoch
from harness.requests import SEEDS
from harness.search.search_space import SearchSpace
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT, remedy, standing
from harness.workspace.records.runs import Run, ranked
from harness.workspace.rows import rows_of
from harness.workspace.suites import PlannedCell, SuiteRecord

State = Literal["waiting", "tuning", "stopped", "tuned", "final running", "done", "failed", "stale"]


@dataclass(frozen=True)
class Progress:
    name: str  # the row's
    dataset: str
    sweep: str | None
    state: State
    trials: int
    trials_wanted: int | None
    seeds: int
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
    rows, cells, found = rows_of(workspace.row_folders()), list(suite.cells if suite else []), []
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
    epoch_seconds = statistics.fmean(epoch.seconds + (epoch.validation_seconds or 0) for epoch in stage)
    projected = run.seconds + epoch_seconds * (min(end, rules.max_epochs) - latest.number)
    return max(run.seconds, min(projected, rules.time_limit or float("inf")))


def _progress(sweep: SweepFolder, name: str, cell: PlannedCell | None) -> Progress:
    record, final, trials = sweep.record, sweep.final(), sweep.trials()
    own = [run for run in trials if not run.inherited_from]
    seeds = [Run.read(path) for path in sweep.path.glob("finals/*/run.json")]
    best, spent = next(iter(ranked(trials)), None), sum(run.seconds for run in own)
    wanted = record.options.trials if record.options else len(own)
    if wanted:  # a small space may have been used up by inherited trials
        wanted = int(min(wanted, len(own) + SearchSpace(record.spec).untried(run.config for run in trials)))
    budget = seconds(record.options.compute_budget) if record.options else None

    unfinished = any(run.awaits_memory or not (run.judged or run.stands_in) for run in own)
    tuned = (wanted is not None and len(own) >= wanted and not unfinished) or (budget is not None and spent >= budget)
    estimates = [seconds_left(own, max(wanted, len(own)), 1) if wanted else None, budget and budget - spent]
    left = 0.0 if tuned else min((one for one in estimates if one is not None), default=None)

    seeds_wanted = cell.seeds if cell else SEEDS
    done = final is not None and all(run.finished for run in seeds) and (best is None or best.trial in final.candidates)
    if left is not None and not done and (like := [run for run in seeds if run.finished] or ranked(own)[:1] or own):
        a_seed = statistics.fmean(run.seconds for run in like)
        left += max(0, max(seeds_wanted, len(seeds)) * a_seed - sum(run.seconds for run in seeds))

    state: State = "stopped" if not tuned else "done" if done else "tuned" if best else "failed"
    if sweep.is_busy:
        state = "final running" if tuned and best else "tuning"
    complete = len(final.seeds) if final and done else sum(run.state == "complete" for run in seeds)
    return Progress(
        name, record.setup.label, sweep.path.name, state, sum(run.judged for run in own), wanted, complete,
        best.score if best else None, spent + sum(run.seconds for run in seeds), 0 if state == "failed" else left,
    )  # fmt: skip


def _time_left(rows: Sequence[Progress], slots: int) -> float | None:
    """A row that has not started is taken to need as long as the others do on average."""
    known = [row for row in rows if row.seconds_left is not None]
    if not known:
        return None
    typical = statistics.fmean(row.seconds + (row.seconds_left or 0) for row in known)
    return sum(typical if row.seconds_left is None else row.seconds_left for row in rows) / slots
