"""Finds the sweeps that a command means."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from harness.datasets.cards import Card
from harness.datasets.protocols import is_definition, presets, protocol_name
from harness.declarations import read_declaration
from harness.sweep_requests import TakenWinner
from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.rows import Row, named_rows
from recommenders.errors import InputError
from recommenders.names import fold, match_name
from recommenders.registry import model_name, model_title
from recommenders.scenarios import SCENARIOS


def matching_folders(
    workspace: Workspace,
    models: Sequence[str] = (),
    datasets: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    protocols: Sequence[str] = (),
    sweeps: Sequence[str] = (),
    names: Sequence[str] = (),
) -> list[RowFolder]:
    """The sweeps and outside lists that match one entry of each list, and were not dropped. An empty list matches all.

    This runs none of a user's code.
    """
    wanted_scenarios = {match_name(typed, SCENARIOS, "scenario") for typed in scenarios}
    wanted_protocols = {known_protocol(typed, workspace) for typed in protocols}
    rows = {folder: row for folder, row in workspace.rows().items() if not folder.dropped}
    known_models = {row.model for row in rows.values()}
    wanted_models = {name for typed in models for name in meant_models(typed, known_models)}
    if not rows:
        raise InputError(f"{workspace.root} has no sweep. Run `python -m harness.tune` first, or give --workspace.")
    wanted_datasets = {_dataset_name(typed, workspace) for typed in datasets}
    wanted_folders = {folder_named(typed, rows) for typed in sweeps}
    wanted_rows = {row for typed in names for row in named_rows(typed, rows.values())}
    return [
        folder
        for folder, row in rows.items()
        if (not models or row.model in wanted_models)
        and (not datasets or folder.record.setup.data.name in wanted_datasets)
        and (not scenarios or folder.record.setup.data.scenario in wanted_scenarios)
        and (not protocols or folder.record.setup.data.protocol in wanted_protocols)
        and (not sweeps or folder in wanted_folders)
        and (not names or row in wanted_rows)
    ]


def known_protocol(typed: str, workspace: Workspace) -> str:
    """The name of a preset, of a protocol that the workspace has used, or of the one that ``typed`` defines."""
    used = [folder.record.setup.data.protocol for folder in workspace.row_folders()]
    return protocol_name(typed) if is_definition(typed) else match_name(typed, [*presets(), *used], "protocol")


def only_sweeps(folders: Iterable[RowFolder]) -> list[SweepFolder]:
    return [folder for folder in folders if isinstance(folder, SweepFolder)]


def folder_named(typed: str, folders: Iterable[RowFolder]) -> RowFolder:
    """A sweep, or outside lists, by the folder's name or by the id at its end."""
    named = {folder.path.name: folder for folder in folders}
    by_id = [folder for name, folder in named.items() if name.rpartition("-")[2] == typed.casefold()]
    return by_id[0] if len(by_id) == 1 else named[match_name(typed, named, "sweep")]


def meant_models(typed: str, known: Collection[str]) -> list[str]:
    """Among these, a user's own model also answers to the name of its class."""
    titled = [name for name in known if name == typed or fold(model_title(name)) == fold(typed)]
    return titled or [model_name(typed)]


def by_row(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> dict[Row, list[SweepFolder]]:
    """The sweeps of each row, if they are all on one split."""
    setups = [sweep.record.setup for sweep in sweeps]
    splits = {setup.split: f"{setup.label} [{setup.data.fingerprint}]" for setup in setups}
    if len(splits) > 1:
        listed = "; ".join(splits.values())
        raise InputError(f"Several splits match: {listed}. Give --dataset, --scenario, --protocol or --sweep.")
    rows = workspace.rows()
    groups: dict[Row, list[SweepFolder]] = {}
    for sweep in sweeps:
        groups.setdefault(rows[sweep], []).append(sweep)
    return groups


def find_trial(workspace: Workspace, model: str, dataset: str, typed: str) -> Run:
    """A trial by its number or, where the model has several sweeps on the dataset, as SWEEP:NUMBER."""
    name, _, number = typed.rpartition(":")
    wanted = (model, _dataset_name(dataset, workspace))
    sweeps = {
        sweep.path.name: sweep
        for sweep in workspace.sweeps()
        if (sweep.record.setup.model, sweep.record.setup.data.name) == wanted
    }
    if not name and len(sweeps) != 1:
        advice = f" Give --trial SWEEP:{number} with one of {', '.join(sweeps)}." if sweeps else ""
        raise InputError(f"This workspace has {len(sweeps)} sweeps of {model} on {wanted[1]}.{advice}")
    sweep = sweeps[match_name(name, sweeps, "sweep") if name else next(iter(sweeps))]
    trial = sweep.trial(int(number)).load() if number.isdecimal() else None
    if trial is None:
        raise InputError(f"{sweep.path.name} has no trial '{number}'. Its {len(sweep.trials())} trials count from 0.")
    return trial


def taken_trial(
    selected: Sequence[SweepFolder], trial: int, changes: Mapping[str, object], names: Sequence[str]
) -> TakenWinner:
    """The request for a row of its own, with that ``trial`` of the one search among the ``selected`` sweeps."""
    if len(names) != 1:
        raise InputError("The config of --trial gets a row of its own, so give one --name for that row.")
    searches = [sweep.path.name for sweep in selected if not sweep.record.parent]
    if len(searches) != 1:
        advice = f" Give --sweep with one of {', '.join(searches)}." if searches else ""
        raise InputError(f"--trial takes a trial of one search, and {len(searches)} match.{advice}")
    return TakenWinner(searches[0], settings=changes, name=names[0], trial=trial)


def _dataset_name(typed: str, workspace: Workspace) -> str:
    path = Path(typed).resolve()
    name = read_declaration(path, Card).name if path.suffix.casefold() in (".yaml", ".yml") else path.name
    names = [folder.record.setup.data.name for folder in workspace.row_folders()]
    return match_name(name, names, "dataset among this workspace's sweeps")
