"""Finds the sweeps that a command means."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import get_args

from harness.datasets.cards import Card
from harness.declarations import read_declaration
from harness.experiments.setups import changed_code
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Protocol, Run, ranked
from recommenders.errors import InputError
from recommenders.names import fold, match_name
from recommenders.registry import model_name, model_title
from recommenders.scenarios import SCENARIOS

log = logging.getLogger(__name__)


def matching_sweeps(
    workspace: Workspace,
    models: Sequence[str] = (),
    datasets: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    protocols: Sequence[str] = (),
    sweeps: Sequence[str] = (),
) -> list[SweepFolder]:
    """An empty list matches all. This runs none of a user's code."""
    wanted = {
        "scenario": {match_name(typed, SCENARIOS, "scenario") for typed in scenarios},
        "protocol": {match_name(typed, get_args(Protocol), "protocol") for typed in protocols},
    }
    setups = {sweep: sweep.record.spec.setup for sweep in workspace.sweeps()}
    names = {name for typed in models for name in meant_models(typed, {setup.model for setup in setups.values()})}
    if not setups:
        raise InputError(f"{workspace.root} has no sweep. Run `python -m harness.tune` first, or give --workspace.")
    wanted["name"] = {_dataset_name(typed, workspace) for typed in datasets}
    named = {match_name(typed, [sweep.path.name for sweep in setups], "sweep") for typed in sweeps}
    return [
        sweep
        for sweep, setup in setups.items()
        if (not models or setup.model in names)
        and (not named or sweep.path.name in named)
        and all(not values or getattr(setup.data, field) in values for field, values in wanted.items())
    ]


def meant_models(typed: str, known: Collection[str]) -> list[str]:
    """Among these, a user's own model also answers to the name of its class."""
    titled = [name for name in known if name == typed or fold(model_title(name)) == fold(typed)]
    return titled or [model_name(typed)]


def sweeps_for_finals(
    workspace: Workspace, model: str | None, dataset: str | None, scenario: str | None, protocol: str | None
) -> list[SweepFolder]:
    """The matching sweeps that have a complete trial of today's code."""
    filters = ([given] if given else [] for given in (model, dataset, scenario, protocol))
    return usable_sweeps(workspace, matching_sweeps(workspace, *filters))


def usable_sweeps(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> list[SweepFolder]:
    chosen = []
    for sweep in sweeps:
        try:
            changed = changed_code(sweep.record.spec.setup, workspace.root)
        except InputError as error:
            log.warning("Skipping %s. %s", sweep.path.name, error)
            continue
        if changed:
            log.warning("Skipping %s: %s has changed since. Tune it again.", sweep.path.name, ", ".join(changed))
        elif not ranked(sweep.trials()):
            log.warning("Skipping %s: it has no complete trial.", sweep.path.name)
        else:
            chosen.append(sweep)
    if not chosen:
        raise InputError("No sweep with a complete trial matches. `python -m harness.catalog` lists the sweeps here.")
    return chosen


def by_model(sweeps: Sequence[SweepFolder]) -> list[list[SweepFolder]]:
    """The sweeps of each model, if they are all on one split."""
    setups = {sweep: sweep.record.spec.setup for sweep in sweeps}
    if len(splits := {setup.split: f"{setup.label} [{setup.data.fingerprint}]" for setup in setups.values()}) > 1:
        raise InputError(
            f"Several splits match: {'; '.join(splits.values())}. Give --dataset, --scenario, --protocol or --sweep."
        )
    models = dict.fromkeys(setup.model for setup in setups.values())
    return [[sweep for sweep in sweeps if setups[sweep].model == model] for model in models]


def find_trial(workspace: Workspace, model: str, dataset: str, typed: str) -> Run:
    """A trial by its number or, where the model has several sweeps on the dataset, as SWEEP:NUMBER."""
    name, _, number = typed.rpartition(":")
    wanted = (model, _dataset_name(dataset, workspace))
    sweeps = {
        sweep.path.name: sweep
        for sweep in workspace.sweeps()
        if (sweep.record.spec.setup.model, sweep.record.spec.setup.data.name) == wanted
    }
    if not name and len(sweeps) != 1:
        advice = f" Give --trial SWEEP:{number} with one of {', '.join(sweeps)}." if sweeps else ""
        raise InputError(f"This workspace has {len(sweeps)} sweeps of {model} on {wanted[1]}.{advice}")
    sweep = sweeps[match_name(name, sweeps, "sweep") if name else next(iter(sweeps))]
    trial = sweep.trial(int(number)).load() if number.isdecimal() else None
    if trial is None:
        raise InputError(f"{sweep.path.name} has no trial '{number}'. Its {len(sweep.trials())} trials count from 0.")
    return trial


def _dataset_name(typed: str, workspace: Workspace) -> str:
    path = Path(typed).resolve()
    name = read_declaration(path, Card).name if path.suffix.casefold() in (".yaml", ".yml") else path.name
    names = [sweep.record.spec.setup.data.name for sweep in workspace.sweeps()]
    return match_name(name, names, "dataset among this workspace's sweeps")
