"""Works out which sweep a request means, and checks it before anything trains."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.published import has_published_counts
from harness.datasets.reopening import sweep_dataset
from harness.declarations import about
from harness.durations import seconds
from harness.evaluation.holdouts import training_data
from harness.experiments.controls import control_request
from harness.experiments.setups import resolve_run
from harness.experiments.taking_over import from_latest_winner, from_shipped, from_winner
from harness.experiments.tuned import tuned_configs
from harness.experiments.usable import checked_standing, why_stale
from harness.inspection.lookup import folder_named, only_sweeps
from harness.requests import SAMPLERS, TUNED, USUAL, Search
from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, configure, named_preset, own_space, requested_space, space_file
from harness.sweep_requests import Borrowed, NewSearch, ShippedConfig, StoredSweep, SweepRequest, TakenWinner, Try
from harness.workspace.layout import Workspace
from harness.workspace.migrations import UNRECORDED
from harness.workspace.provenance import standing
from harness.workspace.records.runs import new_key
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import SearchOptions, Space, Sweep, SweepSpec
from harness.workspace.rows import checked_name
from harness.workspace.sources import recognise_sources
from recommenders import plugins
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.registry import model_class, model_name


@dataclass(frozen=True)
class ResolvedSweep:
    record: Sweep  # as it will be stored, unless the workspace has this sweep already
    options: SearchOptions
    space: SearchSpace
    time_budget: float | None
    paused_bytes: float  # the cap on the checkpoints of paused trials
    tries: list[Settings]  # whole configs
    own_sampler: Any
    replaces: dict[str, str]  # if it is new: the stale sweeps of the same row and split, each with the reason
    variant_of: str | None = None  # the model of the row that it is an ablation or a control of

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


def resolve_sweep(workspace: Workspace, request: SweepRequest, device: torch.device | None = None) -> ResolvedSweep:
    """The sweep that ``request`` means. Its memory is checked against ``device``. No sweep is created."""
    if isinstance(request, NewSearch) and request.control:
        request = control_request(request)
    name = request.name and checked_name(request.name)
    searching = request if isinstance(request, NewSearch | StoredSweep) else None
    search = searching.search if searching else Search()
    time_budget = seconds(search.time_budget)

    record, dataset = _record(workspace, request, device)
    is_redone = isinstance(request, StoredSweep) and request.redo
    if name is not None or not is_redone:
        record.name = name
    for sweep in workspace.sweeps_like(record.spec):  # so that it is known which of them, if any, goes on
        checked_standing(workspace, sweep)
    space = SearchSpace(record.spec)
    if record.options.sampler == "grid":
        space.require_grid()
    tries = _points_to_try(record.spec, searching.tries if searching else ())
    return ResolvedSweep(
        record=record,
        options=record.options,
        space=space,
        time_budget=time_budget,
        paused_bytes=search.paused_bytes(),
        tries=[_tried_config(record.spec, dataset, settings) for settings in tries],
        own_sampler=searching and searching.own_sampler,
        replaces=_replaced(workspace, record),
        variant_of=request.variant_of if isinstance(request, NewSearch) else None,
    )


def _record(workspace: Workspace, request: SweepRequest, device: torch.device | None) -> tuple[Sweep, Dataset]:
    match request:
        case NewSearch():
            return _described(workspace, request, device)
        case StoredSweep():
            return _stored(workspace, request, device)
        case TakenWinner():
            return from_winner(workspace, request, device)
        case ShippedConfig():
            return from_shipped(workspace, request, device)


def _options(request: NewSearch | StoredSweep, stored: SearchOptions = USUAL) -> SearchOptions:
    """A record keeps the name of a user's own sampler, but cannot build it again."""
    options = request.search.options(stored)
    if request.own_sampler is not None:
        from harness.search.own_sampler import require_sampler  # only now, so that a single training needs no Optuna

        require_sampler(request.own_sampler)
        options.sampler = type(request.own_sampler).__name__
    elif options.sampler == UNRECORDED:
        options.sampler = USUAL.sampler
    elif options.sampler not in SAMPLERS:
        raise InputError(f"This sweep last ran with your own {options.sampler}, so give it a sampler.")
    return options


def _replaced(workspace: Workspace, record: Sweep) -> dict[str, str]:
    if workspace.find_sweep(record.spec):
        return {}

    def row(one: Sweep) -> tuple[object, ...]:
        return one.setup.model, one.setup.split, one.name or one.fixed

    standings = {sweep: standing(workspace, sweep) for sweep in workspace.sweeps() if row(sweep.record) == row(record)}
    return {sweep.path.name: one.reason for sweep, one in standings.items() if one.state == "stale"}


