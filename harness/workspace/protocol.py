"""A protocol as it applies to one scenario: which rows are kept, how they are split, and how they are asked for."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt, model_validator

from harness.metric_names import LARGEST_CUTOFF
from harness.workspace.files import Part
from recommenders.names import find_name

SPLITS = ("user-time", "user-random", "leave-one-out", "global-time")
QUERIES = ("each-event", "last", "together")

Share = Annotated[float, Field(gt=0, lt=1)]
QueryKind = Literal["each-event", "last", "together"]


def _spelt_as(choices: tuple[str, ...]) -> BeforeValidator:
    return BeforeValidator(lambda typed: (isinstance(typed, str) and find_name(typed, choices)) or typed)


class Core(Part):
    """The fewest rows that a user and an item must have."""

    users: PositiveInt = 1
    items: PositiveInt = 1
    one_pass: bool = False  # see filters.one_pass_core


class SplitRule(Part):
    by: Annotated[Literal["user-time", "user-random", "leave-one-out", "global-time"], _spelt_as(SPLITS)] = "user-time"
    validation: Share = 0.1
    test: Share = 0.2
    rounding: Literal["nearest", "down"] = "nearest"  # of a user's shares; see splits.held_out_sizes
    nested: bool = False  # see splits.by_global_time

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("the shares of validation and test leave nothing to train on")
        return self


class Protocol(Part):
    name: str = Field(min_length=1, max_length=80)
    min_rating: FiniteFloat | None = None
    max_rating: FiniteFloat | None = None  # data with higher ratings is on another scale, and is refused
    core: Core = Field(default_factory=Core)
    keep_repeats: bool = False
    split: SplitRule = Field(default_factory=SplitRule)
    queries: Annotated[QueryKind, _spelt_as(QUERIES)] = "each-event"  # in the sequential and POI scenarios
    hide_seen: bool | None = None  # by default, unless repeats are kept
    refit: bool = False
    cutoffs: list[Annotated[int, Field(ge=1, le=LARGEST_CUTOFF)]] = Field(default_factory=list, max_length=10)

    @property
    def hides(self) -> bool:
        return not self.keep_repeats if self.hide_seen is None else self.hide_seen

    @model_validator(mode="after")
    def _hides_no_answer(self) -> Self:
        if self.keep_repeats and self.hides:
            raise ValueError("hide_seen would hide the repeats that keep_repeats makes answers")
        return self
