"""python -m harness.status"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text
from typer import Option

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import run
from harness.durations import duration
from recommenders.errors import InputError

if TYPE_CHECKING:
    from harness.inspection.status import Progress, Running, Status
    from harness.workspace.layout import Workspace

REFRESH_SECONDS = 2  # a running trial's record is written no more often
REST = 10  # between two looks it waits at least so many times as long as one took, to leave the trials their processor


def status(
    watch: Annotated[bool, Option("--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Show how far each sweep and final has got, what is training, and the time left. It can run beside them."""
    if watch and as_json:
        raise InputError("--json prints one object, so it takes no --watch.")

    from harness.inspection.status import workspace_status
    from harness.workspace.layout import Workspace

    home = Workspace(workspace)
    if watch:
        _watch(home)
    elif as_json:
        print_json(asdict(workspace_status(home)))
    else:
        _print(workspace_status(home), home)


def _watch(home: "Workspace") -> None:
    """In a terminal it redraws the screen. Elsewhere it prints the status again whenever that has changed."""
    from harness.inspection.status import workspace_status

    screen, shown = console(), None
    with suppress(KeyboardInterrupt), Live(console=screen, auto_refresh=False, screen=screen.is_terminal) as live:
        while True:
            started = time.monotonic()
            found = workspace_status(home)
            if screen.is_terminal:  # what is training comes first, since a long suite's rows do not fit on a screen
                live.update(Group(Text(_summary(found, home)), Text(), *_tables(found)), refresh=True)
            elif found != shown:
                _print(found, home)
            shown = found
            time.sleep(max(REFRESH_SECONDS, REST * (time.monotonic() - started)))


def _print(found: "Status", home: "Workspace") -> None:
    for one in _tables(found):
        console().print(one)
    for row in found.rows:
        if row.stale:
            verb = "is" if row.state == "stale" else "may be"
            say(f"{row.name} on {row.dataset} {verb} stale: {row.stale}. Run `{row.redo}`.")
    say(_summary(found, home))


def _tables(found: "Status") -> Iterator[RenderableType]:
    if found.running:
        header = ["row", "dataset", "run", "stage", "epoch", "latest %", "best %", "spent"]
        yield table("Training now", header, map(_run_cells, found.running))
    uses = Counter((row.name, row.dataset) for row in found.rows)
    for dataset in dict.fromkeys(row.dataset for row in found.rows):
        rows = [_cells(row, uses[row.name, dataset] > 1) for row in found.rows if row.dataset == dataset]
        yield table(dataset, ["row", "state", "trials", "seeds", "best %", "spent", "left"], rows)


def _summary(found: "Status", home: "Workspace") -> str:
    if not found.rows:
        return f"{home.root} has no sweep."
    counted = [row for row in found.rows if row.counted]
    done, others = sum(row.state == "done" for row in counted), len(found.rows) - len(counted)
    left = f", about {duration(found.seconds_left)} left" if found.seconds_left and done < len(counted) else ""
    apart = f" That leaves out {others} outside the suite {found.suite}." if others else ""
    return f"{done} of {len(counted)} done{left}.{apart}"


def _run_cells(one: "Running") -> list[object]:
    name = f"trial {one.trial}, seed {one.seed}" if one.seed else f"trial {one.trial}"
    scores = [percent(one.latest), percent(one.best)]
    return [one.name, one.dataset, name, one.stage or "", one.epoch, *scores, duration(one.seconds)]


def _cells(row: "Progress", shares_name: bool) -> list[object]:
    name = f"{row.name} ({row.sweep.rpartition('-')[2]})" if shares_name and row.sweep else row.name
    trials = row.trials if row.trials_wanted is None else f"{row.trials} of {row.trials_wanted}"
    left = "?" if row.seconds_left is None else duration(row.seconds_left)
    if row.state in ("done", "stale"):
        left = ""
    return [name, row.state, trials, row.seeds, percent(row.best), duration(row.seconds), left]


if __name__ == "__main__":
    run(status)
