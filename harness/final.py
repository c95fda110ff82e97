"""python -m harness.final"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from harness.console import options as opt
from harness.console.output import console, print_json, say, table
from harness.console.running import FAILED, INTERRUPTED, run
from harness.requests import DataDir, FinalRequest, Machine

if TYPE_CHECKING:
    from harness.workspace.folders import RowFolder, SweepFolder
    from harness.workspace.records.finals import Final
    from harness.workspace.rows import Row


def final(
    request: FinalRequest,
    only: opt.SweepFlags,
    machine: Machine,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Re-run each sweep's best configs on fresh seeds, choose on validation, and evaluate the winner on test."""
    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data_dir)
    selected = only.sweeps(home)  # first, so that a mistyped name need not wait for torch

    from harness.console.progress import watching
    from harness.execution.cluster import Cluster
    from harness.experiments.finals import FinalOutcome, run_finals
    from harness.experiments.usable import usable_sweeps

    sweeps = usable_sweeps(home, selected)
    status, outcomes = 0, list[FinalOutcome]()
    try:
        with Cluster(machine) as cluster, watching(cluster.resources.slots, cluster.inline) as observe:
            outcomes.extend(run_finals(home, sweeps, request, cluster, observe))
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.", stderr=True)
        status = INTERRUPTED
    for one in outcomes:
        if one.failure:
            say(f"The final of {one.sweep.path.name} failed: {one.failure}.", stderr=True)
            status = status or FAILED

    results = [(one.sweep, one.final) for one in sorted(outcomes, key=lambda one: one.sweep.path) if one.final]
    rows = home.rows()
    _print_results(results, rows, stderr=as_json)
    if as_json:
        print_json({"results": [_result_json(sweep, result, rows[sweep]) for sweep, result in results]})
    elif results:
        say(f"Next: {home.command('report')}")
    raise typer.Exit(status)


def _result_json(sweep: "SweepFolder", result: "Final", row: "Row") -> dict[str, object]:
    setup = result.setup
    names = {"model": setup.model, "name": row.name, "dataset": setup.data.name, "sweep": sweep.path.name}
    context = {"data": setup.data.model_dump(), "rules": setup.rules.model_dump()}
    internal = {"format", "setup", "at", "diffusion", "control_model", "candidates"}
    return names | context | result.model_dump(exclude=internal)


def _print_results(results: list[tuple["SweepFolder", "Final"]], rows: "Mapping[RowFolder, Row]", stderr: bool) -> None:
    """One table for each split and hiding rule, since figures from different ones cannot be compared."""
    from harness.metric_names import MEASURES, VISITS
    from harness.reporting.tables import mean_and_deviation

    shown = [f"{measure}@20" for measure in MEASURES]
    groups: dict[str, list[list[object]]] = {}
    for sweep, result in results:
        setup = result.setup
        title = f"{setup.label}, data {setup.data.fingerprint}"
        name = rows[sweep].title + ("" if result.converged else " (not converged)")
        seeds = f"{len(result.seeds)} of {result.seeds_tried}" if result.failed_seeds else len(result.seeds)
        row: list[object] = [
            name,
            seeds,
            *(mean_and_deviation(result.test[key]) for key in shown),
            sweep.path.name.rpartition("-")[2],
        ]
        groups.setdefault(title, []).append(row)
        for kind in VISITS:
            if f"{kind}/{shown[0]}" in result.test:
                groups[title].append(
                    [f"  {kind}s", "", *(mean_and_deviation(result.test[f"{kind}/{key}"]) for key in shown), ""]
                )
    for title, lines in groups.items():
        say(f"\nTest results on {title}", stderr)
        console(stderr).print(
            table(None, ["row", "seeds", *shown, "sweep"], lines, "Percent, mean ± standard deviation.")
        )
    for sweep, result in results:
        metric = result.setup.rules.metric
        chosen = "".join(f" {axis}={result.config[axis]}" for axis in sweep.record.spec.axes)
        validation = f"validation {metric} {mean_and_deviation(result.validation[metric])}"
        say(f"{sweep.path.name}: trial {result.trial} won, {validation}.{chosen}", stderr)


if __name__ == "__main__":
    run(final)
