"""python -m harness.catalog"""

from pathlib import Path

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import run
from harness.requests import DataDir

SHOWN = {
    "models": ["name", "scenarios", "axes", "description"],
    "datasets": ["name", "scenarios", "protocol", "files", "description"],
    "sweeps": ["name", "row", "dataset", "trials", "metric", "best", "final_seeds", "test_looks"],
}


def catalog(data_dir: DataDir = None, workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """List the models, the datasets, and the sweeps in this workspace."""
    from harness.console import catalogue
    from harness.inspection import inventory
    from harness.workspace.layout import Workspace

    home = Workspace(workspace)
    found = {"models": catalogue.models(), "datasets": catalogue.datasets(data_dir), "sweeps": inventory.sweeps(home)}
    if as_json:
        print_json(found)
        return
    for kind, entries in found.items():
        if entries:
            rows = ([_cell(entry[key]) for key in SHOWN[kind]] for entry in entries)
            console().print(table(kind.capitalize(), [key.replace("_", " ") for key in SHOWN[kind]], rows))
        else:
            say(f"No {kind} in {home.root}.")


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return f"{percent(value)}%" if isinstance(value, float) else "" if value is None else str(value)


if __name__ == "__main__":
    run(catalog)
