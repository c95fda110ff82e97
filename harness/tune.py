"""python -m harness.tune"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.running import FAILED, INTERRUPTED, run
from harness.durations import seconds
from harness.search.choices import GRACE_EPOCHS, PRUNERS, SAMPLERS
from recommenders.names import match_name
from recommenders.registry import model_name

SEARCH = "Search"
BOUNDING_ADVICE = (
    "On a CPU a full search can take hours. --trials 8, --max-epochs 20, --trial-time-limit 15m or --time-budget 2h "
    "bound it. Ctrl-C is safe: the same command goes on from there."
)


def tune(
    model: opt.Model,
    data: opt.DataFlags,
    ray: opt.RayFlags,
    trials: Annotated[int, Option(min=1, help="The sweep's total, counting those it already has.")] = 30,
    time_budget: Annotated[str | None, Option(help="Pause the sweep after this long, such as 2h.")] = None,
    fixed: opt.Set = None,
    space: Annotated[Path | None, Option(help="A YAML file with a space of your own.", rich_help_panel=SEARCH)] = None,
    sampler: Annotated[str, Option(help=", ".join(SAMPLERS), rich_help_panel=SEARCH)] = "tpe",
    sampler_seed: Annotated[int, Option(min=0, help="Another seed, another search.", rich_help_panel=SEARCH)] = 0,
    pruner: Annotated[str, Option(help=", ".join(PRUNERS), rich_help_panel=SEARCH)] = "asha",
    grace: Annotated[int, Option(min=1, help="Epochs before any pruning.", rich_help_panel=SEARCH)] = GRACE_EPOCHS,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the space, its size and the resources.")] = False,
    metric: opt.Metric = None,
    max_epochs: opt.MaxEpochs = None,
    patience: opt.Patience = None,
    trial_time_limit: opt.TimeLimit = None,
    keep_seen: opt.KeepSeen = False,
    precision: opt.Precision = None,
    compile: opt.Compile = False,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Search a model's settings on validation data. Running it again continues the sweep."""
    changes = opt.rule_changes(metric, max_epochs, patience, trial_time_limit, keep_seen, precision, compile)
    model, settings, budget = model_name(model), opt.settings(fixed), seconds(time_budget)
    sampler, pruner = match_name(sampler, SAMPLERS, "sampler"), match_name(pruner, PRUNERS, "pruner")

    from harness.console import sweeps
    from harness.console.progress import watching
    from harness.execution.ray.cluster import Cluster
    from harness.experiments.resolving import SweepRequest, open_sweep, resolve_sweep
    from harness.search.search_space import SearchSpace
    from harness.workspace.layout import Workspace
    from harness.workspace.records import Rules

    home = Workspace(workspace)
    request = SweepRequest(model, data.request(), Rules.model_validate(changes), settings, space, pruner, grace)
    with Cluster(ray.request()) as cluster:
        definition, resources = resolve_sweep(home, request, trains_here=not cluster.shared), cluster.resources
        spec, points = definition.spec, SearchSpace(definition.spec)
        if sampler == "grid":
            points.require_grid()
        total = points.budget(trials)
        if dry_run:
            if as_json:
                print_json(sweeps.plan_json(spec, points.size, total, resources))
            else:
                sweeps.print_plan(spec, points.size, total, sampler, resources)
            return

        from harness.experiments.sweep import Search

        sweep = open_sweep(home, definition)
        say(f"Trials: {total}, {resources}.", stderr=True)
        if spec.axes and not (resources.gpus or budget or max_epochs or trial_time_limit):
            say(BOUNDING_ADVICE, stderr=True)
        with watching(list(spec.axes), total, resources.slots) as observe:
            result = Search(home, sweep, definition.data, observe, trials, budget, sampler, sampler_seed).run(cluster)
        sweeps.print_result(result, sweep, workspace, stderr=as_json)
        if as_json:
            print_json(sweeps.result_json(result, sweep))

    if result.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)
    if result.stop_reason in ("failures", "storage") or (result.best is None and result.stop_reason != "time-budget"):
        raise Exit(FAILED)


if __name__ == "__main__":
    run(tune)
