"""python -m harness.status"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import run
from harness.durations import duration

if TYPE_CHECKING:
    from harness.inspection.status import Progress


def status(workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """Show how far each sweep and final has got, and the time left. It can run beside them."""
    from harness.inspection.status import workspace_status
    from harness.workspace.layout import Workspace

    home = Workspace(workspace)
    found = workspace_status(home)
    if as_json:
        print_json(asdict(found))
        return
    if not found.rows:
        say(f"{home.root} has no sweep.")
        return
    for dataset in dict.fromkeys(row.dataset for row in found.rows):
        rows = [_cells(row) for row in found.rows if row.dataset == dataset]
        console().print(table(dataset, ["row", "state", "trials", "seeds", "best %", "spent", "left"], rows))
    for row in found.rows:
        if row.stale:
            verb = "is" if row.state == "stale" else "may be"
            say(f"{row.name} on {row.dataset} {verb} stale: {row.stale}. Run `{row.redo}`.")
    done = sum(row.state == "done" for row in found.rows)
    left = f", about {duration(found.seconds_left)} left" if found.seconds_left and done < len(found.rows) else ""
    say(f"{done} of {len(found.rows)} done{left}.")


def _cells(row: "Progress") -> list[object]:
    trials = row.trials if row.trials_wanted is None else f"{row.trials} of {row.trials_wanted}"
    left = "?" if row.seconds_left is None else duration(row.seconds_left)
    if row.state in ("done", "stale"):
        left = ""
    return [row.name, row.state, trials, row.seeds, percent(row.best), duration(row.seconds), left]


if __name__ == "__main__":
    run(status)
