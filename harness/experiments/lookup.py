"""Finds the sweeps that a command means."""

import logging
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import cast, get_args

from harness.datasets.cards import Card
from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.datasets.store import is_stored, reopen
from harness.declarations import about, read_declaration
from harness.requests import DataRequest
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Protocol, Run, Setup, ranked
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import fold, match_name
from recommenders.registry import model_class, model_name, model_title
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
    """The sweeps that match one entry of each list. An empty list matches all. This runs none of a user's code."""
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


def changed_code(setup: Setup, home: Path | None) -> list[str]:
    """Load the code that a record names, from the current folder or ``home``, and list what has changed since."""
    changed = []
    for key, digest in setup.code.items():
        kind, _, name = key.partition(" ")
        plugins.load(cast(plugins.Kind, kind), name, home)
        if plugins.digests([name])[key] != digest:
            changed.append(name)
    return changed or ([setup.model] if setup.model_version != model_class(setup.model).version else [])


def sweep_dataset(workspace: Workspace, sweep: SweepFolder) -> Dataset:
    """The sweep's prepared dataset. If that is gone, it is prepared again from the raw files."""
    record, wanted = sweep.record, sweep.record.spec.setup.data.fingerprint
    if not is_stored(workspace.prepared / record.prepared):
        with about(f"The prepared data of {sweep.path.name} is gone, and cannot be made again"):
            opened = open_dataset(DataRequest.from_flags(record.data_flags, workspace.data_dir), workspace.prepared)
            if (found := opened.dataset.info.fingerprint) != wanted:
                raise InputError(f"{shlex.join(record.data_flags)} now gives the fingerprint {found}, not {wanted}.")
        record.prepared = opened.folder.name
    return reopen(workspace.prepared / record.prepared)


def usable_sweeps(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> list[SweepFolder]:
    """Those of ``sweeps`` that have a complete trial of today's code."""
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
