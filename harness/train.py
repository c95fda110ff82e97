"""python -m harness.train"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import FAILED, run
from harness.requests import DataRequest, Device, Preset, Repeatable, RuleRequest, Threads
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_name

if TYPE_CHECKING:
    from harness.workspace.records.runs import Run


def train(
    model: Annotated[str, opt.MODEL],
    data: DataRequest,
    rules: RuleRequest,
    seed: Annotated[int, typer.Option(min=0, help="A sweep's trials use 0; a final's seeds count from 1.")] = 0,
    test: Annotated[bool, typer.Option("--test", help="Evaluate on test too. It goes into the ledger.")] = False,
    no_tracking: Annotated[bool, typer.Option("--no-tracking", help="Leave MLflow out.")] = False,
    config: Annotated[Path | None, typer.Option(help="A config file of a sweep or a final, or `tuned`.")] = None,
    trial: Annotated[str | None, typer.Option(help="Replay a trial: its number, or SWEEP:NUMBER.")] = None,
    overrides: opt.Set = None,
    preset: Preset = None,
    workspace: opt.Workspace = Path(),
    device: Device = "auto",
    threads: Threads = None,
    repeatable: Repeatable = False,
    as_json: opt.Json = False,
) -> None:
    """Train one model once, in this process, at its authors' settings unless told otherwise."""
    settings = opt.settings(overrides)

    from harness.inspection.names import check_names

    check_names(workspace, data, model)

    import torch

    from harness.evaluation.ranking import CollapsedError, DivergedError
    from harness.experiments.single import TrainRequest, train_once
    from harness.training.devices import choose_device
    from harness.training.rescoring import LostStateError
    from harness.training.slips import own_frames, short_traceback
    from harness.workspace.layout import Workspace

    if threads:
        torch.set_num_threads(threads)
    request = TrainRequest(model, data, seed, settings, rules, preset, config, trial, test, not no_tracking, repeatable)
    try:
        result, folder = train_once(Workspace(workspace), request, choose_device(device), _print_epoch)
    except DivergedError as error:
        advice = "" if isinstance(error, CollapsedError) else " It has diverged, and a smaller lr may help."
        say(f"Training failed: {error}.{advice}", stderr=True)
        raise typer.Exit(FAILED) from None
    except LostStateError as error:
        say(f"The run failed: {error}.", stderr=True)
        raise typer.Exit(FAILED) from None
    except Exception as error:
        is_ours = model_name(model) in MODELS or isinstance(error, OSError)
        if isinstance(error, InputError) or (is_ours and not own_frames(error)):
            raise
        print(short_traceback(error), end="", file=sys.stderr)
        raise typer.Exit(FAILED) from None

    best_epoch = result.best.number if result.best else None
    parts = {"validation": result.validation} | ({"test": result.test} if result.test else {})
    if as_json:
        facts = {
            "config": result.scored_config,
            "watched": result.watched,
            "seed": seed,
            "epochs": result.epochs,
            "best_epoch": best_epoch,
        }
        context = {"converged": result.converged, "data": result.setup.data.model_dump(), "folder": str(folder.path)}
        print_json(facts | parts | {"seconds": result.median_seconds} | context)
        return
    say(f"\n{result.setup.model} on {result.setup.data.label}, seed {seed}")
    rows = ([name, *(percent(values[name]) for values in parts.values())] for name in result.validation)
    console().print(table(None, ["percent", *parts], rows))
    say(f"Best epoch {best_epoch} of {result.epochs}{'' if result.converged else ', not converged'}.")
    say(f"The record and the weights are in {folder.path}")


def _print_epoch(progress: "Run") -> None:
    epoch, metric = progress.curve[-1], progress.setup.rules.metric
    figures = [f"{name} {value:.4g}" for name, value in epoch.figures.items() if name.endswith("loss")]
    figures += [f"{metric} {percent(epoch.validation[metric])}%"] if epoch.validation else []
    say(f"{epoch.stage} epoch {epoch.number} ({epoch.seconds:.1f} s): {', '.join(figures)}", stderr=True)


if __name__ == "__main__":
    run(train)
