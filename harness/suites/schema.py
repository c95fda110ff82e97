"""The keys that a suite's file may have. docs/reference/keys.md is generated from them."""

from collections.abc import Collection
from dataclasses import fields
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    create_model,
    model_validator,
)

from harness.declarations import Declaration
from harness.requests import DataRequest, FinalRequest, RuleRequest, Search
from harness.workspace.suites import ReportStyle
from recommenders.commands import ExportFormat


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _entries(key: str) -> BeforeValidator:
    """One name, a list of names, or mappings that have the name under ``key``."""

    def spread(given: Any) -> object:
        return [entry if isinstance(entry, dict) else {key: entry} for entry in _listed(given)]

    return BeforeValidator(spread)


def _words(given: Any) -> Any:
    """Only their form is checked. recommenders/commands.py reads them again, as they were typed."""
    if not isinstance(given, list):
        raise ValueError("no shell runs it, so list its words, as in [python, main.py, --seed, '{seed}']")
    if any(isinstance(word, dict | list) for word in given):
        raise ValueError("put each word that has braces or brackets in quotes, as in '{seed}'")
    return given


Commas = Annotated[str | None, BeforeValidator(lambda given: ",".join(map(str, _listed(given))))]
OneOrMore = BeforeValidator(_listed)
Protocols = Annotated[list[str | dict[str, Any]], OneOrMore]


class ModelEntry(Declaration):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    example = "{model: FILE.py:CLASS, name: Ours, space: space.yaml, set: {hidden: 64}}"

    model: str | None = None
    """A built-in model, or your own as FILE.py:CLASS."""
    command: Annotated[list[Any] | None, BeforeValidator(_words)] = None
    """In place of ``model``: a program and its arguments, which can hold ``{data}``, ``{part}``, ``{lists}``,
    ``{length}``, ``{seed}`` and settings such as ``{lr}``."""
    format: ExportFormat = "csv"
    """With ``recbole``, a command's ``{data}`` has RecBole's atomic files too."""
    deterministic: bool = False
    """Whether a command's lists are the same in every run, so that its final has one seed."""
    diffusion: bool = False
    """Whether the verdict counts a command as a diffusion model."""
    name: str | None = None
    """The name of its row. A group cannot list a row twice."""
    parent: str | None = Field(None, alias="from")
    """The name of an earlier entry, of which this is an ablation. It takes over that entry's winning config."""
    retune: bool = False
    """Whether an ablation is tuned afresh instead, over its parent's space."""
    config: Literal["tuned"] | None = None
    """Takes the config that ships for this data, and searches nothing."""
    space: str | None = None
    """``paper``, ``wide`` or a file, in place of the suite's."""
    preset: str | None = None
    """A preset of the model, laid over the dataset's."""
    set: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that are fixed, and so not searched."""
    tries: Annotated[list[dict[str, JsonValue] | Literal["tuned"]], OneOrMore] = Field(
        default_factory=list, alias="try"
    )
    """A config, or a list of them, to train before the sampler's. ``tuned`` stands for those that ship."""

    @model_validator(mode="after")
    def _says_what_to_run(self) -> Self:
        if not (self.model or self.command or self.parent):
            raise ValueError("an entry needs `model`, `command`, or `from` with the name of an earlier entry")
        if self.command and (self.model or self.parent or self.config or self.preset):
            raise ValueError("`command` takes the place of `model`, `from`, `config` and `preset`")
        if self.command and (not self.name or ":" in self.name):
            raise ValueError("an entry with `command` needs a `name`, without a colon")
        if not self.command and self.model_fields_set & {"format", "deterministic", "diffusion"}:
            raise ValueError("`format`, `deterministic` and `diffusion` go with `command`")
        if self.parent and not self.name:
            raise ValueError("an entry with `from` needs a `name` of its own")
        if self.config and (self.parent or self.space or self.preset or self.set or self.tries):
            raise ValueError("`config: tuned` takes the place of `from`, `space`, `preset`, `set` and `try`")
        if self.retune and not self.parent:
            raise ValueError("`retune` goes with `from`")
        if self.parent and not self.retune and (self.space or self.preset or self.tries):
            raise ValueError("`from` takes over a config, so `space`, `preset` and `try` need `retune: true`")
        return self


def _keys_of(*requests: type, without: Collection[str]) -> Any:
    """A base class with a key for each of the flags of these ``requests``, so that the two cannot drift apart."""
    keys: dict[str, Any] = {}
    for flag in (flag for request in requests for flag in fields(request) if flag.name not in without):
        kind, option = get_args(flag.type)
        kind = Commas if str(option.metavar).endswith(",...") else kind
        alias = "trial_time_limit" if flag.name == "time_limit" else None
        keys[flag.name] = (kind, Field(flag.default, alias=alias, ge=option.min, description=option.help))
    return create_model("Keys", __base__=_Keys, **keys)


class _Keys(Declaration):
    model_config = ConfigDict(coerce_numbers_to_str=True)


DataKeys = _keys_of(DataRequest, without={"dataset", "data_dir", "scenario", "protocol"})
# A suite ends each sweep with a final, so none may pause. And only a flag may send the data elsewhere.
SharedKeys = _keys_of(Search, RuleRequest, FinalRequest, without={"time_budget", "upload_data"})


class DataEntry(DataKeys):  # type: ignore[misc, valid-type]
    example = "{dataset: ratings.csv, date_format: s}"

    dataset: str


class Group(Declaration):
    example = "{scenario: cf, datasets: [ml-100k], models: [FILE.py:CLASS]}"

    scenario: str | None = None
    """By default it is the one that all the models share, if there is just one, and otherwise each model's own."""
    protocols: Protocols = Field(default_factory=list, validation_alias=AliasChoices("protocol", "protocols"))
    """A preset, a file, or a mapping with a protocol's keys. With a list of them, every row runs under each. By default
    it is the dataset's."""
    datasets: Annotated[list[DataEntry], _entries("dataset")] = Field(default_factory=list)
    """Names or paths, or mappings with the keys of a dataset's entry."""
    models: Annotated[list[ModelEntry], _entries("model")] = Field(default_factory=list)
    """Names, or mappings with the keys of a model's entry."""


class SuiteFile(SharedKeys, Group):  # type: ignore[misc, valid-type]
    """Its own four keys of a group are the defaults of its groups, or else its only group."""

    format: Literal[1] = 1
    """The version of the file's format."""
    description: str | None = None
    """Free text."""
    controls: bool = False
    """Whether each diffusion model gets a further row, with its control."""
    groups: list[Group] = Field(default_factory=list)
    """For a suite that spans scenarios, mappings with ``scenario``, ``protocol``, ``datasets`` and ``models``. A key
    that a group leaves out is taken from the top level."""
    report: ReportStyle = Field(default_factory=ReportStyle)
    """The layout of the report."""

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
