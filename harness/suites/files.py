"""Reads a suite: models by datasets, under one budget. docs/reports.md describes the file."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from harness.datasets.cards import card_paths
from harness.datasets.loading import DataRequest
from harness.datasets.sources import find_source
from harness.declarations import Declaration, read_declaration, shipped
from harness.durations import seconds
from harness.evaluation.metrics import check_metric
from harness.evaluation.names import metric_name
from harness.experiments.lookup import meant_models
from harness.experiments.resolving import SweepRequest
from harness.search.choices import GRACE_EPOCHS, PRUNERS, SAMPLERS
from harness.search.space_files import about, read_space, typed_value
from harness.workspace.records import Protocol, Rules
from recommenders.errors import InputError
from recommenders.names import find_name, match_name
from recommenders.registry import model_class, model_name
from recommenders.scenarios import SCENARIOS

MAX_BYTES = 100_000


def _entries(key: str) -> BeforeValidator:
    """One name, a list of names, or mappings that have the name under ``key``."""

    def spread(given: Any) -> object:
        entries = given if isinstance(given, list) else [given]
        return [entry if isinstance(entry, dict) else {key: entry} for entry in entries]

    return BeforeValidator(spread)


class ModelEntry(Declaration):
    model: str
    space: str | None = None
    set: dict[str, JsonValue] = Field(default_factory=dict)


class DataEntry(Declaration):
    dataset: str
    columns: str | None = None
    date_format: str | None = None
    target: str | None = None
    split_seed: NonNegativeInt = 0


class Group(Declaration):
    scenario: str | None = None
    protocol: str | None = None
    datasets: Annotated[list[DataEntry], _entries("dataset")] = Field(default_factory=list)
    models: Annotated[list[ModelEntry], _entries("model")] = Field(default_factory=list)


class SuiteFile(Group):
    """Its own four keys of a group are the defaults of its groups, or else its only group."""

    format: Literal[1] = 1
    description: str | None = None
    trials: PositiveInt = 30
    seeds: PositiveInt = 5
    top: PositiveInt = 1
    sampler: str = "tpe"
    pruner: str = "asha"
    grace: PositiveInt = GRACE_EPOCHS
    metric: str = Rules().metric
    max_epochs: PositiveInt = Rules().max_epochs
    patience: PositiveInt = Rules().patience
    trial_time_limit: Annotated[str, BeforeValidator(str)] | None = None
    keep_seen: bool = False
    groups: list[Group] = Field(default_factory=list)

    def whole_groups(self) -> list[Group]:
        return [
            group.model_copy(update={name: value or getattr(self, name) for name, value in group})
            for group in self.groups or [Group()]
        ]

    @model_validator(mode="after")
    def _no_empty_group(self) -> Self:
        if not all(group.models and group.datasets for group in self.whole_groups()):
            raise ValueError("a suite needs models and datasets, at the top or in each of its groups")
        return self


@dataclass(frozen=True)
class SuiteCell:
    request: SweepRequest
    dataset: str  # its name

    def __str__(self) -> str:
        scenario = self.request.data.scenario
        return f"{self.request.model} on {self.dataset}" + (f" ({scenario})" if scenario else "")


@dataclass(frozen=True)
class Suite:
    cells: list[SuiteCell]
    trials: int
    seeds: int
    top: int
    sampler: str


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped("search_spaces") / "suites").glob("*.yaml"))}


def read_suite(typed: str, data_dir: Path | None, rule_changes: dict[str, object]) -> Suite:
    """A slip in the file is an error. Data that cannot be had is not: that is found out cell by cell."""
    path = Path(typed).expanduser()
    if not (path.suffix or path.is_file()):
        path = shipped_suites()[match_name(typed, shipped_suites(), "suite")]
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a suite can have {MAX_BYTES:,} bytes, and this file has more.")
    file = read_declaration(path, SuiteFile)
    with about(path):
        own = Rules(
            metric=metric_name(_beside(path, file.metric)),
            max_epochs=file.max_epochs,
            patience=file.patience,
            time_limit=seconds(file.trial_time_limit),
            hide_seen=not file.keep_seen,
        )
        rules = Rules.model_validate(own.model_dump() | rule_changes)
        check_metric(rules.metric)
        cells = [cell for group in file.whole_groups() for cell in _cells(group, file, rules, path, data_dir)]
        return Suite(cells, file.trials, file.seeds, file.top, match_name(file.sampler, SAMPLERS, "sampler"))


def narrowed(
    cells: Sequence[SuiteCell], scenarios: Sequence[str], models: Sequence[str], datasets: Sequence[str]
) -> list[SuiteCell]:
    def allowed(typed: Sequence[str], known: Collection[str], kind: str) -> Collection[str]:
        return {match_name(name, known, f"{kind} in this suite") for name in typed} or known

    known = dict.fromkeys(cell.request.model for cell in cells)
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
    return kept


def _cells(group: Group, file: SuiteFile, rules: Rules, path: Path, data_dir: Path | None) -> Iterator[SuiteCell]:
    pruner = match_name(file.pruner, PRUNERS, "pruner")
    protocol = group.protocol and match_name(group.protocol, get_args(Protocol), "protocol")
    names = [model_name(_beside(path, entry.model)) for entry in group.models]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is listed twice, which would give it twice the budget.")
    # Left to their own defaults, a sequential model and one that fits several scenarios would not share a column.
    common = [scenario for scenario in SCENARIOS if all(scenario in model_class(name).scenarios for name in names)]
    scenario = (
        match_name(group.scenario, SCENARIOS, "scenario") if group.scenario else common[0] if len(common) == 1 else None
    )
    for data in group.datasets:
        own = not find_name(data.dataset, card_paths()) and (path.parent / data.dataset).exists()
        place = str(path.parent / data.dataset) if own else data.dataset
        request = DataRequest(place, data_dir, scenario, protocol, **data.model_dump(exclude={"dataset"}))
        dataset = find_source(place, data_dir, data.target).card.name
        for name, entry in zip(names, group.models, strict=True):
            config, space = model_class(name).config_class, path.parent / entry.space if entry.space else None
            fixed = {}
            for key, value in entry.set.items():
                with about(f"{name}: set.{key}"):
                    fixed[key] = typed_value(config, config.setting_name(key), _beside(path, value))
            if space:
                read_space(space, config)
            yield SuiteCell(SweepRequest(name, request, rules, fixed, space, pruner, file.grace), dataset)


def _beside(suite: Path, value: Any) -> Any:
    """A Python file that a suite names is looked for from the suite's folder."""
    return str(suite.parent / value) if isinstance(value, str) and ".py:" in value else value
