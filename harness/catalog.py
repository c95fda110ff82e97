"""python -m harness.catalog"""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.console import options as opt
from harness.console.output import console, print_json, table
from harness.console.running import run
from harness.requests import DataDir

SHOWN = {
    "models": ["name", "scenarios", "axes", "description"],
    "datasets": ["name", "scenarios", "protocol", "files", "description"],
}


def catalog(
    data_dir: DataDir = None,
    workspace: Annotated[Path, Option(hidden=True)] = Path(),  # every command takes it, but this one needs none
    as_json: opt.Json = False,
) -> None:
    """List the models and the datasets."""
    from harness.console import catalogue

    found = {"models": catalogue.models(), "datasets": catalogue.datasets(data_dir)}
    if as_json:
        print_json(found)
        return
    for kind, entries in found.items():
        rows = ([_cell(entry[key]) for key in SHOWN[kind]] for entry in entries)
        console().print(table(kind.capitalize(), SHOWN[kind], rows))


def _cell(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value or "")


if __name__ == "__main__":
    run(catalog)
