"""Checks a request against the model and the data before anything trains, and works out what it means."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.declarations import about
from harness.durations import seconds
from harness.evaluation.holdouts import training_data
from harness.evaluation.metrics import check_metric
from harness.experiments.lookup import (
    changed_code,
    folder_named,
    matching_folders,
    only_sweeps,
    sweep_dataset,
    winning_final,
)
from harness.reporting.published import has_published_counts
from harness.requests import SAMPLERS, DataRequest, Search, SweepRequest, given
from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, configure, named_preset, own_space, requested_space, space_file
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records import Final, Parent, Rules, SearchOptions, Settings, Setup, Space, Sweep, SweepSpec
from harness.workspace.rows import checked_name
from harness.workspace.sources import recognise_sources
from recommenders import plugins
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.registry import model_class, model_name


@dataclass(frozen=True)
class ResolvedRun:
    setup: Setup
    config: ModelConfig
    dataset: Dataset
    data: TrainingData  # on the CPU
    prepared: str  # the name of the dataset's folder
    data_flags: list[str]

    def require_fit(self, trains_here: bool = True) -> None:
        """Refuse a config that cannot train on this data or, if it ``trains_here``, in this machine's memory."""
        kind = model_class(self.setup.model)
        kind.check(self.config, self.data)
        if trains_here:
            kind.check_memory(self.config, self.data)


@dataclass(frozen=True)
class ResolvedSweep:
    record: Sweep  # as it will be stored, unless the workspace has this sweep already
    options: SearchOptions
    space: SearchSpace
    time_budget: float | None
    paused_bytes: float  # the cap on the checkpoints of paused trials
    tries: list[Settings]  # whole configs
    own_sampler: Any

    @property
    def trials(self) -> int | None:
        """The budget, or the size of the space if that is smaller. It is None if only time limits them."""
        return self.options.trials and self.space.budget(self.options.trials)

    @property
    def budget(self) -> str:
        """In words: "30", "as many as fit in 2h", or "30, within 2h"."""
        if (time := self.options.compute_budget) is None:
            return str(self.trials)
        return f"as many as fit in {time}" if self.trials is None else f"{self.trials}, within {time}"


def resolve_run(
    workspace: Workspace, model: str, request: DataRequest, rules: Rules, *settings: Mapping[str, object]
) -> ResolvedRun:
    """Prepare the requested data, if ``model`` suits it. Each of ``settings`` is laid over the dataset's preset."""
    name = model_name(model)
    kind = model_class(name)
    for layer in settings:  # a misspelt setting need not wait for a download
        for setting in layer:
            kind.config_class.setting_name(setting)
    check_metric(rules.metric)
    opened = open_dataset(request, workspace.prepared, name, kind.scenarios)
    dataset = opened.dataset
    for part, rows in {"validation": dataset.visible.validation, "test": dataset.test}.items():
        if not len(rows):
            raise InputError(
                f"{dataset.info.label} has no {part} rows, and a comparison needs them. "
                "`python -m harness.prepare` shows the split."
            )
    config, data = configure(name, dataset.info.name, *settings), training_data(dataset.visible, torch.device("cpu"))
    rules = rules.model_copy(update={"hide_seen": rules.hide_seen and dataset.info.hides})
    recognise_sources(workspace)
    code = plugins.digests([name, rules.metric, *dict(config).values()])
    setup = Setup(model=name, model_version=kind.version, data=dataset.info, rules=rules, code=code)
    return ResolvedRun(setup, config, dataset, data, opened.folder.name, opened.flags)


