"""The table of runs: live in a terminal, and a line for each event elsewhere."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.live import Live
from rich.table import Table

from harness.console.output import console, percent, say, table
from harness.durations import duration
from harness.reporting.tables import setting
from harness.workspace.records import Run

LIVE_ROWS = 12
QUIET_SECONDS = 30  # without a terminal, the least time between two lines about runs in progress


def state_label(run: Run) -> str:
    if run.state == "interrupted" and not run.curve:
        return "waiting"
    return "not converged" if run.state == "complete" and not run.converged else run.state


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
    lengths = [run.seconds for run in runs if run.state in ("complete", "pruned")]
    lengths = lengths or [_projected_seconds(run) for run in runs if run.curve]
    if not lengths:
        return None
    typical = statistics.fmean(lengths)
    unfinished = [run for run in runs if not run.finished]
    left = [(typical if run.seconds <= typical else _projected_seconds(run)) - run.seconds for run in unfinished]
    left += [typical] * (total - len(runs))
    return max([sum(left) / slots, *left])


def _task(run: Run) -> str:
    return f"{run.setup.model} on {run.setup.data.name}"


def _projected_seconds(run: Run) -> float:
    rules = run.setup.rules
    epochs = min(rules.max_epochs, (run.best.number if run.best else run.epochs) + rules.patience)
    return max(run.seconds, min(run.seconds / run.epochs * epochs, rules.time_limit or float("inf")))


def announcing(outlook: Callable[[Sequence[Run]], str] | None = None) -> Callable[[Sequence[Run], Run], None]:
    """The function to call whenever a run changes, for a line when it ends and now and then before."""
    last_line = time.monotonic()

    def observe(runs: Sequence[Run], run: Run) -> None:
        nonlocal last_line
        if run.finished or (run.curve and time.monotonic() - last_line >= QUIET_SECONDS):
            last_line = time.monotonic()
            name = (
                f"{_task(run)}, trial {run.trial}"
                + f" seed {run.seed}" * bool(run.seed)
                + f", {run.change}" * bool(run.change)
            )
            result = run.cause or f"best {run.setup.rules.metric} {percent(run.score) or '-'}%"
            ahead = f" ({outlook(runs)})" if outlook else ""
            say(f"{name}: {state_label(run)}, epoch {run.epochs}, {result}{ahead}", stderr=True)

    return observe


@contextmanager
def watching(axes: Sequence[str], total: int, slots: int) -> Iterator[Callable[[Sequence[Run], Run], None]]:
    """The same, with a live table in a terminal. ``total`` counts the runs that do not exist yet as well."""

    def outlook(runs: Sequence[Run]) -> str:
        done, count = sum(run.finished for run in runs), max(total, len(runs))
        left = seconds_left(runs, count, slots)
        return f"{done} of {count} done" + (f", about {duration(left)} left" if left else "")

    def show(runs: Sequence[Run], run: Run) -> None:
        shown = sorted(runs, key=lambda run: (run.state != "running", -(run.score or 0)))[:LIVE_ROWS]
        shown.sort(key=lambda run: (run.trial, run.seed))
        live.update(runs_table(shown, axes, f"{_task(run)}: {outlook(runs)}"), refresh=True)

    with Live(console=console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show if sys.stderr.isatty() else announcing(outlook)
