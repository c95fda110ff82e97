"""ItemKNN: Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", ACM TOIS 2004.

With n_i the users of item i and n_ij those of both, the cosine similarity of two different items is

    s(i, j) = n_ij / (sqrt(n_i n_j) + shrink).

Each item i keeps its ``neighbours`` most similar items, and with ``normalise`` their similarities are scaled to sum to
one. Item j scores the sum of s(i, j) over the history's items i. ``shrink`` is a later addition; 0 gives the paper's.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.neighbours import Neighbours, product_blocks
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Scorer, Stage, Step


class ItemKNNConfig(ModelConfig):
    neighbours: PositiveInt = 20
    shrink: NonNegativeFloat = 0.0
    normalise: bool = True


class ItemKNN(Recommender[ItemKNNConfig]):
    """The items most similar to those in the history."""

    config_class = ItemKNNConfig
    scenarios = (*COLLABORATIVE, "sequential")
    deterministic = True

    def __init__(self, config: ItemKNNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.similar = Neighbours(data.item_count, config.neighbours)

    @classmethod
    def memory_needed(cls, config: ItemKNNConfig, data: TrainingData) -> int:
        return Neighbours.bytes_needed(data.item_count, config.neighbours)

    def stages(self) -> Sequence[Stage]:
        return [Stage("compare", [Step(self.compare)], After(1))]

    def compare(self) -> None:
        matrix = binary_rows(self.data.histories, self.data.item_count)
        lengths = matrix.transposed.row_sums().clamp(min=1).sqrt()
        for items, shared in product_blocks(matrix.transposed, matrix):
            shared.diagonal(items.start).zero_()
            self.similar.keep(items, shared / (lengths[items, None] * lengths + self.config.shrink))
        if self.config.normalise:
            self.similar.values.copy_(F.normalize(self.similar.values, p=1))

    def scorer(self) -> Scorer:
        to_item = self.similar.matrix().transposed
        return lambda queries: (to_item @ queries.histories.dense(self.data.item_count).T).T
