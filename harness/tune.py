"""python -m harness.tune"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.running import FAILED, INTERRUPTED, run
from harness.requests import TUNED, DataRequest, Machine, RuleRequest, Search
from harness.sweep_requests import Origin
from recommenders.names import find_name
from recommenders.registry import model_name

BOUNDING_ADVICE = (
    "On a CPU a full search can take hours. --trials 8, --max-epochs 20, --trial-time-limit 15m or --time-budget 2h "
    "bound it. Ctrl-C is safe: the same command goes on from there."
)


def tune(
    data: DataRequest,
    search: Search,
    rules: RuleRequest,
    machine: Machine,
    origin: Origin,
    model: Annotated[str | None, opt.MODEL] = None,
    fixed: opt.Set = None,
    tried: Annotated[
        list[str] | None,
        Option("--try", metavar="KEY=VALUE,...", help="Train this config next, or those that ship: tuned."),
    ] = None,
    note: Annotated[str | None, Option(help="A line for `sweeps list`, such as what you have changed.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the space, its size and the resources.")] = False,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Search a model's settings on validation data. Running it again continues the sweep."""
    tries = tuple(find_name(text, [TUNED]) or opt.tried_settings(text) for text in tried or [])
    request = origin.request(
        model=model and model_name(model),
        data=data,
        rules=rules,
        search=search,
        settings=opt.settings(fixed),
        tries=tries,
    )

    from harness.inspection.names import check_names

    check_names(workspace, data, model, origin.sweep)

    from harness.console import sweeps
    from harness.console.progress import watching
    from harness.execution.cluster import Cluster
    from harness.experiments.resolving import resolve_sweep
    from harness.workspace.files import is_storage_fault
    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data.data_dir)
    with Cluster(machine) as cluster:
        resolved, resources = resolve_sweep(home, request, cluster.device), cluster.resources
        resolved.record.note = note
        if dry_run:
            if as_json:
                print_json(sweeps.plan_json(resolved, resources))
            else:
                sweeps.print_plan(resolved, resources)
            return

        from harness.experiments.sweep import SweepResult, run_sweep

        say(f"Trials: {resolved.budget}, {resources}.", stderr=True)
        bounded = search.time_budget or resolved.options.compute_budget or rules.max_epochs or rules.time_limit
        if resolved.trials != 1 and not (resources.gpus or bounded):
            say(BOUNDING_ADVICE, stderr=True)
        try:
            with watching(resources.slots, cluster.inline) as observe:
                (result,) = cluster.run([run_sweep(home, resolved, cluster, observe)])
        except (KeyboardInterrupt, OSError) as error:
            stored, interrupted = home.find_sweep(resolved.record.spec), isinstance(error, KeyboardInterrupt)
            if stored is None or (isinstance(error, OSError) and not is_storage_fault(error)):
                raise
            if not interrupted:
                say(f"Warning: {error}", stderr=True)
            result = SweepResult(stored, stored.trials(), "interrupted" if interrupted else "storage")
        sweeps.print_result(result, home, machine, stderr=as_json)
        if as_json:
            print_json(sweeps.result_json(result))

    if result.stop_reason == "interrupted":
        raise Exit(INTERRUPTED)
    broke_off = result.stop_reason in ("failures", "memory", "storage")
    if broke_off or not (result.best or result.stop_reason == "time-budget"):
        raise Exit(FAILED)


if __name__ == "__main__":
    run(tune)
