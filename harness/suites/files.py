"""Reads a suite: models by datasets, under one budget. docs/evaluation.md describes the file."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import JsonValue

from harness.datasets.cards import card_paths
from harness.datasets.protocols import is_definition, protocol_name, read_protocol
from harness.datasets.sources import find_source
from harness.declarations import about, read_declaration
from harness.evaluation.metrics import check_metric
from harness.experiments.controls import control_request
from harness.experiments.tuned import tuned_configs
from harness.inspection.lookup import meant_models
from harness.metric_names import metric_name
from harness.requests import SPACES, DataRequest, FinalRequest, RuleRequest, Search
from harness.search.space_files import SpaceFile, typed_value
from harness.search.spaces import requested_space
from harness.suites.names import suite_path
from harness.suites.schema import Group, ModelEntry, SuiteFile
from harness.sweep_requests import Borrowed, NewSearch, ShippedConfig, TakenWinner, Try
from harness.workspace.rows import checked_name
from harness.workspace.suites import ReportStyle
from recommenders.commands import FILLED_IN, SUITE_ENDINGS, is_command
from recommenders.diffusion.settings import SWITCH
from recommenders.errors import InputError
from recommenders.names import find_name, fold, match_name
from recommenders.registry import model_class, model_name, model_title
from recommenders.scenarios import SCENARIOS, Scenario

RequestT = TypeVar("RequestT", RuleRequest, Search, FinalRequest)


@dataclass(frozen=True)
class SuiteCell:
    request: NewSearch | TakenWinner | ShippedConfig
    dataset: str  # its name
    parent: "SuiteCell | None" = None  # the cell whose winning config it takes over
    protocol: str | None = None  # its name, if the cell's group has several
    control: "SuiteCell | None" = field(default=None, compare=False)  # this cell without diffusion
    is_added: bool = field(default=False, compare=False)  # it is a control that the suite does not list itself

    @property
    def name(self) -> str:
        return self.request.name or str(self.request.model)

    def __str__(self) -> str:
        details = ", ".join(filter(None, [self.request.data.scenario, self.protocol]))
        return f"{self.name} on {self.dataset}" + (f" ({details})" if details else "")


@dataclass(frozen=True)
class Suite:
    cells: list[SuiteCell]
    finals: FinalRequest
    style: ReportStyle


def read_suite(typed: str, data_dir: Path | None, overrides: Mapping[str, object]) -> Suite:
    """The suite with this name or path. ``overrides`` replace its values: ``trials``, ``seeds``, or any rule.

    A slip in the file is an error. Data that cannot be had is not: that is found out cell by cell.
    """
    path = suite_path(typed)
    file = read_declaration(path, SuiteFile)
    values: dict[str, Any] = dict(file) | {"metric": _beside(path, file.metric)} | dict(overrides)

    def request(kind: type[RequestT]) -> RequestT:
        return kind(**{one.name: values[one.name] for one in fields(kind) if one.name in values})

    with about(path):
        rules, search = request(RuleRequest), request(Search)
        check_metric(rules.over().metric)
        search.options()
        search.pruning()
        cells = [cell for group in file.whole_groups() for cell in _cells(group, rules, search, path, data_dir)]
        cells = _with_controls(cells, search) if values["controls"] else cells
        metrics = [metric_name(_beside(path, metric)) for metric in file.report.metrics]
        for metric in metrics:
            check_metric(metric)
        return Suite(cells, request(FinalRequest), file.report.model_copy(update={"metrics": metrics}))


def narrowed(
    cells: Sequence[SuiteCell], scenarios: Sequence[str], models: Sequence[str], datasets: Sequence[str]
) -> list[SuiteCell]:
    """The ``cells`` that match one entry of each list. An empty list matches all.

    A cell brings its parent and its control along.
    """

    def allowed(typed: Sequence[str], known: Collection[str], kind: str) -> Collection[str]:
        return {match_name(name, known, f"{kind} in this suite") for name in typed} or known

    known = dict.fromkeys(str(cell.request.model) for cell in cells)
    meant = allowed([name for typed in models for name in meant_models(typed, known)], known, "model")
    named = allowed([Path(name).name for name in datasets], dict.fromkeys(cell.dataset for cell in cells), "dataset")
    wanted = {match_name(name, SCENARIOS, "scenario") for name in scenarios}
    if wanted and not all(cell.request.data.scenario for cell in cells):
        raise InputError("--scenario needs a suite that gives the scenario of each of its groups.")
    kept = [
        cell
        for cell in cells
        if cell.request.model in meant
        and cell.dataset in named
        and (not wanted or cell.request.data.scenario in wanted)
    ]
    if not kept:
        raise InputError("No cell of the suite matches all of --scenario, --model and --dataset.")
    for cell in reversed(cells):
        kept += filter(None, [cell.parent, cell.control]) if cell in kept else []
    return [cell for cell in cells if cell in kept]


def _cells(group: Group, rules: RuleRequest, search: Search, path: Path, data_dir: Path | None) -> Iterator[SuiteCell]:
    entries = _whole_entries(group.models, path)
    names = [str(entry.model) for entry in entries]
    # Left to their own defaults, a sequential model and one that fits several scenarios would not share a column.
    common = [scenario for scenario in SCENARIOS if all(scenario in model_class(name).scenarios for name in names)]
    scenario = (
        match_name(group.scenario, SCENARIOS, "scenario") if group.scenario else common[0] if len(common) == 1 else None
    )
    protocols = [_protocol(given, path) for given in group.protocols]
    if len({protocol_name(protocol) for protocol in protocols}) < len(protocols):
        raise InputError("two protocols have one name. Give each a `name` of its own.")
    for typed in protocols:  # a slip in one is found now
        read_protocol(typed, cast(Scenario, scenario or next(iter(common), "cf")))
    for data, protocol in product(group.datasets, protocols or [""]):
        own = not find_name(data.dataset, card_paths()) and (path.parent / data.dataset).exists()
        place = str(path.parent / data.dataset) if own else data.dataset
        request = DataRequest(place, data_dir, scenario, protocol or None, **data.model_dump(exclude={"dataset"}))
        dataset = find_source(place, data_dir, data.target).card.name
        cells, named = list[SuiteCell](), protocol_name(protocol) if len(protocols) > 1 else None
        for entry in entries:
            parent = cells[_position(entry.parent, entries)] if entry.parent else None
            asked = _request(entry, parent, request, rules, search, path)
            cells.append(SuiteCell(asked, dataset, parent if isinstance(asked, TakenWinner) else None, named))
        yield from cells


def _request(
    entry: ModelEntry, parent: SuiteCell | None, data: DataRequest, rules: RuleRequest, search: Search, suite: Path
) -> NewSearch | TakenWinner | ShippedConfig:
    model, name = str(entry.model), entry.name or ""
    fixed = _typed_settings(entry, "set", entry.set, suite)
    if entry.config:
        tuned_configs(model)
        return ShippedConfig(model, data, rules, name)
    if parent and not entry.retune:
        return TakenWinner(parent.name, model, data, rules, fixed, name)
    space = entry.space or search.space
    if space and not find_name(space, SPACES):
        space = str(suite.parent / space)
    searched = requested_space(model, space)
    if is_command(model):
        _require_values(entry, fixed, searched or SpaceFile(suite))
    own = [_typed_settings(entry, "try", one, suite) if isinstance(one, dict) else one for one in entry.tries]
    tries = (*_tries_to_lend(parent), *own)
    search, variant_of = replace(search, space=space), parent.request.model if parent else None
    return NewSearch(model, data, rules, fixed, entry.preset, search, tries, name=name, variant_of=variant_of)


def _require_values(entry: ModelEntry, fixed: Collection[str], space: SpaceFile) -> None:
    """A command's settings have no defaults."""
    given = [*fixed, *space.axes, *(name for preset in space.presets.values() for name in preset)]
    for name in model_class(str(entry.model)).config_class.model_fields:
        if name not in given:
            known = ", ".join(f"{{{one}}}" for one in dict.fromkeys([*FILLED_IN, *given]))
            raise InputError(f"{entry.name}: {{{name}}} is in neither `set` nor the space. The others are {known}.")


