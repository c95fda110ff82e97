"""PTUPCDR: Zhu et al., "Personalized Transfer of User Preferences for Cross-domain Recommendation", WSDM 2022.

Attention pools the vectors of a user's latest source items. From the result a small network writes that user's own
matrix, which carries their source vector into the target domain. It learns from the task alone, never from a user's
target vector.

The authors' code (easezyc/WSDM2022-PTUPCDR at f096fde) predicts ratings, and reports its best epoch on test. Here the
loss is BPR, and validation chooses. Every source row can enter a history, which is the latest in time. An empty history
pools to zero, and no item doubles as padding. The generator's last layer starts smaller by sqrt(hidden).
"""

import math
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.cross_domain.base import CrossDomainRecommender, SharedRows, TransferConfig, after_factors
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.neighbours import blocks
from recommenders.memory import TRAINED_WEIGHT_BYTES
from recommenders.stages import Objective, Scorer, Stage


class PTUPCDRConfig(TransferConfig):
    lr: PositiveFloat = 0.01
    history: PositiveInt = 20
    """The number of latest source items that are pooled."""
    generator_width: PositiveInt = 50
    """The hidden width of the network that writes a user's matrix."""


class PTUPCDR(CrossDomainRecommender[PTUPCDRConfig]):
    """A network writes a linear map between the domains for each user."""

    config_class = PTUPCDRConfig
    small_settings: ClassVar = {
        "hidden": 16, "factor_lr": 0.05, "factor_batch_size": 2048, "batch_size": 2048, "history": 5,
        "generator_width": 4,
    }  # fmt: skip
    affects: ClassVar = after_factors(PTUPCDRConfig)

    def __init__(self, config: PTUPCDRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        assert data.source is not None
        width, self.histories = config.hidden, data.source.histories
        self.longest = min(config.history, int(self.histories.lengths.max()))
        self.attention = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1, bias=False))
        last = nn.Linear(config.generator_width, width * width)
        for weight in last.parameters():
            weight.detach().div_(math.sqrt(width))
        self.generator = nn.Sequential(nn.Linear(width, config.generator_width), nn.ReLU(), last)

    @classmethod
    def memory_needed(cls, config: PTUPCDRConfig, data: TrainingData) -> int:
        per_entry = config.generator_width * TRAINED_WEIGHT_BYTES + 8 * min(config.batch_size, data.user_count)
        return super().memory_needed(config, data) + config.hidden**2 * per_entry

    def transfer_stage(self) -> Stage:
        config, weights = self.config, [*self.attention.parameters(), *self.generator.parameters()]
        objective = Objective("transfer", self.loss, weights, config.lr, config.weight_decay, l2=config.l2)
        return self.gradient_stage(config, [objective])

    def pool(self, users: Tensor) -> Tensor:
        histories = self.histories[users]
        events = histories.ends[:, None] - 1 - torch.arange(self.longest, device=users.device)
        real = (events >= histories.starts[:, None])[:, :, None]
        vectors = self.source.items[histories.items[events.clamp(min=0)]]  # (users, history, width)
        logits: Tensor = self.attention(vectors)
        logits = logits.masked_fill(~real, torch.finfo(logits.dtype).min)
        return ((logits.softmax(1) * real).mT @ vectors)[:, 0]

    def transfer(self, users: Tensor) -> Tensor:
        matrices: Tensor = self.generator(self.pool(users)).view(len(users), self.config.hidden, -1)
        return (self.source.users[users, None] @ matrices)[:, 0]

    def loss(self, batch: SharedRows) -> Tensor:
        return batch.ranking_loss(self.transfer(batch.users), self.target.items)

    def scorer(self) -> Scorer:
        self.freeze()
        per_user = self.config.hidden * (self.config.hidden + self.longest)

        def score(queries: Queries) -> Tensor:
            users = [self.transfer(queries.users[block]) for block in blocks(len(queries), per_user)]
            return torch.cat(users) @ self.target.items.T

        return score
