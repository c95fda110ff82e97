"""Finds the sweeps that a command means."""

import logging
import shlex
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import cast

from harness.datasets.cards import Card
from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.datasets.protocols import is_definition, presets, protocol_name
from harness.datasets.store import is_stored, reopen
from harness.declarations import about, read_declaration
from harness.requests import DataRequest
from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import Run, ranked
from harness.workspace.records.setups import Setup
from harness.workspace.rows import Row, best_final, named_rows, rows_of
from harness.workspace.sources import loaded_sources, recognise_sources, source_diff
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import fold, match_name
from recommenders.registry import model_class, model_name, model_title
from recommenders.scenarios import SCENARIOS

log = logging.getLogger(__name__)

DIFF_LINES = 30  # in a message; `harness.sweeps diff` shows all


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
    wanted = {
        "scenario": {match_name(typed, SCENARIOS, "scenario") for typed in scenarios},
        "protocol": {known_protocol(typed, workspace) for typed in protocols},
    }
    rows = {folder: row for folder, row in rows_of(workspace.row_folders()).items() if not folder.dropped}
    meant = {name for typed in models for name in meant_models(typed, {row.model for row in rows.values()})}
    if not rows:
        raise InputError(f"{workspace.root} has no sweep. Run `python -m harness.tune` first, or give --workspace.")
    wanted["name"] = {_dataset_name(typed, workspace) for typed in datasets}
    folders = {folder_named(typed, rows) for typed in sweeps}
    named = {row for typed in names for row in named_rows(typed, rows.values())}
    return [
        folder
        for folder, row in rows.items()
        if (not models or row.model in meant)
        and (not sweeps or folder in folders)
        and (not names or row in named)
        and all(not values or getattr(folder.record.setup.data, field) in values for field, values in wanted.items())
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


def load_code(workspace: Workspace, setup: Setup) -> None:
    """Import the code that a record names, from the current folder or else from the workspace."""
    for key in setup.code:
        kind, _, name = key.partition(" ")
        plugins.load(cast(plugins.Kind, kind), name, workspace.root)


def changed_code(workspace: Workspace, setup: Setup) -> str | None:
    """Load a record's code, and say how it has changed since. The text ends so that a sentence can follow it."""
    load_code(workspace, setup)
    goes_by = recognise_sources(workspace)
    for name, digest, snapshot in loaded_sources(setup):
        if digest != snapshot.digest and goes_by.get(digest, digest) not in plugins.digests([name]).values():
            lines = source_diff(workspace, digest, snapshot)
            more = [f"... and {len(lines) - DIFF_LINES} more lines"] if len(lines) > DIFF_LINES else []
            return "\n    ".join([f"{name} has changed since.", *lines[:DIFF_LINES], *more]) + "\n"
    return None if setup.model_version == model_class(setup.model).version else f"{setup.model} has changed since. "


def sweep_dataset(workspace: Workspace, sweep: RowFolder) -> Dataset:
    """The sweep's prepared dataset. If that is gone, it is prepared again from the raw files."""
    record, wanted = sweep.record, sweep.record.setup.data.fingerprint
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
            changed = changed_code(workspace, sweep.record.setup)
        except InputError as error:
            log.warning("Skipping %s. %s", sweep.path.name, error)
            continue
        if changed:
            accept = workspace.command("sweeps", "accept-edit", sweep.path.name, "--reason", "WHY")
            other_way = f" If the edit cannot change its results: {accept}" if "\n" in changed else ""
            log.warning("Skipping %s: %sTune it again.%s", sweep.path.name, changed, other_way)
        elif not ranked(sweep.trials()):
            log.warning("Skipping %s: it has no complete trial.", sweep.path.name)
        else:
            chosen.append(sweep)
    if not chosen:
        raise InputError(
            "No sweep with a complete trial matches. `python -m harness.sweeps list` shows the sweeps here."
        )
    return chosen


def by_row(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> dict[Row, list[SweepFolder]]:
    """The sweeps of each row, if they are all on one split."""
    setups = [sweep.record.setup for sweep in sweeps]
    if len(splits := {setup.split: f"{setup.label} [{setup.data.fingerprint}]" for setup in setups}) > 1:
        raise InputError(
            f"Several splits match: {'; '.join(splits.values())}. Give --dataset, --scenario, --protocol or --sweep."
        )
    rows, groups = rows_of(workspace.row_folders()), dict[Row, list[SweepFolder]]()
    for sweep in sweeps:
        groups.setdefault(rows[sweep], []).append(sweep)
    return groups


def winning_final(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> tuple[SweepFolder, Final]:
    """The final that a report would show for the one row of ``sweeps``. A model's plain row goes before its others."""
    if not (finished := [sweep for sweep in sweeps if sweep.final_record.exists()]):
        raise InputError("No final matches, and only a final has a winner. Run `python -m harness.final` first.")
    groups = by_row(workspace, usable_sweeps(workspace, finished))
    if len(models := dict.fromkeys(row.model for row in groups)) > 1:
        raise InputError(f"Several models have a final. Name one of {', '.join(models)}.")
    if not (rows := [row for row in groups if row.name == row.model or len(groups) == 1]):
        raise InputError(
            f"Several rows have a final. Give --name with one of: {'; '.join(row.name for row in groups)}."
        )
    chosen = best_final(groups[rows[0]])
    assert chosen is not None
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
    names = [folder.record.setup.data.name for folder in workspace.row_folders()]
    return match_name(name, names, "dataset among this workspace's sweeps")
