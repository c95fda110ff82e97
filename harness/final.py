"""python -m harness.final"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import FAILED, INTERRUPTED, run

if TYPE_CHECKING:
    from harness.workspace.layout import SweepFolder
    from harness.workspace.records import Final, Spread


def final(
    ray: opt.RayFlags,
    seeds: Annotated[int, typer.Option(min=1, help="Fresh seeds for each finalist.")] = 5,
    top: Annotated[int, typer.Option(min=1, help="How many of a sweep's best configs are finalists.")] = 1,
    model: Annotated[str | None, typer.Option(help="Only the sweeps of this model.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Only the sweeps on this dataset.")] = None,
    scenario: opt.Scenario = None,
    protocol: opt.Protocol = None,
    data_dir: Annotated[Path | None, typer.Option(help="Not needed: the workspace holds the prepared data.")] = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Re-run each sweep's best configs on fresh seeds, choose on validation, and evaluate the winner on test."""
    from harness.experiments.selection import sweeps_for_finals
    from harness.workspace.layout import Workspace

    home = Workspace(workspace)
    sweeps = sweeps_for_finals(home, model, dataset, scenario, protocol)

    from harness.console.progress import watching
    from harness.experiments.finals import run_finals
    from harness.search.cluster import Cluster

    results, status = [], 0
    try:
        with Cluster(ray.request()) as cluster:
            watch = partial(watching, ["seed"], 0, cluster.resources.slots)
            for outcome in run_finals(home, sweeps, cluster, top=top, seeds=seeds, watch=watch):
                if outcome.final:
                    results.append((outcome.sweep, outcome.final))
                else:
                    say(f"The final of {outcome.sweep.path.name} failed: {outcome.failure}.", stderr=True)
                    status = FAILED
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.", stderr=True)
        status = INTERRUPTED

    _print_results(results, stderr=as_json)
    if as_json:
        print_json({"results": [_result_json(sweep, result) for sweep, result in results]})
    raise typer.Exit(status)


def _result_json(sweep: "SweepFolder", result: "Final") -> dict[str, object]:
    setup = result.setup
    names = {"model": setup.model, "dataset": setup.data.name, "sweep": sweep.path.name}
    context = {"data": setup.data.model_dump(), "rules": setup.rules.model_dump()}
    return names | context | result.model_dump(exclude={"format", "setup"})


def _spread(spread: "Spread") -> str:
    return percent(spread.mean) + (f" ± {percent(spread.std)}" if spread.std and len(spread.values) > 1 else "")


def _print_results(results: list[tuple["SweepFolder", "Final"]], stderr: bool) -> None:
    """One table for each split and hiding rule, since figures from different ones cannot be compared."""
    from harness.evaluation.names import MEASURES

    shown = [f"{measure}@20" for measure in MEASURES]
    groups: dict[str, list[list[object]]] = {}
    for sweep, result in results:
        setup = result.setup
        title = (
            f"{setup.data.label}, data {setup.data.fingerprint}{'' if setup.rules.hide_seen else ', nothing hidden'}"
        )
        name = setup.model + ("" if result.converged else " (not converged)")
        figures = [_spread(result.test[key]) for key in shown]
        groups.setdefault(title, []).append([name, len(result.seeds), *figures, sweep.path.name.rpartition("-")[2]])
    for title, rows in groups.items():
        say(f"\nTest results on {title}", stderr)
        console(stderr).print(
            table(None, ["model", "seeds", *shown, "sweep"], rows, "Percent, mean ± standard deviation.")
        )
    for sweep, result in results:
        metric = result.setup.rules.metric
        chosen = "".join(f" {axis}={result.config[axis]}" for axis in sweep.record.spec.axes)
        validation = f"validation {metric} {_spread(result.validation[metric])}"
        say(f"{sweep.path.name}: trial {result.trial} won, {validation}.{chosen}", stderr)


if __name__ == "__main__":
    run(final)
