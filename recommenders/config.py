"""Typed model settings. An unknown or impossible setting is an error, never ignored."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, get_args

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import match_name

Dropout = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class ModelConfig(BaseModel):
    """A model's settings, as a frozen pydantic model. A closed-form model's config subclasses it directly."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    pluggable: ClassVar[tuple[plugins.Kind, ...]] = ()  # the settings that also take the name of a user's function
    earlier_values: ClassVar[Mapping[str, object]] = {}
    """For each setting that was added later, the value at which the model behaves as it did without it. A stored config
    that lacks the setting is read with this value, which need not be the default."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A subclass's ``earlier_values`` add to those of its parents."""
        super().__pydantic_init_subclass__(**options)
        declared = (vars(parent).get("earlier_values", {}) for parent in reversed(cls.__mro__))
        cls.earlier_values = {name: value for values in declared for name, value in values.items()}

    @field_validator("*", mode="wrap")
    @classmethod
    def _built_in_or_own(cls, value: object, built_in: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        try:
            return built_in(cls.listed_choice(info.field_name, value))
        except ValidationError as error:
            if name := cls.own_value(info.field_name, value):
                return name
            if isinstance(value, str) and any(one["type"] in ("list_type", "tuple_type") for one in error.errors()):
                return built_in(_typed_list(value))
            raise

    @classmethod
    def listed_choice(cls, setting: str | None, value: object) -> object:
        """The choice that a typed value spells, or else the value. Pydantic would not take "3" for Literal[2, 3]."""
        choices = get_args(cls.model_fields[setting].annotation) if setting else ()
        return next((choice for choice in choices if isinstance(choice, int) and str(choice) == value), value)

    @classmethod
    def own_value(cls, setting: str | None, value: object) -> str | None:
        """The name of the plugin that the value means, which is then loaded."""
        for kind in cls.pluggable:
            if kind == setting and isinstance(value, str) and (name := plugins.own_name(kind, value)):
                plugins.load(kind, name)
                return name
        return None

    @classmethod
    def setting_name(cls, typed: str) -> str:
        return match_name(typed, cls.model_fields, "setting")

    @classmethod
    def from_layers(cls, *layers: Mapping[str, object]) -> Self:
        """The defaults, overridden by each layer in turn."""
        settings = {cls.setting_name(key): value for layer in layers for key, value in layer.items()}
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError(f"Invalid setting: {describe(error)}.") from None

    @classmethod
    def from_stored(cls, stored: Mapping[str, object], *layers: Mapping[str, object]) -> Self:
        """The config of a record, which may be older than some of the settings, overridden by each layer in turn."""
        return cls.from_layers(cls.earlier_values, stored, *layers)


class GradientConfig(ModelConfig):
    """The settings of every model that is trained by gradient descent."""

    lr: PositiveFloat = 1e-3
    """AdamW's learning rate."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay. Searches vary ``l2`` instead, since in float32 1 - lr * decay rounds to 1 over most of
    Eval4DiRec's grid."""
    batch_size: PositiveInt = 1024
    """The number of examples in a training batch."""
    check_every: PositiveInt = 1
    """The number of epochs between two validation checks."""


def _typed_list(text: str) -> object:
    """A list as it is typed in a flag: ``[32, 16]`` or ``32,16``. Its entries stay text."""
    try:
        entries = yaml.load(f"[{text}]", yaml.BaseLoader)
    except yaml.YAMLError:
        raise ValueError("write a list as [32,16]") from None
    return entries[0] if len(entries) == 1 and isinstance(entries[0], list) else entries


def describe(error: ValidationError, kind: type[BaseModel] | None = None) -> str:
    """Pydantic's findings on one line. Given the ``kind`` that was validated, it names the keys that are allowed."""
    findings = []
    unknown: dict[tuple[int | str, ...], list[str]] = {}
    for finding in error.errors():
        if kind and finding["type"] == "extra_forbidden":
            unknown.setdefault(finding["loc"][:-1], []).append(str(finding["loc"][-1]))
            continue
        problem = finding["msg"].removeprefix("Value error, ")
        given = f" (got {finding['input']!r})" if isinstance(finding["input"], str | int | float) else ""
        findings.append(f"{_dotted(finding['loc'])}: {problem}{given}" if finding["loc"] else problem)
    if kind:
        findings += [_unknown_keys(kind, place, keys) for place, keys in unknown.items()]
    return "; ".join(findings)


def _dotted(place: Sequence[int | str]) -> str:
    return ".".join(map(str, place))


def _keys(kind: type[BaseModel]) -> dict[str, object]:
    """The type of each key, under the name that a file gives it."""
    return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}


def _model_within(annotation: object) -> type[BaseModel] | None:
    """The model in a type such as ``list[Layout] | None``."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)


def _unknown_keys(kind: type[BaseModel], place: Sequence[int | str], keys: Sequence[str]) -> str:
    """A model can show how it is written, in a class variable ``example``."""
    for step in place:  # a position in a list, or a name of the user's own, stays in the same model
        kind = _model_within(_keys(kind).get(str(step))) or kind
    named = ", ".join(_dotted([*place, key]) for key in keys)
    nearest = difflib.get_close_matches(keys[0], _keys(kind), n=1, cutoff=0.7)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    example = getattr(kind, "example", None)
    allowed = ", ".join(_keys(kind)) + (f", as in `{example}`" if example else "")
    return f"{named}: there is no such key.{hint} The keys here are {allowed}"
