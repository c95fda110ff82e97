"""Typed model settings. An unknown or impossible setting is an error, never ignored."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from recommenders.errors import InputError
from recommenders.names import match_name

Dropout = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class ModelConfig(BaseModel):
    """A model's settings. The defaults are its authors'."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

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


class GradientConfig(ModelConfig):
    """The settings of every model that is trained by gradient descent."""

    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    batch_size: PositiveInt = 1024
    check_every: PositiveInt = 1


def describe(error: ValidationError) -> str:
    """Pydantic's findings on one line."""
    findings = []
    for finding in error.errors():
        place = ".".join(map(str, finding["loc"]))
        problem = finding["msg"].removeprefix("Value error, ")
        given = f" (got {finding['input']!r})" if isinstance(finding["input"], str | int | float) else ""
        findings.append(f"{place}: {problem}{given}" if place else problem)
    return "; ".join(findings)
