"""python -m harness.benchmark"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.running import FAILED, INTERRUPTED, run
from harness.requests import DataDir, Machine, RuleRequest, UploadData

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
    strict: Annotated[bool, Option("--strict", help="Train nothing if any cell cannot run.")] = False,
    estimate: Annotated[
        bool, Option("--estimate", help="Time a few batches of each cell, and say how long it all takes.")
    ] = False,
    note: Annotated[str | None, Option(help="A line for `sweeps list`, on the sweeps that this starts.")] = None,
    upload_data: UploadData = False,
    stars: opt.Stars = "both",
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Take models by datasets through tune, final and report, on an equal budget. Running it again continues it."""
    test = opt.star_test(stars)

    from harness.suites.names import check_suite_names

    check_suite_names(name, data_dir)

    from harness.console import suites
    from harness.console.progress import watching_suite
    from harness.console.reports import files_json, print_files, print_report
    from harness.execution.cluster import Cluster
    from harness.reporting.documents import write_report
    from harness.suites.estimates import estimate_suite
    from harness.suites.files import narrowed, read_suite
    from harness.suites.reports import suite_report
    from harness.suites.running import check_suite, require_runnable, run_suite, suite_overrides, survey_suite
    from harness.workspace.layout import Workspace

    overrides = suite_overrides(rules, trials, compute_budget, seeds=seeds, upload_data=upload_data, controls=controls)
    home, suite, status, seconds = Workspace(workspace, data_dir), read_suite(name, data_dir, overrides), 0, None
    cells = narrowed(suite.cells, opt.listed(scenario), opt.listed(model), opt.listed(dataset))
    with Cluster(machine) as cluster:
        outcomes = check_suite(home, cells, cluster.device)
        survey_suite(home, outcomes, suite.finals, cluster.device)
        if not estimate:
            suites.print_cells(outcomes, stderr=as_json)
        suites.print_remarks(outcomes, stderr=as_json)
        require_runnable(outcomes, strict)
        say(f"Seeds for each cell: {suite.finals.seeds}. Runs: {cluster.resources}.", stderr=as_json)
        if estimate:
            seconds = estimate_suite(home, outcomes, cluster)
            suites.print_estimate(outcomes, seconds, stderr=as_json)
        elif not dry_run:
            cells_ended = partial(_cells_ended, outcomes)
            try:
                with suites.briefly(), watching_suite(cluster.resources.slots, cluster.inline, cells_ended) as observe:
                    run_suite(home, Path(name).name, suite, outcomes, cluster, observe, note)
            except KeyboardInterrupt:
                say("Interrupted. The same command goes on from here.", stderr=True)
                status = INTERRUPTED

    report, written = None if status else suite_report(home, suite, outcomes, test), None
    if report:
        files = write_report(report, home)
        print_files(files, stderr=as_json)
        print_report(report, stderr=as_json)
        written = files_json(report, files)
    if as_json:
        print_json(suites.suite_json(outcomes, written, seconds))
    raise Exit(status or FAILED * any(outcome.state == "failed" for outcome in outcomes))


def _cells_ended(outcomes: "list[CellOutcome]") -> tuple[int, int]:
    states = [outcome.state for outcome in outcomes if outcome.state != "skipped"]
    return len(states) - states.count("waiting"), len(states)


if __name__ == "__main__":
    run(benchmark)
