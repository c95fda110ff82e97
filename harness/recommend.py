"""python -m harness.recommend"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.running import run
from harness.requests import DataDir, Device, Threads
from recommenders.errors import InputError


def recommend(
    only: opt.SweepFlags,
    k: Annotated[int, Option("--k", min=1, help="Items for each user.")] = 20,
    user: Annotated[
        list[str] | None, Option(help="An id as in your data. Repeat it for more.", show_default="all")
    ] = None,
    history: Annotated[
        list[str] | None, Option(metavar="ITEM,...", help="Recommend to a new user with these items, oldest first.")
    ] = None,
    seed: Annotated[int | None, Option(min=1, help="One of the final's seeds.", show_default="its best")] = None,
    output: Annotated[
        Path | None, Option(help="A .csv or .parquet file.", show_default="CSV on standard output")
    ] = None,
    as_tested: Annotated[bool, Option("--as-tested", help="Know nothing of the test rows, as the final did.")] = False,
    mlflow_run: Annotated[str | None, Option(help="Take the winner from this sweep's run in MLflow.")] = None,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    device: Device = "auto",
    threads: Threads = None,
    as_json: opt.Json = False,
) -> None:
    """Write each user's top items by a final's winner, under the ids of the data."""
    if output and (output.suffix.casefold() not in (".csv", ".parquet") or output.is_dir()):
        raise InputError(f"--output takes a .csv or .parquet file, not {output}.")
    if as_json and not output:
        raise InputError("--json describes the file that --output names, so give that too.")
    if mlflow_run and (seed or only != opt.SweepFlags()):
        raise InputError("--mlflow-run names the winner, so give no model, dataset, sweep or seed with it.")
    if history and (user or as_tested):
        raise InputError("--history is for a new user, so give neither --user nor --as-tested with it.")

    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data_dir)
    selected = [] if mlflow_run else only.sweeps(home)  # first, so that a mistyped name need not wait for torch

    from harness.datasets.exports import write_csv, write_lists
    from harness.datasets.protection import protect_inputs
    from harness.experiments.recommend import tracked_winner, workspace_winner
    from harness.training.devices import choose_device, using_threads

    place = choose_device(device)
    with using_threads(threads):
        winner = (
            tracked_winner(home, mlflow_run, place) if mlflow_run else workspace_winner(home, selected, place, seed)
        )
        protect_inputs(home, [output] if output else [], winner.dataset.provenance.files)
        lists = iter([winner.list_after(opt.listed(history), k)]) if history else winner.lists(user, k, as_tested)
        schema = winner.schema(as_tested)
        rows = write_lists(lists, schema, output) if output else write_csv(lists, schema, sys.stdout)
    best, setup = winner.run, winner.run.setup
    say(f"{rows:,} rows by {setup.model} on {setup.data.label}, trial {best.trial}, seed {best.seed}.", stderr=True)
    if as_json:
        facts = {"model": setup.model, "data": setup.data.model_dump(), "config": best.scored_config, "seed": best.seed}
        print_json(facts | {"rows": rows, "output": str(output)})


if __name__ == "__main__":
    run(recommend)
