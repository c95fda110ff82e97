"""A protocol as it applies to one scenario: which rows are kept, how they are split, and how they are asked for."""

from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt, model_validator

from harness.metric_names import LARGEST_CUTOFF
from harness.workspace.files import Part
from recommenders.names import find_name

Share = Annotated[float, Field(gt=0, lt=1)]
SplitKind = Literal["user-time", "user-random", "leave-one-out", "global-time", "users", "items"]
QueryKind = Literal["each-event", "last", "together"]
ColdStart = Literal["users", "items"]  # what a split holds out whole
FOLD_IN = 0.8


def _spelt_as(choices: tuple[str, ...]) -> BeforeValidator:
    return BeforeValidator(lambda typed: (isinstance(typed, str) and find_name(typed, choices)) or typed)


class Core(Part):
    """The fewest rows that a user and an item must have."""

    example: ClassVar = "{users: 10, items: 5}"

    users: PositiveInt = Field(1, description="The fewest rows that a user must have.")
    items: PositiveInt = Field(1, description="The fewest rows that an item must have.")
    one_pass: bool = Field(False, description="True for the one-pass filter of eval4direc, in place of a true core.")


class SplitRule(Part):
    example: ClassVar = "{by: global-time, validation: 0.1, test: 0.2}"

    by: Annotated[SplitKind, _spelt_as(get_args(SplitKind))] = Field(
        "user-time", description="One of user-time, user-random, leave-one-out, global-time, users and items."
    )
    validation: Share = Field(0.1, description="The share for validation: of rows or, by users or items, of those.")
    test: Share = Field(0.2, description="The share for test, counted in the same way.")
    rounding: Literal["nearest", "down"] = Field(
        "nearest", description="How shares are rounded: to the nearest, or down as eval4direc does."
    )
    nested: bool = Field(False, description="In global time, whether validation's share is of the rows before test.")
    fold_in: Share | Annotated[int, Field(strict=True, ge=1)] = Field(
        FOLD_IN, description="By users, the share or the number of a held-out user's first rows that are their history."
    )

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("the shares of validation and test leave nothing to train on")
        if self.fold_in != FOLD_IN and self.by != "users":
            raise ValueError("fold_in goes with `by: users`")
        return self


class Protocol(Part):
    example: ClassVar = "{extends: standard, core: 10, split: {by: global-time}}"

    name: str = Field(min_length=1, max_length=80, description="Its name in tables, which by default is its file's.")
    min_rating: FiniteFloat | None = Field(None, description="The lowest rating that is kept.")
    max_rating: FiniteFloat | None = Field(None, description="The top of the scale, above which data is refused.")
    core: Core = Field(default_factory=Core, description="The fewest rows of users and items, or one number for both.")
    keep_repeats: bool = Field(False, description="In sequential and POI, whether a user's repeats of an item stay.")
    split: SplitRule = Field(default_factory=SplitRule, description="How the rows are split, or just its kind.")
    queries: Annotated[QueryKind, _spelt_as(get_args(QueryKind))] = Field(
        "each-event", description="In sequential and POI, which held-out rows are asked: each-event, last or together."
    )
    hide_seen: bool | None = Field(
        None, description="Whether a user's earlier items are hidden, as they are unless repeats are kept."
    )
    refit: bool = Field(False, description="Whether a winner trains on the validation rows too before its test.")
    cutoffs: list[Annotated[int, Field(ge=1, le=LARGEST_CUTOFF)]] = Field(
        default_factory=list, max_length=10, description="Further cut-offs of every metric, and the report's columns."
    )

    @property
    def cold_start(self) -> ColdStart | None:
        return next((kind for kind in get_args(ColdStart) if kind == self.split.by), None)

    @property
    def hides(self) -> bool:
        return not self.keep_repeats if self.hide_seen is None else self.hide_seen

    @model_validator(mode="after")
    def _hides_no_answer(self) -> Self:
        if self.keep_repeats and self.hides:
            raise ValueError("hide_seen would hide the repeats that keep_repeats makes answers")
        return self
