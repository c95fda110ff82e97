"""python -m harness.final"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.console import options as opt
from harness.console.output import console, print_json, say, table
from harness.console.running import FAILED, INTERRUPTED, run
from harness.requests import DataDir, FinalRequest, Machine
from recommenders.errors import InputError

if TYPE_CHECKING:
    from harness.experiments.finished import FinalOutcome
    from harness.sweep_requests import TakenWinner
    from harness.workspace.folders import RowFolder, SweepFolder
    from harness.workspace.layout import Workspace
    from harness.workspace.records.finals import Final
    from harness.workspace.rows import Row

MOST_SHOWN_AGAIN = 8  # finals that had nothing to do; of more, only their number is printed


def final(
    request: FinalRequest,
    only: opt.SweepFlags,
    machine: Machine,
    trial: Annotated[
        int | None,
        typer.Option(min=0, help="Test this trial and not the best, as a new row. --name then names that row."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="With --trial: a change to its config, such as fewer steps."),
    ] = None,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Re-run each sweep's best configs on fresh seeds, choose on validation, and evaluate the winner on test."""
    from harness.inspection.lookup import taken_trial
    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data_dir)
    if changes and trial is None:
        raise InputError("--set changes the config of one --trial, so give that too.")
    # These come first, so that a mistyped name need not wait for torch.
    selected = (only if trial is None else replace(only, name=None)).sweeps(home)
    taken = None if trial is None else taken_trial(selected, trial, opt.settings(changes), only.name or [])

    from harness.experiments.finished import finished_finals, free_sweeps
    from harness.experiments.usable import usable_sweeps

    sweeps = [] if taken else list(free_sweeps(usable_sweeps(home, selected)))
    status, outcomes, finished = 0, list["FinalOutcome"](), {}
    try:
        finished = finished_finals(home, sweeps, request)
        outcomes.extend(finished.values())
        unfinished = [sweep for sweep in sweeps if sweep not in finished]
        if unfinished or taken:
            outcomes.extend(_run(home, taken or unfinished, request, machine))
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.", stderr=True)
        status = INTERRUPTED
    for one in outcomes:
        if one.failure:
            say(f"The final of {one.sweep.path.name} failed: {one.failure}.", stderr=True)
            status = status or FAILED

    results = [(one.sweep, one.final) for one in sorted(outcomes, key=lambda one: one.sweep.path) if one.final]
    rows = home.rows()
    unshown = finished if len(finished) > MOST_SHOWN_AGAIN else {}
    _print_results([(sweep, result) for sweep, result in results if sweep not in unshown], rows, stderr=as_json)
    if unshown:
        say(f"{len(unshown)} finals had nothing to do. The report has their results.", as_json)
    if as_json:
        print_json({"results": [_result_json(sweep, result, rows[sweep]) for sweep, result in results]})
    elif results:
        say(f"Next: {home.command('report')}")
    raise typer.Exit(status)


def _run(
    home: "Workspace", wanted: "Sequence[SweepFolder] | TakenWinner", request: FinalRequest, machine: Machine
) -> Iterator["FinalOutcome"]:
    from harness.console.progress import watching
    from harness.execution.cluster import Cluster
    from harness.experiments.finals import run_finals

    with Cluster(machine) as cluster, watching(cluster.resources.slots, cluster.inline) as observe:
        yield from run_finals(home, wanted, request, cluster, observe)


def _result_json(sweep: "SweepFolder", result: "Final", row: "Row") -> dict[str, object]:
    setup = result.setup
    names = {"model": setup.model, "name": row.name, "dataset": setup.data.name, "sweep": sweep.path.name}
    context = {"data": setup.data.model_dump(), "rules": setup.rules.model_dump()}
    internal = {"format", "setup", "at", "diffusion", "control_model", "candidates", "stamp"}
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
