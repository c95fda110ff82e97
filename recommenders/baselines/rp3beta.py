"""RP3beta: Paudel et al., "Updatable, Accurate, Diverse, and Scalable Recommendations for Interactive Applications",
ACM TiiS 2016.

A walk goes from the user to an item, to another user, and to an item. Each step's probability, one over the degree d of
the node that it leaves, is raised to ``alpha``, and the item reached is penalised for its popularity:

    w(i, j) = sum over users v of both i and j of (d_i d_v)^-alpha / d_j^beta.

Item j scores d_u^-alpha times the sum of w(i, j) over the history's items i. ``neighbours`` is a later addition that
keeps only the largest w(i, j) of each i, for j != i; without it this is the paper's, and no matrix is stored. With
``normalise``, the w(i, j) that each i keeps are scaled to sum to one.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.hardware import waits_are_free
from recommenders.layers.neighbours import Divisor, Neighbours, times
from recommenders.layers.sparse import SparseMatrix
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Scorer, Stage, Step

WALKS_TOGETHER = 128  # on a CPU, so that they stay in its cache


class RP3BetaConfig(ModelConfig):
    earlier_values: ClassVar = {"normalise": False}

    alpha: NonNegativeFloat = 1.0
    """The exponent on each step's probability."""
    beta: NonNegativeFloat = 0.5
    """The exponent of the penalty on an item's popularity."""
    neighbours: PositiveInt | None = None
    """The number of weights that each item keeps. Unset, it keeps all."""
    normalise: bool = False
    """Whether those are scaled to sum to one. It needs a number of ``neighbours``."""

    @model_validator(mode="after")
    def _only_kept_weights_are_normalised(self) -> Self:
        if self.normalise and self.neighbours is None:
            raise ValueError("normalise needs a number of neighbours")
        return self


class RP3Beta(Recommender[RP3BetaConfig]):
    """A three-step random walk, with a penalty on popular items."""

    config_class = RP3BetaConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    deterministic = True

    def __init__(self, config: RP3BetaConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.interactions = binary_rows(data.histories, data.item_count)
        self.penalty = nn.Buffer(self.interactions.values.new_zeros(data.item_count))
        self.kept = Neighbours(data.item_count, config.neighbours) if config.neighbours else None

    @classmethod
    def memory_needed(cls, config: RP3BetaConfig, data: TrainingData) -> int:
        return Neighbours.bytes_needed(data.item_count, config.neighbours or 0)

    def stages(self) -> Sequence[Stage]:
        return [Stage("walk", [Step(self.walk)], After(1))]

    def _step(self, links: SparseMatrix) -> SparseMatrix:
        return links.with_values((links.row_sums() ** -self.config.alpha)[links.rows])

    def walk(self) -> None:
        links = self.interactions
        degrees = torch.bincount(links.columns, minlength=links.shape[1]).clamp(min=1).to(links.values)
        self.penalty.copy_(degrees**-self.config.beta)
        if self.kept is not None:
            to_user = links.with_values((degrees**-self.config.alpha)[links.columns]).to_scipy().T.tocsr()
            divisor = Divisor(column_factors=1 / self.penalty.numpy(force=True))
            self.kept.keep_product(to_user, self._step(links).to_scipy(), divisor)
            if self.config.normalise:
                self.kept.normalise()

    def scorer(self) -> Scorer:
        def start(queries: Queries) -> SparseMatrix:
            return self._step(binary_rows(queries.histories, self.data.item_count))

        if self.kept is not None:
            to_neighbours = times(self.kept.matrix())
            return lambda queries: to_neighbours(start(queries))
        to_user = self._step(self.interactions.transposed).transposed
        to_item = self._step(self.interactions).transposed

        def score(queries: Queries) -> Tensor:
            size = WALKS_TOGETHER if waits_are_free(self.penalty) else len(queries)
            ends = [(to_item @ (to_user @ rows.dense().T)).T for rows in start(queries).row_blocks(size)]
            return torch.cat(ends).mul_(self.penalty)

        return score
