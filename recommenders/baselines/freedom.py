"""FREEDOM: Zhou and Shen, "A Tale of Two Graphs: Freezing and Denoising Graph Structures for Multimodal
Recommendation", ACM MM 2023, arXiv 2211.06924.

LightGCN on a user-item graph that loses most of its edges in each epoch, those of popular nodes first. An item also
receives the vectors of the items with the most similar features, through a graph that never changes.

It follows the authors' code (enoche/MMRec at e775373), except that it takes any number of modalities, and that an item
whose features are all zero is its own only neighbour. Theirs chooses the grid point on test.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import Triples, triples
from recommenders.config import GradientConfig, Share
from recommenders.inputs import TrainingData
from recommenders.layers.embeddings import inner_products, xavier_table
from recommenders.layers.graphs import adjacency, draw_edges, layer_mean
from recommenders.layers.losses import bpr
from recommenders.layers.modalities import ItemFeatures, item_graph, nearest_items, require_features
from recommenders.layers.sparse import SparseMatrix
from recommenders.stages import Objective, OnValidation, Pass, Scorer, Stage, Step


class FreedomConfig(GradientConfig):
    batch_size: PositiveInt = 2048
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 64
    """The width of the user and item vectors."""
    layers: NonNegativeInt = 2
    """The number of propagation layers."""
    keep_rate: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of edges that is kept for an epoch. The authors' ``dropout`` is 1 less this."""
    neighbours: PositiveInt = 10
    """Each item's neighbours in each modality's graph, itself included. An item with all-zero features has only itself.
    """
    image_weight: Share = 0.1
    """The weight of the graph of the modality named ``image``. The others share the rest, or all of it if there is no
    image."""
    feature_weight: NonNegativeFloat = 1e-3
    """The weight of a ranking loss on the projected features. It is the authors' ``reg_weight``."""
    train_features: bool = True
    """Whether the feature tables are parameters, as in the authors' code. False saves memory, and changes the model."""


class Freedom(Recommender[FreedomConfig]):
    """LightGCN on a pruned graph, with a frozen graph of similar items."""

    config_class = FreedomConfig
    scenarios = ("multimodal",)
    cold_start = ("items",)
    small_settings: ClassVar = {"hidden": 16, "batch_size": 1024, "lr": 0.02}

    def __init__(self, config: FreedomConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.users = xavier_table(data.user_count, config.hidden)
        self.items = xavier_table(data.item_count, config.hidden)
        self.features = ItemFeatures(data, lambda width: nn.Linear(width, config.hidden), config.train_features)
        self.graph = adjacency(*data.edges, data.user_count, data.item_count)
        self.nearest = nn.Buffer(torch.stack([nearest_items(raw, config.neighbours) for raw in data.features.values()]))

    @classmethod
    def check(cls, config: FreedomConfig, data: TrainingData) -> None:
        require_features(data, "FREEDOM")

    @classmethod
    def memory_needed(cls, config: FreedomConfig, data: TrainingData) -> int:
        return ItemFeatures.bytes_needed(data, config.train_features)

    def stages(self) -> Sequence[Stage]:
        config = self.config
        objective = Objective("train", self.loss, list(self.parameters()), config.lr, config.weight_decay, l2=config.l2)
        epoch: list[Pass | Step] = [Step(self.prune), Pass(triples, config.batch_size, [objective])]
        return [Stage("train", epoch, OnValidation(config.check_every))]

    def item_graph(self) -> SparseMatrix:
        return item_graph(self.nearest, list(self.data.features), self.config.image_weight)

    def prune(self) -> None:
        data = self.data
        edges = draw_edges(*data.edges, self.config.keep_rate)
        self.training_graphs = adjacency(*edges, data.user_count, data.item_count), self.item_graph()

    def propagate(self, graph: SparseMatrix, similar_items: SparseMatrix) -> tuple[Tensor, Tensor]:
        nodes = layer_mean(graph, torch.cat([self.users, self.items]), self.config.layers)
        users, items = nodes.split_with_sizes([len(self.users), len(self.items)])
        return users, items + similar_items @ self.items

    def loss(self, batch: Triples) -> Tensor:
        users, items = self.propagate(*self.training_graphs)
        users, chosen = users.index_select(0, batch.users), torch.cat([batch.positives, batch.negatives])
        loss = bpr(users, *items.index_select(0, chosen).chunk(2))
        if weight := self.config.feature_weight:
            for projected in self.features(chosen):
                loss = loss + weight * bpr(users, *projected.chunk(2))
        return loss

    def scorer(self) -> Scorer:
        return inner_products(*self.propagate(self.graph, self.item_graph()))
