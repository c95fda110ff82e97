"""EASE: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019, arXiv 1905.03375.

B minimises |X - X B|^2 + l2 |B|^2 with a zero diagonal, for the binary training matrix X. With P = (X'X + l2 I)^-1,

    B[i, j] = -P[i, j] / P[j, j] for i != j,

and a history x scores x B. The inverse is taken in float64.

It needs 20 bytes for each pair of items: 2 GB at 10,000 items, and 50 GB at 50,000.
"""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.neighbours import product_blocks
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Stage, Step


class EaseConfig(ModelConfig):
    l2: PositiveFloat = 500.0
    """The weight of the penalty on B."""


class Ease(Recommender[EaseConfig]):
    """A linear item-to-item autoencoder, solved in closed form."""

    config_class = EaseConfig
    scenarios = (*COLLABORATIVE, "sequential")
    cold_start = ("users",)
    deterministic = True

    def __init__(self, config: EaseConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.weights = nn.Buffer(torch.zeros(data.item_count, data.item_count))

    @classmethod
    def memory_needed(cls, config: EaseConfig, data: TrainingData) -> int:
        return (4 + 2 * 8) * data.item_count**2  # the weights, and two float64 matrices at a time

    def stages(self) -> Sequence[Stage]:
        return [Stage("solve", [Step(self.solve)], After(1))]

    def solve(self) -> None:
        matrix = binary_rows(self.data.histories, self.data.item_count)
        square = torch.empty_like(self.weights, dtype=torch.float64)
        for items, counts in product_blocks(matrix.transposed, matrix):
            square[items] = counts
        square.diagonal().add_(self.config.l2)
        square = torch.linalg.cholesky(square)  # each matrix takes the name of the last, which frees it
        square = torch.cholesky_inverse(square)
        self.weights.copy_(square.div_(-square.diagonal())).fill_diagonal_(0)

    def score(self, queries: Queries) -> Tensor:
        return binary_rows(queries.histories, self.data.item_count) @ self.weights