def _typed_settings(entry: ModelEntry, key: str, given: Mapping[str, JsonValue], suite: Path) -> dict[str, JsonValue]:
    """What an entry gives under ``key``, with each setting's own name and type."""
    model = str(entry.model)
    config, settings = model_class(model).config_class, {}
    for typed, value in given.items():
        with about(f"{entry.name or entry.model}: {key}.{typed}"):
            name = config.setting_name(typed)
            settings[name] = typed_value(config, name, value if is_command(model) else _beside(suite, value))
    return settings


def _tries_to_lend(cell: SuiteCell | None) -> tuple[Try, ...]:
    """A row's ablations and its control try its configs too. Else a good guess passes for the gain of a part."""
    if cell is None or not isinstance(cell.request, NewSearch):
        return ()
    return tuple(Borrowed(one) if isinstance(one, Mapping) else one for one in cell.request.tries)


def _with_controls(cells: Sequence[SuiteCell], search: Search) -> list[SuiteCell]:
    """Each tuned diffusion model is followed by its control, unless the suite lists that already.

    The control of a shipped config has none of its own, and so gets the suite's ``search``.
    """
    found: list[SuiteCell] = []
    for cell in cells:
        request = _as_search(cell, search)
        if request is None or not _takes_control(request):
            found.append(cell)
            continue
        wanted = control_request(replace(request, tries=_tries_to_lend(cell)))
        serving = (other for other in [*cells, *found] if _serves_as(_as_search(other, search), wanted, request.model))
        listed = next(serving, None)
        control = listed or replace(cell, request=wanted, is_added=True)
        found.append(replace(cell, control=control))
        if listed is None:
            found.append(control)
    return found