def resolve_sweep(workspace: Workspace, request: SweepRequest, trains_here: bool = True) -> ResolvedSweep:
    """The sweep that ``request`` means. Memory is checked only if it ``trains_here``. No sweep is created."""
    time_budget = seconds(request.search.time_budget)
    if request.own_sampler is not None:
        from harness.search.own_sampler import require_sampler  # only now, so that a single training needs no Optuna

        require_sampler(request.own_sampler)
    name = request.name and checked_name(request.name)
    if request.sweep:
        record, dataset = _stored(workspace, request)
    else:
        record, dataset = (_derived if request.parent else _described)(workspace, request, trains_here)
    record.name = name
    assert record.options is not None
    space = SearchSpace(record.spec)
    if record.options.sampler == "grid":
        space.require_grid()
    tries = [_tried_config(record.spec, dataset, settings) for settings in request.tries]
    paused_bytes = request.search.completed({})["paused_gb"] * 1e9
    return ResolvedSweep(record, record.options, space, time_budget, paused_bytes, tries, request.own_sampler)


def _tried_config(spec: SweepSpec, dataset: Dataset, settings: Mapping[str, object]) -> Settings:
    """The reference with these values of the axes, which need not lie on their grids."""
    kind = model_class(spec.setup.model)
    with about("--try"):
        if stray := sorted(set(map(kind.config_class.setting_name, settings)) - set(spec.axes)):
            raise InputError(f"{stray[0]} is not an axis of this sweep. Fix it with --set, or add it to the space.")
        config = kind.config_class.from_stored(spec.reference, settings)
        kind.check(config, training_data(dataset.visible, torch.device("cpu")))
        whole = config.model_dump(mode="json")
        if not plugins.digests(whole.values()).items() <= spec.setup.code.items():
            raise InputError("your own function must be one of the choices of its axis.")
        if idle := SearchSpace(spec).idle_axes(whole):
            raise InputError(f"{idle[0]} applies only when {spec.conditions[idle[0]]}.")
    return whole


def _described(workspace: Workspace, request: SweepRequest, trains_here: bool) -> tuple[Sweep, Dataset]:
    if request.model is None:
        raise InputError("Give --model and --dataset, or --sweep to go on with a stored sweep.")
    model, options, fixed = model_name(request.model), request.search.completed({}), request.settings
    kind, preset = model_class(model), named_preset(model, request.preset)
    own = requested_space(model, request.search.space)
    run = resolve_run(workspace, model, request.data, request.rules.over(), preset, fixed)
    dataset = run.setup.data
    if own:
        space = own_space(model, dataset.name, fixed, own, lambda config: kind.check(config, run.data), request.preset)
    else:
        run.require_fit(trains_here)
        space = built_in_space(model, dataset.name, fixed, request.preset)
    choices = [value for axis in space.axes.values() if isinstance(axis, list) for value in axis]
    code = run.setup.code | plugins.digests([*space.reference.values(), *choices])
    pruner, grace = options["pruner"], options["grace"]
    pinned = set(map(kind.config_class.setting_name, fixed)) & {*space_file(model).axes, *(own.axes if own else ())}
    record = Sweep(
        spec=SweepSpec(**dict(space), setup=run.setup.model_copy(update={"code": code}), pruner=pruner, grace=grace),
        options=_search_options(request, options),
        fixed=_fixed_by_user(space, configure(model, dataset.name), pinned),
        at=time.time(),
        prepared=run.prepared,
        data_flags=run.data_flags,
        as_published=has_published_counts(run.dataset),
    )
    return record, run.dataset


def _fixed_by_user(space: Space, defaults: ModelConfig, pinned: Collection[str]) -> Settings:
    """The settings that have one value in every trial, if that is not their default or they are ``pinned`` axes."""
    values = {name: value for name, value in space.reference.items() if name not in space.axes}
    values |= {name: axis[0] for name, axis in space.axes.items() if isinstance(axis, list) and len(axis) == 1}
    usual = defaults.model_dump(mode="json")
    return {name: value for name, value in values.items() if value != usual[name] or name in pinned}


