"""Visit count: a venue's score is the number of times that the query's history visits it.

Among equal counts the more recent venue comes first. Venues that were never visited follow, by popularity.
"""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from recommenders.baselines.popularity import Popularity
from recommenders.config import ModelConfig
from recommenders.inputs import Queries
from recommenders.sequential.batches import latest


class VisitCountConfig(ModelConfig):
    earlier_values: ClassVar = {"history": None}

    history: PositiveInt | None = None
    """The number of latest check-ins that are counted. Unset, it counts all."""


class VisitCount(Popularity[VisitCountConfig]):
    """The user's own most visited venues."""

    config_class = VisitCountConfig
    scenarios = ("poi",)
    cold_start = ("users",)
    personalised = True

    def score(self, queries: Queries) -> Tensor:
        recent = latest(queries.histories, self.config.history) if self.config.history else queries.histories
        lengths, (rows, items) = recent.lengths, recent.pairs()
        # Both ties are settled by fractions below 1, which a float32 would lose beside a large count.
        positions = torch.arange(len(rows), device=rows.device) - (lengths.cumsum(0) - lengths)[rows]
        recency = positions.double() / lengths[rows]
        scores = (self.counts.double() / (self.counts.max() + 1)).repeat(len(queries))
        cells = rows * len(self.counts) + items
        scores.scatter_reduce_(0, cells, recency, "amax", include_self=False)
        return scores.index_add_(0, cells, torch.ones_like(recency)).view(len(queries), -1)
