"""EMCDR: Man et al., "Cross-Domain Recommendation: An Embedding and Mapping Approach", IJCAI 2017.

Its linear form. One matrix M, without a bias, minimises

    the mean of |source vector @ M - target vector|^2 over the users of both domains, plus l2 |M|^2.

It is solved exactly, where the code that PTUPCDR and DiffCDR compare with takes gradient steps.
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import nn

from recommenders.cross_domain.base import TRANSFER, CrossDomainRecommender, after_factors
from recommenders.cross_domain.factors import FactorConfig, ridge
from recommenders.inputs import TrainingData
from recommenders.layers.embeddings import inner_products
from recommenders.stages import After, Scorer, Stage, Step


class EMCDRConfig(FactorConfig):
    l2: NonNegativeFloat = 0.0
    """The weight of the ridge penalty on M."""


class EMCDR(CrossDomainRecommender[EMCDRConfig]):
    """One linear map from source vectors to target vectors."""

    config_class = EMCDRConfig
    small_settings: ClassVar = {"hidden": 16, "factor_lr": 0.05, "factor_batch_size": 2048}
    affects: ClassVar = after_factors(EMCDRConfig)

    def __init__(self, config: EMCDRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.matrix = nn.Buffer(torch.zeros(config.hidden, config.hidden))

    def transfer_stage(self) -> Stage:
        return Stage(TRANSFER, [Step(self.freeze), Step(self.fit)], After(1))

    def fit(self) -> None:
        users = self.factors.shared_users
        self.matrix.copy_(ridge(self.source.users[users], self.target.users[users], self.config.l2))

    def scorer(self) -> Scorer:
        self.freeze()
        return inner_products(self.source.users @ self.matrix, self.target.items)