def _derived(workspace: Workspace, request: SweepRequest, trains_here: bool) -> tuple[Sweep, Dataset]:
    """A sweep of one trial: the winner of another row, with the request's settings laid over its config."""
    if not request.name:
        raise InputError("A row that takes over another's config needs a name of its own. Give --name.")
    if stray := [*given(request.search), *["try"] * bool(request.tries), *["preset"] * bool(request.preset)]:
        raise InputError(
            f"--from takes over a config and searches nothing, so it takes no --{stray[0].replace('_', '-')}."
        )
    sweep, final = _parent(workspace, request)
    data = DataRequest.from_flags(sweep.record.data_flags, workspace.data_dir)
    data = replace(data, **given(request.data))
    model = model_name(request.model or final.setup.model)
    config_class = model_class(model).config_class
    inherited = {name: value for name, value in final.config.items() if name in config_class.model_fields}
    rules = request.rules.over(final.setup.rules)
    run = resolve_run(workspace, model, data, rules, config_class.earlier_values, inherited, request.settings)
    if run.setup.split != final.setup.split:
        raise InputError(
            f"{sweep.path.name} was tuned on another split than {run.setup.label}, which this would run on."
        )
    run.require_fit(trains_here)
    config = run.config.model_dump(mode="json")
    record = Sweep(
        spec=SweepSpec(axes={}, reference=config, setup=run.setup, pruner="none", grace=0),
        options=_search_options(request, Search(trials=1).completed({})),
        fixed=(sweep.record.fixed or {})
        | {name: config[name] for name in map(config_class.setting_name, request.settings)},
        parent=Parent(key=sweep.record.key, trial=final.trial),
        at=time.time(),
        prepared=run.prepared,
        data_flags=run.data_flags,
        as_published=has_published_counts(run.dataset),
    )
    return record, run.dataset


def _parent(workspace: Workspace, request: SweepRequest) -> tuple[SweepFolder, Final]:
    typed, data = request.parent or "", request.data
    with about(f"--from {typed}"):
        if sweeps := [sweep for sweep in workspace.sweeps() if sweep.path.name == typed]:
            return winning_final(workspace, sweeps)
        datasets, scenarios, protocols = ([one] if one else [] for one in (data.dataset, data.scenario, data.protocol))
        return winning_final(
            workspace, only_sweeps(matching_folders(workspace, (), datasets, scenarios, protocols, (), [typed]))
        )


def _stored(workspace: Workspace, request: SweepRequest) -> tuple[Sweep, Dataset]:
    fixed_for_good = given(request) | given(request.data) | given(request.rules) | given(request.search)
    allowed = {"sweep", "data", "data_dir", "rules", "search", "tries", "own_sampler", "name", *Search.MAY_CHANGE}
    if stray := fixed_for_good.keys() - allowed:
        flag = min(stray).replace("settings", "set").replace("parent", "from").replace("_", "-")
        raise InputError(f"--sweep goes on under the sweep's stored settings, so it takes no --{flag}.")
    (sweep,) = only_sweeps([folder_named(request.sweep or "", workspace.sweeps())])
    if changed := changed_code(workspace, sweep.record.setup):
        raise InputError(f"{sweep.path.name} cannot go on, because {changed}".rstrip())
    # Release f9e358a stored no budget, so such a sweep is finished with the trials that it has begun.
    stored = dict(sweep.record.options or {"trials": len(sweep.trials()) or 1})
    if stored.get("sampler", "tpe") not in SAMPLERS:
        if request.search.sampler is None and request.own_sampler is None:
            raise InputError(f"{sweep.path.name} last ran with your own {stored['sampler']}, so give it a sampler.")
        del stored["sampler"]
    options = _search_options(request, request.search.completed(stored))
    return sweep.record.model_copy(update={"options": options}), sweep_dataset(workspace, sweep)


def _search_options(request: SweepRequest, options: Mapping[str, Any]) -> SearchOptions:
    sampler = options["sampler"] if request.own_sampler is None else type(request.own_sampler).__name__
    return SearchOptions.model_validate(
        {name: options.get(name) for name in SearchOptions.model_fields} | {"sampler": sampler}
    )
