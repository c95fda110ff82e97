"""Popularity: an item's score is its number of training rows, whoever asks."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from recommenders.base import ColdStart, ConfigT, Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.scenarios import SCENARIOS
from recommenders.stages import After, Stage, Step


class Popularity(Recommender[ConfigT]):
    """The most frequent training items, for everyone."""

    config_class = ModelConfig
    scenarios = SCENARIOS
    cold_start: ClassVar[ColdStart] = ("users", "items")  # new items tie, so it shows what chance scores
    deterministic = True
    personalised = False

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self.counts = nn.Buffer(torch.zeros(data.item_count))

    def stages(self) -> Sequence[Stage]:
        return [Stage("count", [Step(self.count)], After(1))]

    def count(self) -> None:
        _, items = self.data.histories.pairs()
        self.counts.copy_(torch.bincount(items, minlength=self.data.item_count))

    def score(self, queries: Queries) -> Tensor:
        return self.counts.expand(len(queries), -1)
