"""LightGCN: He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation", SIGIR 2020.

With A the user-item adjacency, D its degrees and E the table of users and items, the final vectors are the mean of
(D^-1/2 A D^-1/2)^l E over l = 0..layers. Scores are their inner products. The loss is BPR, plus l2 / 2 times the
squared norms of a triple's rows of E.

An epoch visits each training pair once, as the paper's loss does; the authors' code draws users uniformly.
"""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.batches import Triples, triples
from recommenders.config import GradientConfig
from recommenders.inputs import TrainingData
from recommenders.layers.embeddings import GraphEmbeddings
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import Scorer


class LightGCNConfig(GradientConfig):
    batch_size: PositiveInt = 2048
    l2: NonNegativeFloat = 1e-4
    """The weight of the penalty on a triple's vectors. Its grid goes beyond Eval4DiRec's, up to 0.01."""
    hidden: PositiveInt = 64
    """The width of the user and item vectors."""
    layers: PositiveInt = 3
    """The number of propagation layers."""
    initial_deviation: PositiveFloat = 0.1
    """The standard deviation at which the vectors start."""


class LightGCN(Recommender[LightGCNConfig]):
    """Matrix factorisation, smoothed over the interaction graph."""

    config_class = LightGCNConfig
    scenarios = COLLABORATIVE
    batches = triples
    small_settings: ClassVar = {"hidden": 16, "layers": 2, "batch_size": 1024, "lr": 0.02}

    def __init__(self, config: LightGCNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.embeddings = GraphEmbeddings(data, config.hidden, config.layers, config.initial_deviation)

    def loss(self, batch: Triples) -> Tensor:
        return self.embeddings.loss(batch, self.config.l2)

    def scorer(self) -> Scorer:
        return self.embeddings.scorer()