def _takes_control(request: NewSearch) -> bool:
    """The harness cannot take the diffusion out of a command."""
    is_control = request.settings.get(SWITCH) is False
    return model_class(request.model).uses_diffusion() and not is_control and not is_command(request.model)


def _as_search(cell: SuiteCell, search: Search) -> NewSearch | None:
    """The search that the cell makes, or that its shipped config stands for. None if it takes over a winner."""
    request = cell.request
    if isinstance(request, ShippedConfig):
        return NewSearch(request.model, request.data, request.rules, search=search, name=request.name)
    return request if isinstance(request, NewSearch) else None


def _serves_as(request: NewSearch | None, control: NewSearch, model: str) -> bool:
    """A backbone serves as ``model``'s control under any settings, and the model itself only under the same."""
    if request is None or (request.model, request.data) != (control.model, control.data):
        return False
    return request.model != model or (request.settings, request.preset) == (control.settings, control.preset)


def _protocol(given: str | dict[str, Any], suite: Path) -> str:
    """As --protocol takes it. A file that the suite names is looked for from the suite's folder."""
    if isinstance(given, str):
        return str(suite.parent / given) if is_definition(given) and not given.startswith("{") else given
    parent = {"extends": _protocol(given["extends"], suite)} if isinstance(given.get("extends"), str) else {}
    return json.dumps(given | parent, ensure_ascii=False, default=str)


def _whole_entries(given: Sequence[ModelEntry], path: Path) -> list[ModelEntry]:
    """Each with its model's one name. One that is tuned afresh has its parent's space, preset and fixed settings."""
    entries: list[ModelEntry] = []
    for entry in given:
        changes: dict[str, object] = {"name": entry.name and checked_name(entry.name)}
        if entry.parent:
            with about(f"{entry.name}: from"):
                parent = entries[_position(entry.parent, entries)]
                if entry.retune and (parent.config or (parent.parent and not parent.retune)):
                    raise InputError(f"{entry.parent} is not tuned itself, so there is no search to repeat.")
            changes["model"] = parent.model
            if entry.retune:
                changes |= {"space": entry.space or parent.space, "preset": entry.preset or parent.preset}
                changes["set"] = parent.set | entry.set
        if entry.model:
            changes["model"] = model_name(_beside(path, entry.model))
        if entry.command:
            if path.suffix not in SUITE_ENDINGS:
                raise InputError("the name of a suite with a `command` must end in .yaml.")
            changes["model"] = model_name(f"{path}:{changes['name']}")
        entries.append(entry.model_copy(update=changes))
    rows = [fold(entry.name) if entry.name else (entry.model, entry.preset, entry.set) for entry in entries]
    if repeated := [entry for entry, row in zip(entries, rows, strict=True) if rows.count(row) > 1]:
        twice = f"{repeated[0].name or repeated[0].model} is listed twice, which would give it twice the budget."
        raise InputError(f"{twice} For two rows, give each entry a `name` of its own.")
    return entries


def _position(typed: str, entries: Sequence[ModelEntry]) -> int:
    """Of the first entry with this name. One without a name answers to its model's."""
    names = [entry.name or model_title(str(entry.model)) for entry in entries]
    by_model = [entry.name is None and entry.model == typed for entry in entries]
    return by_model.index(True) if any(by_model) else names.index(match_name(typed, names, "earlier entry"))


def _beside(suite: Path, value: Any) -> Any:
    """A Python file that a suite names is looked for from the suite's folder."""
    return str(suite.parent / value) if isinstance(value, str) and ".py:" in value else value
