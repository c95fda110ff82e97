"""What harness.tune prints, as text and as JSON."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING

from harness.console.output import console, percent, say, table
from harness.console.progress import runs_table, state_label
from harness.execution.resources import Resources
from harness.experiments.resolving import ResolvedSweep
from harness.reporting.sweep_diagnostics import edges, front, inert_axes, telling_edges, tradeoffs
from harness.reporting.tables import axis_values, setting
from harness.requests import Machine
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.records.sweeps import Space

if TYPE_CHECKING:  # a dry run need not wait for MLflow
    from harness.experiments.sweep import SweepResult

STOP_MESSAGES = {
    "trials": "The sweep has all its trials. A larger --trials extends it.",
    "space-exhausted": "Every config of the space has been tried.",
    "time-budget": "The time budget is spent. The same command goes on from here.",
    "compute-budget": "The compute budget is spent. A larger --compute-budget extends the sweep.",
    "failures": "Stopped, because several trials in a row failed.",
    "memory": "Some trials lacked memory, which others may have held. The same command tries them again.",
    "storage": "Stopped, because results cannot be written. Make room, and the same command goes on from here.",
    "interrupted": "Interrupted. The same command goes on from here.",
}


def print_plan(resolved: ResolvedSweep, resources: Resources) -> None:
    spec, size = resolved.record.spec, resolved.space.size
    say(f"{spec.setup.model} on {spec.setup.data.label}")
    rows = (
        [
            name,
            axis_values(axis),
            spec.conditions.get(name, ""),
            "after training" if name in spec.scoring else "by trials",
        ]
        for name, axis in spec.axes.items()
    )
    console().print(table(None, ["axis", "values", "only when", "chosen"], rows))
    for constraint in spec.constraints:
        say(f"Constraint: {constraint}")
    others = (f"{name}={value}" for name, value in spec.reference.items() if name not in spec.axes)
    say(f"Other settings: {' '.join(others) or 'none'}")
    reference = "with" if spec.reference_trial else "without"
    say(f"Size: {'too many to list' if size is None else f'{size:,}'} trainings, {reference} a reference trial.")
    if spec.scoring:
        ways = math.prod(len(axis) for name in spec.scoring if isinstance(axis := spec.axes[name], list))
        say(f"Each is scored in up to {ways} ways.")
    grace = f" after {spec.grace} epochs" if spec.grace else ""
    say(f"Trials: {resolved.budget}, {resources}. Sampler {resolved.options.sampler}, pruner {spec.pruner}{grace}.")
    for name, reason in resolved.replaces.items():
        say(f"It starts afresh. {name} is stale, because {reason}.")


def plan_json(resolved: ResolvedSweep, resources: Resources) -> dict[str, object]:
    spec = resolved.record.spec
    shares = {"concurrency": resources.slots, "cpus": resources.cpus, "gpus": resources.gpus}
    return {
        "data": spec.setup.data.model_dump(),
        "space": spec.model_dump(exclude={"setup"}),
        "size": resolved.space.size,
        "budget": resolved.trials,
        "stale": resolved.replaces,
        "resources": shares | {"threads": resources.threads},
    }


def print_result(result: "SweepResult", workspace: Workspace, machine: Machine, stderr: bool) -> None:
    spec, metric = result.sweep.record.spec, result.sweep.record.spec.setup.rules.metric
    console(stderr).print(runs_table(result.trials, list(spec.axes)))
    if len(tradeoffs(result.trials)) > 1 and front(result.trials):
        say("Quality against the cost of inference: nothing cheaper scores as high as these.", stderr)
        rows = (
            [point.trial, *(setting(point.config[axis]) for axis in spec.axes), percent(point.score),
             f"{1000 * point.inference_seconds:.1f}"]
            for point in front(result.trials)
        )  # fmt: skip
        console(stderr).print(table(None, ["trial", *spec.axes, f"{metric} %", "ms a validation pass"], rows))
    for trial in result.trials:
        if trial.cause:
            say(f"Trial {trial.trial} failed: {trial.cause}", stderr)
    say(STOP_MESSAGES[result.stop_reason], stderr)
    scored = [trial for trial in result.trials if trial.score is not None]
    best = result.best or max(scored, key=lambda trial: trial.score or 0, default=None)
    if best is not None:
        chosen = "".join(f" {axis}={best.scored_config[axis]}" for axis in spec.axes)
        score = f"validation {metric} {percent(best.score)}%"
        say(f"Best so far: trial {best.trial} ({state_label(best)}), {score}.{chosen}", stderr)
    if result.best is None:
        say("No trial is complete yet, so there is nothing for a final to re-run.", stderr)
        return
    if len(result.importances) > 1:
        shares = ", ".join(f"{axis} {share:.0%}" for axis, share in result.importances.items())
        say(f"What mattered, as estimated from {len(scored)} trials: {shares}.", stderr)
    if inert := inert_axes(spec, result.trials):
        say(f"These made no difference when changed alone: {', '.join(inert)}.", stderr)
    config = result.best.scored_config
    if found := telling_edges(spec, config, len(result.trials)):
        named = ", ".join(f"{axis}={config[axis]} ({end})" for axis, end in found.items())
        say(f"Warning: the best config is at or past the edge of its grid in {named}. --space widens it.", stderr=True)
    if result.link:
        say(f"Compare the trials in MLflow: {result.link}", stderr)
    final = workspace.command("final", "--seeds", "5", "--sweep", result.sweep.path.name, *machine.flags())
    say(f"Next: {final}", stderr)


def result_json(result: "SweepResult") -> dict[str, object]:
    spec, best = result.sweep.record.spec, result.best
    return {
        "sweep": result.sweep.path.name,
        "data": spec.setup.data.model_dump(),
        "trials": [_trial_json(trial, spec) for trial in result.trials],
        "best": best and _trial_json(best, spec),
        "stop_reason": result.stop_reason,
        "front": list(map(asdict, front(result.trials))),
        "edges": edges(spec, best.scored_config) if best else {},
        "importances": result.importances,
        "inert": inert_axes(spec, result.trials),
    }


def _trial_json(trial: Run, space: Space) -> dict[str, object]:
    return {
        "number": trial.trial,
        "state": trial.state,
        "config": trial.scored_config,
        "watched": trial.watched,
        "score": trial.score,
        "epochs": trial.epochs,
        "validation": trial.validation,
        "inference_seconds": trial.inference_seconds,
        "converged": trial.converged,
        "cause": trial.cause,
        "origin": space.origin(trial),
        "start": trial.start and trial.start.model_dump(),
        "inherited_from": trial.inherited_from,
    }
