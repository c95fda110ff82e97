"""Finds the sweeps that a command means."""

import logging
from pathlib import Path
from typing import get_args

from harness.datasets.cards import Card
from harness.declarations import read_declaration
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Protocol, Run, ranked
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.registry import model_class, model_name
from recommenders.scenarios import SCENARIOS

log = logging.getLogger(__name__)


def sweeps_for_finals(
    workspace: Workspace, model: str | None, dataset: str | None, scenario: str | None, protocol: str | None
) -> list[SweepFolder]:
    """The matching sweeps that have a complete trial of today's version of their model."""
    model = model and model_name(model)
    scenario = scenario and match_name(scenario, SCENARIOS, "scenario")
    protocol = protocol and match_name(protocol, get_args(Protocol), "protocol")
    setups = {sweep: sweep.record.spec.setup for sweep in workspace.sweeps()}
    if not setups:
        raise InputError(f"{workspace.root} has no sweep. Run `python -m harness.tune` first, or give --workspace.")
    dataset = dataset and _dataset_name(dataset, workspace)

    chosen = []
    for sweep, setup in setups.items():
        found = (setup.model, setup.data.name, setup.data.scenario, setup.data.protocol)
        if any(
            wanted and wanted != has for wanted, has in zip((model, dataset, scenario, protocol), found, strict=True)
        ):
            continue
        if setup.model_version != model_class(setup.model).version:
            log.warning("Skipping %s: %s has changed since. Tune it again.", sweep.path.name, setup.model)
        elif not ranked(sweep.trials()):
            log.warning("Skipping %s: it has no complete trial.", sweep.path.name)
        else:
            chosen.append(sweep)
    if not chosen:
        raise InputError("No sweep with a complete trial matches. `python -m harness.catalog` lists the sweeps here.")
    return chosen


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
