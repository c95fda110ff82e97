"""The table of runs: live in a terminal, and a line for each event elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.live import Live

from harness.console.output import FittedTable, console, percent, say, table
from harness.durations import duration
from harness.execution.queue import Observer, RunQueue
from harness.inspection.status import seconds_left
from harness.reporting.tables import setting
from harness.workspace.folders import SweepFolder
from harness.workspace.records.runs import Run

LIVE_ROWS = 12
QUIET_SECONDS = 30  # without a terminal, the least time between two lines about runs in progress


def state_label(run: Run) -> str:
    if run.state == "interrupted" and not run.curve:
        return "waiting"
    label = "not converged" if run.state == "complete" and not run.converged else run.state
    return f"{label}, inherited" if run.inherited_from else label


def runs_table(runs: Sequence[Run], axes: Sequence[str], caption: str = "") -> FittedTable:
    metric = f"{runs[0].setup.rules.metric} %" if runs else "score"
    rows = (
        [run.trial, state_label(run), run.epochs, percent(run.score), duration(run.seconds),
         *(setting({**run.scored_config, "seed": run.seed}[axis]) for axis in axes)]
        for run in runs
    )  # fmt: skip
    return table(None, ["trial", "state", "epochs", metric, "time", *axes], rows, caption)


def _task(queue: RunQueue) -> str:
    record = queue.sweep.record
    return f"{record.name or record.setup.model} on {record.setup.data.name}"


def outlook(queue: RunQueue, slots: int) -> str:
    done, total, left = sum(run.judged for run in queue.runs), queue.total, queue.seconds_left(slots)
    if total is not None:
        left = min(left, seconds_left(queue.runs, total, slots, queue.precedents) or math.inf)
    count = f"{done} done" if total is None else f"{done} of {total} done"
    return count + (f", about {duration(left)} left" if 0 < left < math.inf else "")


def announcing(slots: int, every_run: bool = True) -> Observer:
    """An observer that prints a line now and then, and when ``every_run`` ends. ``slots`` runs train at a time."""
    last_line = time.monotonic()

    def observe(queue: RunQueue, run: Run) -> None:
        nonlocal last_line
        if (
            (run.judged and every_run)
            or run.state == "failed"
            or (run.curve and time.monotonic() - last_line >= QUIET_SECONDS)
        ):
            last_line = time.monotonic()
            name = f"trial {run.trial}" + f" seed {run.seed}" * bool(run.seed) + f", {run.change}" * bool(run.change)
            best = f"best {run.setup.rules.metric} {percent(run.score) or '-'}%"
            result = run.cause or (best if run.refit is None else "on the validation rows too")
            state = f"{state_label(run)}, epoch {run.epochs}, {result}"
            say(f"{_task(queue)}, {name}: {state} ({outlook(queue, slots)})", stderr=True)

    return observe


@contextmanager
def watching(slots: int, inline: bool) -> Iterator[Observer]:
    """Like ``announcing``, but with a live table in a terminal."""

    def show(queue: RunQueue, run: Run) -> None:
        shown = sorted(queue.runs, key=lambda run: (run.state != "running", -(run.score or 0)))[:LIVE_ROWS]
        shown.sort(key=lambda run: (run.trial, run.seed))
        axes = ["seed"] if run.seed else list(queue.sweep.record.spec.axes)
        live.update(runs_table(shown, axes, f"{_task(queue)}: {outlook(queue, slots)}"), refresh=True)

    with _live(inline) as live:
        yield show if live.is_started else announcing(slots)


@contextmanager
def watching_suite(slots: int, inline: bool, cells_ended: Callable[[], tuple[int, int]]) -> Iterator[Observer]:
    """Like ``watching``, with a line for each cell under way. ``cells_ended`` gives that number, and the total."""
    queues: dict[SweepFolder, RunQueue] = {}
    started, last_count, announce = time.monotonic(), 0, announcing(slots, every_run=False)
    trained: set[SweepFolder] = set()

    def overall() -> str:
        """Each cell that is left is taken to need as long as those that this command has trained."""
        ended, total = cells_ended()
        timed = min(ended, sum(sweep.final_record.exists() for sweep in trained))
        left = f", about {duration((time.monotonic() - started) / timed * (total - ended))} left" if timed else ""
        return f"The suite: {ended} of {total} cells done{left}"

    def observe(queue: RunQueue, run: Run) -> None:
        nonlocal last_count
        queues[queue.sweep] = queue
        trained.add(queue.sweep)
        if not live.is_started:
            if last_count != (last_count := cells_ended()[0]):
                say(f"{overall()}.", stderr=True)
            announce(queue, run)
            return
        for sweep in [sweep for sweep, one in queues.items() if one is not queue and one.has_ended()]:
            del queues[sweep]
        rows = (
            [_task(one), "final" if one.keep_weights else "search", outlook(one, slots),
             percent(max((run.score for run in one.runs if run.score is not None), default=None))]
            for one in queues.values()
        )  # fmt: skip
        live.update(table(None, ["cell", "step", "runs", "best %"], rows, overall()), refresh=True)

    with _live(inline) as live:
        yield observe


@contextmanager
def _live(inline: bool) -> Iterator[Live]:
    """It starts only in a terminal, and not for ``inline`` runs: it would draw over their output and their debugger."""
    live = Live(console=console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    with live if sys.stderr.isatty() and not inline else nullcontext():
        yield live
