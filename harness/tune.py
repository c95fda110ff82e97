"""python -m harness.tune"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.console import options as opt
from harness.console.output import command_line, console, percent, print_json, say
from harness.console.running import FAILED, INTERRUPTED, run
from recommenders.registry import model_name

if TYPE_CHECKING:
    from harness.experiments.sweep import SweepResult
    from harness.workspace.layout import SweepFolder
    from harness.workspace.records import Run

STOP_MESSAGES = {
    "trials": "The sweep has all its trials. A larger --trials extends it.",
    "space-exhausted": "Every config of the space has been tried.",
    "time-budget": "The time budget is spent. The same command goes on from here.",
    "failures": "Stopped, because several trials in a row failed.",
    "interrupted": "Interrupted. The same command goes on from here.",
}
BOUNDING_ADVICE = (
    "On a CPU a full search can take hours. --trials 8, --max-epochs 20, --trial-time-limit 15m or --time-budget 2h "
    "bound it. Ctrl-C is safe: the same command goes on from there."
)


def tune(
    model: opt.Model,
    dataset: opt.Dataset,
    trials: Annotated[int, typer.Option(min=1, help="The sweep's total, counting those it already has.")] = 30,
    time_budget: Annotated[str | None, typer.Option(help="Pause the sweep after this long, such as 2h.")] = None,
    fixed: opt.Set = None,
    metric: opt.Metric = None,
    max_epochs: opt.MaxEpochs = None,
    patience: opt.Patience = None,
    trial_time_limit: opt.TimeLimit = None,
    keep_seen: opt.KeepSeen = False,
    data_dir: opt.DataDir = None,
    scenario: opt.Scenario = None,
    protocol: opt.Protocol = None,
    columns: opt.Columns = None,
    date_format: opt.DateFormat = None,
    target: opt.Target = None,
    split_seed: opt.SplitSeed = 0,
    workspace: opt.Workspace = Path(),
    device: opt.Device = "auto",
    threads: opt.Threads = None,
    as_json: opt.Json = False,
) -> None:
    """Search a model's settings on validation data. Running it again continues the sweep."""
    changes = opt.rule_changes(metric, max_epochs, patience, trial_time_limit, keep_seen)
    model, settings, budget = model_name(model), opt.settings(fixed), opt.seconds(time_budget)

    from harness.console.progress import watching
    from harness.datasets.loading import DataRequest
    from harness.experiments.sweep import open_sweep, run_sweep
    from harness.search.points import Points
    from harness.search.resources import plan_resources
    from harness.workspace.layout import Workspace
    from harness.workspace.records import Rules

    home, resources = Workspace(workspace), plan_resources(device, threads)
    request = DataRequest(dataset, data_dir, scenario, protocol, columns, date_format, target, split_seed)
    sweep, data = open_sweep(home, model, request, Rules.model_validate(changes), settings)
    spec = sweep.record.spec
    say(f"Trials: {Points(spec).budget(trials)}, {resources}.", stderr=True)
    if spec.axes and not (resources.gpu or budget or max_epochs or trial_time_limit):
        say(BOUNDING_ADVICE, stderr=True)
    with watching(list(spec.axes), Points(spec).budget(trials), resources.slots) as observe:
        result = run_sweep(home, sweep, data, trials=trials, time_budget=budget, resources=resources, observe=observe)

    _print_result(result, sweep, workspace, stderr=as_json)
    if as_json:
        print_json(
            {
                "sweep": sweep.path.name,
                "data": spec.setup.data.model_dump(),
                "trials": [_trial_json(trial) for trial in result.trials],
                "best": result.best and _trial_json(result.best),
                "stop_reason": result.stop_reason,
            }
        )
    if result.stop_reason == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if result.stop_reason == "failures" or (result.best is None and result.stop_reason != "time-budget"):
        raise typer.Exit(FAILED)


def _trial_json(trial: "Run") -> dict[str, object]:
    return {
        "number": trial.trial,
        "state": trial.state,
        "config": trial.config,
        "score": trial.score,
        "epochs": trial.epochs,
        "validation": trial.validation,
        "converged": trial.converged,
        "cause": trial.cause,
    }


def _print_result(result: "SweepResult", sweep: "SweepFolder", workspace: Path, stderr: bool) -> None:
    from harness.console.progress import runs_table, state_label

    spec = sweep.record.spec
    console(stderr).print(runs_table(result.trials, list(spec.axes)))
    for trial in result.trials:
        if trial.cause:
            say(f"Trial {trial.trial} failed: {trial.cause}", stderr)
    say(STOP_MESSAGES[result.stop_reason], stderr)
    scored = [trial for trial in result.trials if trial.score is not None]
    best = result.best or max(scored, key=lambda trial: trial.score or 0, default=None)
    if best is not None:
        chosen = "".join(f" {axis}={best.config[axis]}" for axis in spec.axes)
        score = f"validation {spec.setup.rules.metric} {percent(best.score)}%"
        say(f"Best so far: trial {best.trial} ({state_label(best)}), {score}.{chosen}", stderr)
    if result.best is None:
        say("No trial is complete yet, so there is nothing for a final to re-run.", stderr)
    else:
        say(f"Next: {command_line('final', workspace, '--seeds', '5')}", stderr)


if __name__ == "__main__":
    run(tune)
