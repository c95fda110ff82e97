"""BM3's recommender, which learns without negatives. MCDRec changes what it propagates."""

from collections.abc import Sequence
from functools import partial

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from recommenders.batches import Pairs
from recommenders.config import Dropout, GradientConfig
from recommenders.inputs import TrainingData
from recommenders.layers.dense import xavier_linear
from recommenders.layers.dropout import drop
from recommenders.layers.embeddings import inner_products, xavier_table
from recommenders.layers.graphs import adjacency, layer_mean
from recommenders.layers.modalities import ItemFeatures
from recommenders.layers.norms import unit_rows
from recommenders.layers.sparse import SparseMatrix
from recommenders.stages import Scorer


class BootstrapConfig(GradientConfig):
    l2: NonNegativeFloat = 0.1
    """The weight of a penalty on the unsquared norms of the propagated tables, over the number of items."""
    hidden: PositiveInt = 64
    """The width of the user and item vectors."""
    layers: NonNegativeInt = 1
    """The number of propagation layers."""
    dropout: Dropout = 0.3
    """The dropout on the targets."""
    contrast_weight: NonNegativeFloat = 2.0
    """The weight of the modalities' terms."""
    train_features: bool = True
    """Whether the feature tables are parameters, as in the authors' code. False saves memory, and changes the model."""


class Bootstrap(nn.Module):
    """A predictor must bring each vector to a detached, dropped-out copy of its partner."""

    def __init__(self, config: BootstrapConfig, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.graph = adjacency(*data.edges, data.user_count, data.item_count)
        self.users = xavier_table(data.user_count, config.hidden)
        self.items = xavier_table(data.item_count, config.hidden)
        self.predictor = xavier_linear(config.hidden, config.hidden)
        self.features = ItemFeatures(data, partial(xavier_linear, outputs=config.hidden), config.train_features)

    def propagate(self, graph: SparseMatrix, first_items: Tensor) -> tuple[Tensor, Tensor]:
        """The final users and items, when ``first_items`` stands for the items at layer 0."""
        nodes = layer_mean(graph, torch.cat([self.users, first_items]), self.config.layers)
        users, items = nodes.split_with_sizes([len(self.users), len(self.items)])
        return users, items + self.items

    def loss(
        self, batch: Pairs, users: Tensor, items: Tensor, features: Sequence[Tensor], anchors: Tensor | None = None
    ) -> Tensor:
        """``features`` are the batch's. They are aligned to the table ``anchors``, or else to the final items."""
        config = self.config
        user_rows, item_rows = users.index_select(0, batch.users), items.index_select(0, batch.items)
        user_places, item_places = _places(batch.users), _places(batch.items)
        user_target, item_target = self._target(user_rows, user_places), self._target(item_rows, item_places)
        loss = _distance(self.predictor(user_rows), item_target) + _distance(self.predictor(item_rows), user_target)
        anchor = item_target if anchors is None else self._target(anchors[batch.items], item_places)
        for rows in features:
            predicted = self.predictor(rows)
            alignment = _distance(predicted, anchor) + _distance(predicted, self._target(rows, item_places))
            loss = loss + config.contrast_weight * alignment
        norms: Tensor = torch.linalg.vector_norm(users) + torch.linalg.vector_norm(items)
        return loss + config.l2 * norms / len(items)

    def _target(self, rows: Tensor, places: Tensor) -> Tensor:
        return rows.detach() * drop(torch.ones_like(rows), self.config.dropout, True).index_select(0, places)

    def scorer(self, first_items: Tensor) -> Scorer:
        return inner_products(*map(self.predictor, self.propagate(self.graph, first_items)))


def _places(ids: Tensor) -> Tensor:
    """One row of a batch-sized mask for each distinct id, as if the mask had been drawn for the whole table."""
    return torch.searchsorted(ids.sort().values, ids)


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return 1 - (unit_rows(first) * unit_rows(second)).sum() / len(first)
