"""The keys that a suite's file may have. docs/evaluation.md describes them."""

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


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _entries(key: str) -> BeforeValidator:
    """One name, a list of names, or mappings that have the name under ``key``."""

    def spread(given: Any) -> object:
        return [entry if isinstance(entry, dict) else {key: entry} for entry in _listed(given)]

    return BeforeValidator(spread)


Commas = Annotated[str | None, BeforeValidator(lambda given: ",".join(map(str, _listed(given))))]
OneOrMore = BeforeValidator(_listed)
Protocols = Annotated[list[str | dict[str, Any]], OneOrMore]


class ModelEntry(Declaration):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    example = "{model: FILE.py:CLASS, name: Ours, space: space.yaml, set: {hidden: 64}}"

    model: str | None = None
    name: str | None = None
    parent: str | None = Field(None, alias="from")
    retune: bool = False
    config: Literal["tuned"] | None = None
    space: str | None = None
    preset: str | None = None
    set: dict[str, JsonValue] = Field(default_factory=dict)
    tries: Annotated[list[dict[str, JsonValue]], OneOrMore] = Field(default_factory=list, alias="try")

    @model_validator(mode="after")
    def _says_what_to_run(self) -> Self:
        if not (self.model or self.parent):
            raise ValueError("an entry needs `model`, or `from` with the name of an earlier entry")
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
    protocols: Protocols = Field(default_factory=list, validation_alias=AliasChoices("protocol", "protocols"))
    datasets: Annotated[list[DataEntry], _entries("dataset")] = Field(default_factory=list)
    models: Annotated[list[ModelEntry], _entries("model")] = Field(default_factory=list)


class SuiteFile(SharedKeys, Group):  # type: ignore[misc, valid-type]
    """Its own four keys of a group are the defaults of its groups, or else its only group."""

    format: Literal[1] = 1
    description: str | None = None
    controls: bool = False
    groups: list[Group] = Field(default_factory=list)
    report: ReportStyle = Field(default_factory=ReportStyle)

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
