"""Reads the file of a search space, built in or a user's own. docs/search.md describes it."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from harness.declarations import Declaration, about, read_yaml
from harness.search.expressions import Expression
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Axis, Range
from recommenders.config import ModelConfig
from recommenders.errors import InputError

MAX_VALUES = 1000  # on one axis
UNSET = ("", "~", "null", "none")


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [] if value.casefold() in UNSET else [value]
    return value


class _File(Declaration):
    example = "axes: {lr: {low: 1e-4, high: 1e-2, log: true}, hidden: [64, 128]}"

    format: Literal["1"] = "1"
    """The version of the file's format."""
    extends: str | None = None
    """The model's name, or that of the built-in model that it subclasses. Its built-in axes are then searched too,
    except those that the file replaces."""
    reference: bool = False
    """Whether trial 0 is the reference trial, with the model's defaults and the dataset's preset."""
    axes: Annotated[Any, BeforeValidator(_listed)] = Field(default_factory=list)
    """The settings to search. Each has a list of choices, one value, a mapping, or nothing for its built-in grid.
    Numbers are sorted and searched as ordered, and ``null`` is the unset value."""
    grids: dict[str, Any] = Field(default_factory=dict)
    """The values of axes that ``axes`` only names. This makes a copy of a built-in file a valid space."""
    watch: dict[str, Any] = Field(default_factory=dict)
    """For a setting that affects scoring alone, the choice at which training validates."""
    presets: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For each dataset's name, settings that are laid over the built-in preset. They apply to whatever is not an axis.
    """
    constraints: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    """Conditions that every trial but the reference must meet."""


class _Entry(Declaration):
    example = "{low: 1e-4, high: 1e-2, log: true}"

    values: Any = None
    """The choices, of which there can be 1,000."""
    low: str | None = None
    """The lower end of a range, which includes both ends. It has only whole numbers if the setting is one."""
    high: str | None = None
    """The upper end of a range."""
    log: bool = False
    """Whether the range is uniform in the logarithm."""
    step: Annotated[Decimal, Field(ge=1e-30, le=1e30)] | None = None
    """Turns the range into the choices low, low + step, and so on up to high."""
    when: str | None = None
    """A condition under which the axis applies. Otherwise the setting keeps the reference's value. It can name another
    conditional axis only if that comes earlier in the file."""


@dataclass
class SpaceFile:
    """A file's content, in the model's own names and types."""

    path: Path
    extends: str | None = None
    reference_trial: bool = False
    axes: dict[str, Axis | None] = field(default_factory=dict)  # None stands for the built-in grid
    conditions: dict[str, str] = field(default_factory=dict)
    constraints: list[str] = field(default_factory=list)
    watch: Settings = field(default_factory=dict)  # the values of scoring axes at which training validates
    presets: dict[str, Settings] = field(default_factory=dict)


def read_space(path: Path, config: type[ModelConfig]) -> SpaceFile:
    with about(path, _File):
        file = _File.model_validate(read_yaml(path, as_text=True))
    with about(path):
        space = SpaceFile(path, file.extends, file.reference)
        grids = {config.setting_name(name): values for name, values in file.grids.items()}
        if isinstance(file.axes, list) and not all(isinstance(name, str) for name in file.axes):
            raise InputError("axes: write each axis as `lr: [1e-4, 1e-3]`, without a dash in front.")
        for typed, given in (file.axes if isinstance(file.axes, dict) else dict.fromkeys(file.axes)).items():
            with about(f"axes.{typed}", _Entry):
                name = config.setting_name(typed)
                if name in space.axes:
                    raise InputError(f"{name} is given twice.")
                given = grids.pop(name, None) if given is None else given
                entry = _Entry.model_validate(
                    given if isinstance(given, dict) else {"values": None if given in ("", "~", "null") else given}
                )
                space.axes[name] = _axis(config, name, entry)
                if entry.when is not None:
                    space.conditions[name] = _condition(config, entry.when)
        if grids:
            raise InputError(f"grids.{next(iter(grids))}: `axes` does not list it.")
        with about("constraints"):
            space.constraints = [_condition(config, text) for text in file.constraints]
        with about("watch"):
            space.watch = _typed_settings(config, file.watch)
        for dataset, preset in file.presets.items():
            with about(f"presets.{dataset}"):
                space.presets[dataset] = _typed_settings(config, preset)
    return space


def _condition(config: type[ModelConfig], text: str) -> str:
    """A misspelt choice, as in ``schedule != 'cosin'``, would rule nothing out."""
    expression = Expression(text, config.setting_name)
    for name, choice in expression.choices:
        with about(f"'{expression.text}' names no choice of {name}"):
            meant = typed_value(config, name, choice)
            if meant != choice:
                raise InputError(f"write {meant!r} in place of {choice!r}.")
    return expression.text


def _typed_settings(config: type[ModelConfig], given: dict[str, Any]) -> Settings:
    named = {config.setting_name(name): value for name, value in given.items()}
    return {name: typed_value(config, name, value) for name, value in named.items()}


def typed_value(config: type[ModelConfig], name: str, value: object) -> JsonValue:
    """As that one setting takes it, whatever the others are."""
    setting: Any = config.model_fields[name]
    adapter: TypeAdapter[Any] = TypeAdapter(
        Annotated[setting.annotation, setting], config=ConfigDict(allow_inf_nan=False)
    )
    try:
        converted = adapter.validate_python(config.listed_choice(name, value))
    except ValidationError:
        if own := config.own_value(name, value):
            return own
        if not (isinstance(value, str) and value.casefold() in UNSET):
            raise
        converted = adapter.validate_python(None)
    dumped: JsonValue = adapter.dump_python(converted, mode="json")
    return dumped


def _axis(config: type[ModelConfig], name: str, entry: _Entry) -> Axis | None:
    convert = partial(typed_value, config, name)
    if entry.model_fields_set & {"low", "high", "log", "step"}:
        if entry.values is not None or entry.low is None or entry.high is None:
            raise InputError("give either `values`, or both `low` and `high`.")
        return _range(convert(entry.low), convert(entry.high), entry)
    if entry.values is None:
        return None
    given = entry.values if isinstance(entry.values, list) else [entry.values]
    if not 1 <= len(given) <= MAX_VALUES:
        raise InputError(f"an axis takes 1 to {MAX_VALUES:,} values, and this has {len(given):,}.")
    values: list[Any] = list(map(convert, given))
    if repeated := [value for value in values if values.count(value) > 1]:
        raise InputError(f"{repeated[0]} is listed twice. Commas part the values, and decimals take a point.")
    # Numbers are searched as ordered, and the order in the file should not make another sweep.
    return sorted(values, key=lambda value: (value is None, isinstance(value, str), value))


def _range(low: JsonValue, high: JsonValue, entry: _Entry) -> Axis:
    if not (isinstance(low, int | float) and isinstance(high, int | float)) or isinstance(low, bool):
        raise InputError("only a number can have a range. List its values.")
    if not low < high < 1e15:
        raise InputError(f"low ({low}) must be below high ({high}), and high below 1e15.")
    integer, step = isinstance(low, int) and isinstance(high, int), entry.step
    if entry.log and (low <= 0 or step):
        raise InputError("a log range needs a low above 0, and takes no step.")
    if step is None and integer and not entry.log and high - low < MAX_VALUES:
        step = Decimal(1)
    if step is None:
        return Range(low=low, high=high, log=entry.log, integer=integer)
    if integer and step != step.to_integral_value():
        raise InputError(f"this setting is a whole number, so its step cannot be {step}.")
    first = Decimal(str(low))  # so that three steps of 0.1 make 0.3
    count = math.floor((Decimal(str(high)) - first) / step) + 1
    if count > MAX_VALUES:
        raise InputError(f"an axis takes 1 to {MAX_VALUES:,} values, and this step makes {count:,}.")
    return [(int if integer else float)(first + index * step) for index in range(count)]
