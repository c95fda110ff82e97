"""How far a workspace's sweeps and finals have got, and how long they still need. This reads the records alone."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.inspection.winners import best_score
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
    best: float | None  # on validation, counting the trials that are paused or running
    seconds: float  # of training and validation so far
    seconds_left: float | None  # with its final; None if there is nothing to go by
    stale: str | None = None  # why its results are not, or may not be, those of today's code
    redo: str | None = None  # the command that brings it up to date
    counted: bool = True  # whether the totals count it; after a suite, only its cells and the sweeps under way are


@dataclass(frozen=True)
class Running:
    """A run that is training now, as of its latest record."""

    name: str  # the row's
    dataset: str  # its name
    sweep: str  # its sweep's name
    trial: int | None  # for a final's seed, the trial that it repeats
    seed: int  # 0 in a search
    stage: str | None  # None before its first epoch has ended
    epoch: int  # within that stage
    latest: float | None  # the score of its last check
    best: float | None  # the score of its best check
    seconds: float  # of training and validation so far


@dataclass(frozen=True)
class Status:
    suite: str | None
    rows: list[Progress]
    running: list[Running]
    seconds_left: float | None  # on the clock, for the rows that are counted


def workspace_status(workspace: Workspace) -> Status:
    """Of every sweep that no later one has replaced, and of the cells that the latest suite has yet to start."""
    suite = SuiteRecord.read(workspace.suite_record) if workspace.suite_record.exists() else None
    cells, rows = suite.cells if suite else [], workspace.rows()
    standings = {sweep: standing(workspace, sweep) for sweep in workspace.sweeps()}
    busy = [sweep for sweep in standings if sweep.is_busy]
    current = {
        (rows[sweep], sweep.record.setup.split): sweep for sweep, one in standings.items() if one.state != "stale"
    }
    # A stale sweep that has been done again gives way to the new one, in a suite's cell too.
    shown_as = {
        sweep: current.get((rows[sweep], sweep.record.setup.split), sweep) if one.state == "stale" else sweep
        for sweep, one in standings.items()
    }
    planned: dict[SweepFolder, PlannedCell] = {}
    waiting = []
    for cell in cells:
        matching = [shown_as[sweep] for sweep in standings if cell.record and cell.record.spec == sweep.record.spec]
        planned |= dict.fromkeys(matching, cell)
        if not matching:
            waiting.append(Progress(cell.name, cell.dataset, None, "waiting", 0, cell.trials, 0, None, 0, None))

    found = []
    for sweep in dict.fromkeys(shown_as.values()):
        one, name = standings[sweep], rows[sweep].name
        progress = _progress(sweep, name, planned.get(sweep), sweep in busy)
        progress = replace(progress, counted=suite is None or sweep in planned or sweep in busy)
        if one != CURRENT:
            progress = replace(progress, stale=one.reason, redo=remedy(sweep, one, name))
        found.append(replace(progress, state="stale", seconds_left=0) if one.state == "stale" else progress)
    found += waiting
    running = [run for sweep in busy for run in _running(sweep, rows[sweep].name)]
    left = _time_left([row for row in found if row.counted], len(running) or (suite.slots if suite else 1))
    return Status(suite.name if suite else None, found, running, left)


def _running(sweep: SweepFolder, name: str) -> Iterator[Running]:
    for run in map(Run.read, sorted(sweep.path.glob("*/*/run.json"))):
        if run.state == "running":
            stage, epoch = (run.curve[-1].stage, run.curve[-1].number) if run.curve else (None, 0)
            latest = run.checks[-1][1] if run.checks else None
            place = (name, run.setup.data.name, sweep.path.name, run.trial, run.seed)
            yield Running(*place, stage, epoch, latest, run.score, run.seconds)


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


def _progress(sweep: SweepFolder, name: str, cell: PlannedCell | None, busy: bool) -> Progress:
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

    state = _state(tuned, done, has_winner=best is not None, busy=busy)
    return Progress(
        name=name,
        dataset=record.setup.label,
        sweep=sweep.path.name,
        state=state,
        trials=sum(run.judged for run in own),
        trials_wanted=wanted,
        seeds=len(final.seeds) if final and done else sum(run.state == "complete" for run in seeds),
        best=best_score(runs),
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