def _points_to_try(spec: SweepSpec, tries: Iterable[Try]) -> Iterator[Mapping[str, object]]:
    for one in tries:
        if isinstance(one, str):
            match_name(one, [TUNED], "config to try")
            yield from _on_own_axes(spec, [tuned.config for tuned in tuned_configs(spec.setup.model)])
        elif isinstance(one, Borrowed):
            yield from _on_own_axes(spec, [one.settings])
        else:
            yield one


def _on_own_axes(spec: SweepSpec, configs: Iterable[Mapping[str, Any]]) -> Iterator[Settings]:
    """Each config's values on those of the sweep's axes that apply to it, and that change what is trained."""
    space = SearchSpace(spec)
    for config in configs:
        point = {name: config[name] for name in space.searched if name in config}
        idle = space.idle_axes(spec.reference | point)
        applying = {name: value for name, value in point.items() if name not in idle}
        if applying:
            yield applying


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


def _described(workspace: Workspace, request: NewSearch, device: torch.device | None) -> tuple[Sweep, Dataset]:
    model, fixed = model_name(request.model), request.settings
    options = _options(request)
    pruner, grace = request.search.pruning()
    kind, preset = model_class(model), named_preset(model, request.preset)
    own = requested_space(model, request.search.space)
    run = resolve_run(workspace, model, request.data, request.rules.over(), preset, fixed)
    dataset = run.setup.data
    if own:
        space = own_space(model, dataset.name, fixed, own, lambda config: kind.check(config, run.data), request.preset)
    else:
        kind.check(run.config, run.data)
        space = built_in_space(model, dataset.name, fixed, request.preset)
    run.require_memory(_smallest_candidates(space, kind.config_class), device)
    choices = [value for axis in space.axes.values() if isinstance(axis, list) for value in axis]
    code = run.setup.code | plugins.digests([*space.reference.values(), *choices])
    pinned = set(map(kind.config_class.setting_name, fixed)) & {*space_file(model).axes, *(own.axes if own else ())}
    setup = run.setup.model_copy(update={"code": code})
    record = Sweep(
        spec=SweepSpec(**dict(space), setup=setup, pruner=pruner, grace=grace, cold=request.search.cold),
        options=options,
        fixed=_fixed_by_user(space, configure(model, dataset.name), pinned),
        at=time.time(),
        prepared=run.prepared,
        data_flags=run.data_flags,
        as_published=has_published_counts(run.dataset),
    )
    return record, run.dataset


def _smallest_candidates(space: Space, config_class: type[ModelConfig]) -> Iterator[ModelConfig]:
    """The configs of which one must fit into memory: the reference if it is a trial, or else the space's corners."""
    if space.reference_trial:
        yield config_class.from_stored(space.reference)
        return
    for corner in SearchSpace(space).corners():
        with suppress(InputError):  # its constraints may rule the corner out
            yield config_class.from_stored(corner)


def _fixed_by_user(space: Space, defaults: ModelConfig, pinned: Collection[str]) -> Settings:
    """The settings that have one value in every trial, if that is not their default or they are ``pinned`` axes."""
    values = {name: value for name, value in space.reference.items() if name not in space.axes}
    values |= {name: axis[0] for name, axis in space.axes.items() if isinstance(axis, list) and len(axis) == 1}
    usual = defaults.model_dump(mode="json")
    return {name: value for name, value in values.items() if value != usual[name] or name in pinned}


def _stored(workspace: Workspace, request: StoredSweep, device: torch.device | None) -> tuple[Sweep, Dataset]:
    (sweep,) = only_sweeps([folder_named(request.sweep, workspace.sweeps())])
    changed = why_stale(workspace, sweep)
    if changed and not request.redo:
        raise InputError(f"{sweep.path.name} cannot go on, because {changed}With --redo, it starts again.")
    record = sweep.record.model_copy(update={"options": _options(request, sweep.record.options)})
    if request.redo and record.parent:
        return from_latest_winner(workspace, sweep, device)
    return (_under_present_code(workspace, record) if changed else record), sweep_dataset(workspace, sweep)


def _under_present_code(workspace: Workspace, record: Sweep) -> Sweep:
    """A new sweep with the space, the rules and the budget of a stale one."""
    kind, spec = model_class(record.setup.model), record.spec.model_copy(deep=True)
    recognise_sources(workspace)
    spec.setup.model_version = kind.version
    spec.setup.code = plugins.digests(key.partition(" ")[2] for key in spec.setup.code)
    with about("--redo"):
        spec.reference = kind.config_class.from_stored(spec.reference).model_dump(mode="json")
    return record.model_copy(update={"key": new_key(), "spec": spec, "at": time.time()})
