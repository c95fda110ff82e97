"""python -m harness.analyze"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.running import FAILED, INTERRUPTED, run
from harness.metric_names import metric_name
from harness.requests import SEEDS, DataDir, Machine
from recommenders.errors import InputError

STUDY_HELP = (
    "setting, history-length, efficiency, schedule, steps, noise, missing, noisy, long-tail, beyond-accuracy, or all."
)


def analyze(
    studies: Annotated[list[str], Argument(metavar="STUDY...", help=STUDY_HELP)],
    only: opt.SweepFlags,
    machine: Machine,
    seeds: Annotated[int, Option(min=1, help="Seeds for each point.")] = SEEDS,
    metric: Annotated[str | None, Option(help="The metric to show.", show_default="the one tuned for")] = None,
    values: Annotated[list[str] | None, Option(help="The values to try, or the bounds of groups, with commas.")] = None,
    setting: Annotated[str | None, Option(help="The setting that the study `setting` varies.")] = None,
    on_test: Annotated[bool, Option("--on-test", help="Read that study on test, and not on validation.")] = False,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Study tuned models on one split. Each study gives tables and a figure. Running it again continues it."""
    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data_dir)
    selected = only.sweeps(home)  # first, so that a mistyped name need not wait for torch

    from harness.analysis.running import run_studies, study_names, tuned_metric, tuned_models
    from harness.analysis.studies import StudyRequest
    from harness.console.progress import announcing
    from harness.console.reports import print_tables
    from harness.execution.cluster import Cluster
    from harness.experiments.usable import usable_sweeps
    from harness.inspection.lookup import meant_models
    from harness.reporting.layout import study_tables

    names = study_names(opt.listed(studies), setting)
    found, failures = [], []
    models = tuned_models(home, usable_sweeps(home, selected), seeds)
    chosen = [tuned.trial.setup.model for tuned in models]
    if absent := [typed for typed in opt.listed(only.model) if not set(meant_models(typed, chosen)) & set(chosen)]:
        raise InputError(f"{absent[0]} has not been tuned on {models[0].trial.setup.label}. Run harness.tune first.")
    shown = metric_name(metric) if metric else tuned_metric(models)
    try:
        with Cluster(machine) as cluster:
            request = StudyRequest(models, shown, cluster.resources.hardware, opt.listed(values), setting, on_test)
            for outcome in run_studies(home, names, request, cluster, announcing(cluster.resources.slots)):
                print_tables(study_tables(outcome.shown), stderr=as_json)
                say(f"Its figures, numbers and LaTeX are in {next(iter(outcome.files.values())).parent}\n", as_json)
                found.append(outcome.as_json())
                failures = outcome.failures
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.", stderr=True)
        raise Exit(INTERRUPTED) from None
    for failure in failures:
        say(failure, stderr=True)
    if as_json:
        print_json({"studies": found, "failures": failures})
    raise Exit(FAILED if failures else 0)


if __name__ == "__main__":
    run(analyze)
