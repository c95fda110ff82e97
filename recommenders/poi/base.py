"""What the models that learn from check-ins share: their settings, their checks and their examples."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.config import GradientConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.layers.geography import unit_vectors
from recommenders.poi.batches import NextVisits, next_visits
from recommenders.sequential.batches import prefix_count
from recommenders.stages import Objective, OnValidation, Pass, Stage


class CheckInConfig(GradientConfig):
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 64
    """The width of the venue vectors."""
    history: PositiveInt = 100
    """The number of latest check-ins that a query keeps."""


ConfigT = TypeVar("ConfigT", bound=CheckInConfig)


class CheckInRecommender(Recommender[ConfigT]):
    """Every check-in but a user's first is an example. A model writes ``loss``, and ``score`` or ``scorer``."""

    scenarios = ("poi",)

    @classmethod
    def check(cls, config: ConfigT, data: TrainingData) -> None:
        if data.coordinates is None:
            raise InputError(f"{cls.__name__} needs the latitude and longitude of each venue.")
        if data.histories.times is None:
            raise InputError(
                f"{cls.__name__} needs the time of each check-in, and this data has only their order. "
                "Give it a timestamp column, or use visit-count or popularity, which need none."
            )
        if not (data.histories.lengths > 1).any():
            raise InputError(f"{cls.__name__} learns from order, and no user has two training events.")

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[NextVisits]:
        return next_visits(data, batch_size, self.config.history)

    def objective(self) -> Objective:
        config = self.config
        return Objective("train", self.loss, list(self.parameters()), config.lr, config.weight_decay, l2=config.l2)

    def stages(self) -> Sequence[Stage]:
        epoch = [Pass(self.examples, self.config.batch_size, [self.objective()])]
        return [Stage("train", epoch, OnValidation(self.config.check_every))]


def venue_places(data: TrainingData) -> Tensor:
    assert data.coordinates is not None
    return unit_vectors(data.coordinates)


def largest_batch(config: CheckInConfig, data: TrainingData) -> tuple[int, int]:
    """Its examples, and the most visits that one of them can have."""
    return min(config.batch_size, prefix_count(data)), min(config.history, int(data.histories.lengths.max()))
