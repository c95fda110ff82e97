"""The table of runs: live in a terminal, and a line for each event elsewhere."""

import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.live import Live
from rich.table import Table

from harness.console.output import console, percent, say, table
from harness.durations import duration
from harness.execution.queue import Observer, RunQueue
from harness.reporting.tables import setting
from harness.workspace.records import Run

LIVE_ROWS = 12
QUIET_SECONDS = 30  # without a terminal, the least time between two lines about runs in progress


def state_label(run: Run) -> str:
    if run.state == "interrupted" and not run.curve:
        return "waiting"
    label = "not converged" if run.state == "complete" and not run.converged else run.state
    return f"{label}, inherited" if run.inherited_from else label


def runs_table(runs: Sequence[Run], axes: Sequence[str], caption: str = "") -> Table:
    metric = f"{runs[0].setup.rules.metric} %" if runs else "score"
    rows = (
        [run.trial, *(setting({**run.scored_config, "seed": run.seed}[axis]) for axis in axes), state_label(run),
         run.epochs, percent(run.score), duration(run.seconds)]
        for run in runs
    )  # fmt: skip
    return table(None, ["trial", *axes, "state", "epochs", metric, "time"], rows, caption)


def seconds_left(runs: Sequence[Run], total: int, slots: int) -> float | None:
    """From the mean length of the finished runs. A run that has outlasted it is projected from its stopping rules."""
    lengths = [run.seconds for run in runs if run.state in ("complete", "pruned", "paused") and not run.inherited_from]
    lengths = lengths or [_projected_seconds(run) for run in runs if run.curve and not run.inherited_from]
    if not lengths:
        return None
    typical = statistics.fmean(lengths)
    unfinished = [run for run in runs if not run.judged]
    left = [(typical if run.seconds <= typical else _projected_seconds(run)) - run.seconds for run in unfinished]
    left += [typical] * (total - len(runs))
    return max([sum(left) / slots, *left])


def _task(run: Run) -> str:
    return f"{run.setup.model} on {run.setup.data.name}"


def _projected_seconds(run: Run) -> float:
    rules = run.setup.rules
    epochs = min(rules.max_epochs, (run.best.number if run.best else run.epochs) + rules.patience)
    return max(run.seconds, min(run.seconds / run.epochs * epochs, rules.time_limit or float("inf")))


def outlook(queue: RunQueue, slots: int) -> str:
    done, total, left = sum(run.judged for run in queue.runs), queue.total, queue.seconds_left(slots)
    if total is not None:
        left = min(left, seconds_left(queue.runs, total, slots) or math.inf)
    count = f"{done} done" if total is None else f"{done} of {total} done"
    return count + (f", about {duration(left)} left" if 0 < left < math.inf else "")


def announcing(slots: int) -> Observer:
    """An observer that prints a line when a run ends, and now and then before. ``slots`` runs train at a time."""
    last_line = time.monotonic()

    def observe(queue: RunQueue, run: Run) -> None:
        nonlocal last_line
        if run.judged or (run.curve and time.monotonic() - last_line >= QUIET_SECONDS):
            last_line = time.monotonic()
            name = f"trial {run.trial}" + f" seed {run.seed}" * bool(run.seed) + f", {run.change}" * bool(run.change)
            result = run.cause or f"best {run.setup.rules.metric} {percent(run.score) or '-'}%"
            state = f"{state_label(run)}, epoch {run.epochs}, {result}"
            say(f"{_task(run)}, {name}: {state} ({outlook(queue, slots)})", stderr=True)

    return observe


@contextmanager
def watching(slots: int) -> Iterator[Observer]:
    """Like ``announcing``, but with a live table in a terminal."""

    def show(queue: RunQueue, run: Run) -> None:
        shown = sorted(queue.runs, key=lambda run: (run.state != "running", -(run.score or 0)))[:LIVE_ROWS]
        shown.sort(key=lambda run: (run.trial, run.seed))
        axes = ["seed"] if run.seed else list(queue.sweep.record.spec.axes)
        live.update(runs_table(shown, axes, f"{_task(run)}: {outlook(queue, slots)}"), refresh=True)

    with Live(console=console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show if sys.stderr.isatty() else announcing(slots)
