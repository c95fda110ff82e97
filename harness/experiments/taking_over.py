"""Sweeps of one trial, which take over a config in place of a search: another row's winner, or a shipped one."""

import time
from dataclasses import replace

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.published import has_published_counts
from harness.declarations import about
from harness.experiments.setups import ResolvedRun, resolve_run
from harness.experiments.tuned import tuned_for
from harness.experiments.usable import usable_sweeps, winning_final
from harness.inspection.lookup import folder_named, matching_folders, only_sweeps
from harness.requests import DataRequest, Search, given
from harness.sweep_requests import ShippedConfig, TakenWinner
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import ranked
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Parent, Sweep, SweepSpec
from harness.workspace.rows import meant_rows
from recommenders.errors import InputError
from recommenders.registry import model_class, model_name


def from_winner(workspace: Workspace, request: TakenWinner, device: torch.device | None) -> tuple[Sweep, Dataset]:
    """A sweep of one trial: the winner of another row, with the request's settings laid over its config."""
    if not request.name:
        raise InputError("A row that takes over another's config needs a name of its own. Give --name.")
    sweep, trial, config = _parent(workspace, request) if request.trial is None else _numbered(workspace, request)
    setup = sweep.record.setup
    data = DataRequest.from_flags(sweep.record.data_flags, workspace.data_dir)
    data = replace(data, **given(request.data))
    model = model_name(request.model or setup.model)
    config_class = model_class(model).config_class
    inherited = {name: value for name, value in config.items() if name in config_class.model_fields}
    rules = request.rules.over(setup.rules)
    run = resolve_run(workspace, model, data, rules, config_class.earlier_values, inherited, request.settings)
    if run.setup.split != setup.split:
        raise InputError(
            f"{sweep.path.name} was tuned on another split than {run.setup.label}, which this would run on."
        )
    record = _one_trial(run, device)
    changes = {name: record.spec.reference[name] for name in map(config_class.setting_name, request.settings)}
    record.fixed = sweep.record.fixed | changes
    record.parent = Parent(key=sweep.record.key, trial=trial, by_number=request.trial is not None)
    return record, run.dataset


def from_latest_winner(workspace: Workspace, sweep: SweepFolder, device: torch.device | None) -> tuple[Sweep, Dataset]:
    """``sweep`` again, which took over the winner of a row: with the same changes, but from that row's winner now."""
    record, rows = sweep.record, workspace.rows()
    assert record.parent is not None
    origin = next((one for one in only_sweeps(rows) if one.record.key == record.parent.key), None)
    if origin is None:
        raise InputError(f"The sweep whose winner {sweep.path.name} took over is gone. Repeat it with --from.")
    fixed, theirs = record.fixed, origin.record.fixed
    changes = {name: value for name, value in fixed.items() if name not in theirs or theirs[name] != value}
    data = DataRequest.from_flags(record.data_flags, workspace.data_dir)
    request = TakenWinner(origin.path.name, record.setup.model, data, settings=changes, name=record.name)
    if record.parent.by_number:
        request = replace(request, trial=record.parent.trial)
    else:
        same_row = [one for one in workspace.sweeps() if rows[one] == rows[origin]]
        winner, _ = winning_final(workspace, [one for one in same_row if one.record.setup.split == record.setup.split])
        request = replace(request, parent=winner.path.name)
    again, dataset = from_winner(workspace, request, device)
    again.name = record.name
    return again, dataset


def from_shipped(workspace: Workspace, request: ShippedConfig, device: torch.device | None) -> tuple[Sweep, Dataset]:
    """A sweep of one trial: the tuned config that ships for this split, under the rules that it was tuned with."""
    model = model_name(request.model)
    tuned = tuned_for(workspace, model, request.data, request.rules)
    earlier = model_class(model).config_class.earlier_values
    run = resolve_run(workspace, model, request.data, request.rules.over(tuned.rules), earlier, tuned.config)
    record = _one_trial(run, device)
    record.shipped = tuned.search.model_copy(update={"caveat": tuned.caveat})
    return record, run.dataset


def _one_trial(run: ResolvedRun, device: torch.device | None) -> Sweep:
    run.require_fit(device)
    config = run.config.model_dump(mode="json")
    return Sweep(
        spec=SweepSpec(axes={}, reference=config, setup=run.setup, pruner="none", grace=0),
        options=Search(trials=1).options(),
        fixed={},
        at=time.time(),
        prepared=run.prepared,
        data_flags=run.data_flags,
        as_published=has_published_counts(run.dataset),
    )


def _parent(workspace: Workspace, request: TakenWinner) -> tuple[SweepFolder, int, Settings]:
    """The sweep, the number and the config of the winner."""
    typed, data = request.parent, request.data
    with about(f"--from {typed}"):
        sweeps = [sweep for sweep in workspace.sweeps() if sweep.path.name == typed]
        datasets, scenarios, protocols = ([one] if one else [] for one in (data.dataset, data.scenario, data.protocol))
        sweeps = sweeps or only_sweeps(matching_folders(workspace, (), datasets, scenarios, protocols, (), [typed]))
        sweep, final = winning_final(workspace, sweeps)
    return sweep, final.trial, final.config


def _numbered(workspace: Workspace, request: TakenWinner) -> tuple[SweepFolder, int, Settings]:
    """Like ``_parent``, for the trial that the request names."""
    (sweep,) = usable_sweeps(workspace, only_sweeps([folder_named(request.parent, workspace.sweeps())]))
    complete = {run.trial or 0: run for run in sweep.trials() if ranked([run])}
    if request.trial not in complete:
        raise InputError(
            f"The complete trials of {sweep.path.name} are {', '.join(map(str, complete))}, not {request.trial}."
        )
    rows, task = workspace.rows(), sweep.record.setup.task
    searched = [rows[one] for one in only_sweeps(rows) if one.record.setup.task == task and not one.record.parent]
    if meant_rows(str(request.name), searched):  # this trial would take the place of that row's winner
        raise InputError(f"{request.name} is the row of a search. Give the row of this trial another --name.")
    return sweep, request.trial, complete[request.trial].scored_config
