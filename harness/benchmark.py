"""python -m harness.benchmark"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.console import options as opt
from harness.console.output import console, print_json, say, table
from harness.console.running import FAILED, INTERRUPTED, run
from harness.requests import DataDir, Machine, RuleRequest, UploadData, given
from recommenders.errors import InputError

if TYPE_CHECKING:
    from harness.suites.running import CellOutcome


def benchmark(
    name: Annotated[str, Argument(metavar="SUITE", help="eval4direc, du2023, demo, or a YAML file.")],
    rules: RuleRequest,
    machine: Machine,
    scenario: opt.Only = None,
    model: opt.Only = None,
    dataset: opt.Only = None,
    trials: Annotated[int | None, Option(min=1, help="Trials for each model, instead of the suite's.")] = None,
    compute_budget: Annotated[
        str | None, Option(help="Equal time for each model's trials, such as 2h, instead of equal trials.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, help="Seeds for each final, instead of the suite's.")] = None,
    controls: Annotated[bool, Option("--controls", help="Add each diffusion model's control as a row.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the inputs and list the cells.")] = False,
    upload_data: UploadData = False,
    stars: opt.Stars = "both",
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Take models by datasets through tune, final and report, on an equal budget. Running it again continues it."""
    chosen = {"trials": trials, "seeds": seeds, "upload_data": upload_data, "controls": controls}
    overrides = given(rules) | {name: value for name, value in chosen.items() if value}
    if compute_budget:  # it takes the place of the suite's trials, unless --trials is given too
        overrides |= {"compute_budget": compute_budget, "trials": trials}
    test = opt.star_test(stars)

    from harness.console.progress import watching_suite
    from harness.console.reports import files_json, print_files, print_report
    from harness.execution.cluster import Cluster
    from harness.experiments.later_metrics import add_metrics
    from harness.reporting.documents import write_report
    from harness.reporting.gathering import gather
    from harness.suites.files import narrowed, read_suite
    from harness.suites.running import check_suite, run_suite
    from harness.workspace.folders import OutsideFolder, RowFolder
    from harness.workspace.layout import Workspace

    home, suite, status = Workspace(workspace, data_dir), read_suite(name, data_dir, overrides), 0
    cells = narrowed(suite.cells, opt.listed(scenario), opt.listed(model), opt.listed(dataset))
    with Cluster(machine) as cluster:
        outcomes = check_suite(home, cells, cluster.device)
        _print_cells(outcomes, stderr=as_json)
        if all(outcome.state == "skipped" for outcome in outcomes):
            raise InputError("No cell of the suite can run.")
        say(f"{suite.finals.seeds} seeds for each cell; {cluster.resources}.", stderr=as_json)
        try:
            if not dry_run:
                cells_ended = partial(_cells_ended, outcomes)
                with watching_suite(cluster.resources.slots, cluster.inline, cells_ended) as observe:
                    run_suite(home, Path(name).name, suite, outcomes, cluster, observe)
        except KeyboardInterrupt:
            say("Interrupted. The same command goes on from here.", stderr=True)
            status = INTERRUPTED

    content: dict[str, object] = {"cells": list(map(_cell_json, outcomes)), "report": None}
    notes = [f"{outcome.cell} {outcome.state}: {outcome.reason}" for outcome in outcomes if outcome.reason]
    sweeps = [outcome.sweep for outcome in outcomes if outcome.sweep and outcome.sweep.final_record.exists()]
    if sweeps and not status:
        splits = {sweep.record.setup.split for sweep in sweeps}
        outside = (one for one in home.row_folders() if isinstance(one, OutsideFolder) and not one.dropped)
        shown: list[RowFolder] = [*sweeps, *(one for one in outside if one.record.setup.split in splits)]
        plain = gather(home, shown, style=suite.style)
        for split in plain.splits:
            add_metrics(home, split.results, plain.metrics(split))
        report = gather(home, shown, test, suite.style, notes)
        files = write_report(report, home)
        print_report(report, stderr=as_json)
        print_files(files, stderr=as_json)
        content["report"] = files_json(report, files)
    if as_json:
        print_json(content)
    raise Exit(status or FAILED * any(outcome.state == "failed" for outcome in outcomes))


def _cells_ended(outcomes: "list[CellOutcome]") -> tuple[int, int]:
    states = [outcome.state for outcome in outcomes if outcome.state != "skipped"]
    return len(states) - states.count("waiting"), len(states)


def _print_cells(outcomes: "list[CellOutcome]", stderr: bool) -> None:
    runnable: dict[str, list[str]] = {}
    skipped: dict[str, list[str]] = {}
    for outcome in outcomes:
        if outcome.setup is None:
            skipped.setdefault(outcome.reason or "", []).append(str(outcome.cell))
        else:
            cell, resolved = outcome.cell, outcome.resolved
            budget = resolved.budget if resolved else f"as {cell.parent and cell.parent.name}"
            runnable.setdefault(outcome.setup.label, []).append(f"{cell.name} ({budget})")
    if runnable:
        console(stderr).print(
            table(None, ["data", "models (trials)"], ([data, ", ".join(models)] for data, models in runnable.items()))
        )
    for outcome in outcomes:
        if outcome.stale:
            say(f"{outcome.cell} is stale, because {outcome.stale}. The suite does it again.", stderr)
    for reason, cells in skipped.items():
        say(f"Cannot run {', '.join(cells)}.\n    {reason}", stderr)


def _cell_json(outcome: "CellOutcome") -> dict[str, object]:
    request, resolved = outcome.cell.request, outcome.resolved
    return {
        "model": request.model,
        "name": outcome.cell.name,
        "dataset": outcome.cell.dataset,
        "scenario": outcome.setup.data.scenario if outcome.setup else request.data.scenario,
        "protocol": outcome.setup and outcome.setup.data.protocol,
        "state": outcome.state,
        "reason": outcome.reason,
        "stale": outcome.stale,
        "trials": resolved and resolved.trials,
        "sweep": outcome.sweep and outcome.sweep.path.name,
    }


if __name__ == "__main__":
    run(benchmark)
