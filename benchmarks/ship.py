"""Ships a workspace's winners as tuned configs: python benchmarks/ship.py WORKSPACE

Each row of the report that has its model's own name gives one file in search_spaces/tuned. Validation chose it.
"""

from pathlib import Path

import typer

from harness.experiments.tuned import ship
from harness.reporting.gathering import gather
from harness.workspace.layout import Workspace
from recommenders.errors import InputError


def main(workspace: Path, model: list[str] | None = None) -> None:
    home = Workspace(workspace)
    for split in gather(home, [sweep for sweep in home.sweeps() if not sweep.dropped]).splits:
        for result in split.tuned:
            if result.row.name == result.model and (not model or result.model in model):
                try:
                    print(ship(result.folder, list(result.effort.sweeps)))
                except InputError as error:
                    print(error)


if __name__ == "__main__":
    typer.run(main)
