"""FeatureKNN: nearest neighbours by item features, the content-based ItemKNN of Ferrari Dacrema et al., RecSys 2019.

The similarity s(j, i) of two different items is the cosine of their features, averaged over the modalities, and at
least 0. Each item j keeps its ``neighbours`` most similar items among those that can be in a history, and scores the
sum of s(j, i) over the history's items i. So an item needs no training row, and a user no vector.

``centre`` first subtracts each feature's mean, since all of a neural encoder's vectors share one direction. With
``normalise``, an item's similarities sum to one, and it scores the share of its neighbourhood that the user has.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.modalities import require_features
from recommenders.layers.neighbours import Neighbours, blocks, times
from recommenders.stages import After, Scorer, Stage, Step


class FeatureKNNConfig(ModelConfig):
    neighbours: PositiveInt = 50
    """The number of most similar items that each item keeps."""
    centre: bool = False
    """Whether each feature's mean is subtracted first."""
    normalise: bool = False
    """Whether each item's kept similarities are scaled to sum to one."""


class FeatureKNN(Recommender[FeatureKNNConfig]):
    """The items whose features are most like those of the history's."""

    config_class = FeatureKNNConfig
    scenarios = ("multimodal",)
    cold_start = ("users", "items")
    deterministic = True

    def __init__(self, config: FeatureKNNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.similar = Neighbours(data.item_count, config.neighbours)

    @classmethod
    def check(cls, config: FeatureKNNConfig, data: TrainingData) -> None:
        require_features(data, "FeatureKNN")

    @classmethod
    def memory_needed(cls, config: FeatureKNNConfig, data: TrainingData) -> int:
        copies = 2 * sum(features.nbytes for features in data.features.values())
        return copies + Neighbours.bytes_needed(data.item_count, config.neighbours)

    def stages(self) -> Sequence[Stage]:
        return [Stage("compare", [Step(self.compare)], After(1))]

    def unit_rows(self, features: Tensor) -> Tensor:
        """An item whose features are all zero has none, and stays like no other."""
        if self.config.centre:
            features = (features - features.mean(0)) * features.any(1, keepdim=True)
        return F.normalize(features)

    def compare(self) -> None:
        data = self.data
        joined = torch.cat([self.unit_rows(features) for features in data.features.values()], dim=1)

        def cosines(items: slice) -> Tensor:
            block = (joined[items] @ joined.T / len(data.features)).clamp_(min=0)  # (block, items)
            block.diagonal(items.start).zero_()
            block[:, data.item_count - data.new_items :] = 0
            return block

        self.similar.keep(map(cosines, blocks(data.item_count, data.item_count)))
        if self.config.normalise:
            self.similar.normalise()

    def scorer(self) -> Scorer:
        summed = times(self.similar.matrix().transposed)
        return lambda queries: summed(binary_rows(queries.histories, self.data.item_count))
