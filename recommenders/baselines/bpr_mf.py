"""BPR-MF: Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009.

score(u, i) = p_u . q_i. The loss of a training pair (u, i) and a uniformly drawn unseen item j is

    -log sigmoid(score(u, i) - score(u, j)) + l2 / 2 (|p_u|^2 + |q_i|^2 + |q_j|^2).

An epoch visits each pair once, in batches and with AdamW, where the paper draws single triples for plain SGD.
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


class BPRConfig(GradientConfig):
    batch_size: PositiveInt = 2048
    l2: NonNegativeFloat = 1e-4
    """The weight of the penalty on a triple's vectors. Its grid goes beyond Eval4DiRec's, up to 0.1."""
    hidden: PositiveInt = 64
    """The width of the user and item vectors."""
    initial_deviation: PositiveFloat = 0.01
    """The standard deviation at which the vectors start."""


class BPRMF(Recommender[BPRConfig]):
    """Matrix factorisation with a pairwise ranking loss."""

    config_class = BPRConfig
    scenarios = COLLABORATIVE
    batches = triples
    small_settings: ClassVar = {"hidden": 16, "batch_size": 512, "lr": 0.01}

    def __init__(self, config: BPRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.embeddings = GraphEmbeddings(data, config.hidden, 0, config.initial_deviation)

    def loss(self, batch: Triples) -> Tensor:
        return self.embeddings.loss(batch, self.config.l2)

    def scorer(self) -> Scorer:
        return self.embeddings.scorer()
