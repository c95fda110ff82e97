"""T-DiffRec: Wang et al., "Diffusion Recommender Model", SIGIR 2023, arXiv 2304.04971.

DiffRec on rows whose entries rise evenly from a user's oldest item to the newest. The weighted row is both the input
and the target. There is no sequence encoder, and no next-item target.

Unlike the authors' code (YiyanXu/DiffRec at d35a6c6), it weights a repeated item by its latest event, not by their sum.
It spaces the weights over the whole of a query's history, which at test includes the validation item.
"""

from typing import Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from recommenders.collaborative.diffrec import DiffRec, DiffRecConfig
from recommenders.inputs import Histories
from recommenders.layers.packing import Packing
from recommenders.layers.sparse import SparseMatrix
from recommenders.sequential.batches import event_items, latest


class TDiffRecConfig(DiffRecConfig):
    history: PositiveInt | None = None
    """The number of latest events that a row keeps. Unset, it keeps all."""
    oldest_weight: NonNegativeFloat = 0.1
    """The entry of the oldest item."""
    newest_weight: PositiveFloat = 1.0
    """The entry of the newest item."""

    @model_validator(mode="after")
    def _weights_rise(self) -> Self:
        if self.oldest_weight > self.newest_weight:
            raise ValueError("oldest_weight cannot exceed newest_weight")
        return self


class TDiffRec(DiffRec[TDiffRecConfig]):
    """DiffRec, with more weight on recent items."""

    config_class = TDiffRecConfig
    scenarios = ("sequential",)

    def rows(self, histories: Histories) -> SparseMatrix:
        config, width = self.config, self.data.item_count
        recent = latest(histories, config.history) if config.history else histories
        packing = Packing.of(recent.lengths)
        gaps = packing.spread(recent.lengths - 1)
        rise = (gaps - packing.ages) / gaps.clamp(min=1)
        weights = config.oldest_weight + (config.newest_weight - config.oldest_weight) * rise
        entries, events = torch.unique(packing.rows * width + event_items(recent, packing), return_inverse=True)
        weights = weights.new_zeros(len(entries)).scatter_reduce_(0, events, weights, "amax")  # the latest is largest
        return SparseMatrix(entries // width, entries % width, weights, (len(histories), width))
