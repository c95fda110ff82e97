"""Mult-VAE: Liang et al., "Variational Autoencoders for Collaborative Filtering", WWW 2018, arXiv 1802.05814.

A tanh encoder maps dropout(x / |x|) to a Gaussian q(z), and a tanh decoder maps a draw z to logits over the items:

    loss = -sum over the user's items i of log softmax(decoder(z))_i + beta KL(q || N(0, I)).

beta is the number of updates over ``anneal_updates``, up to ``kl_cap``. Scores are the logits at the mean of q.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import sparse_rows
from recommenders.config import Dropout, GradientConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import Affine
from recommenders.layers.graphs import binary_rows
from recommenders.layers.sparse import SparseMatrix
from recommenders.memory import autoencoder_bytes
from recommenders.scenarios import COLLABORATIVE


class MultiVAEConfig(GradientConfig):
    batch_size: PositiveInt = 500
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 600
    """The width of the hidden layers."""
    latent: PositiveInt = 200
    """The width of z."""
    dropout: Dropout = 0.5
    """The dropout on the input row."""
    kl_cap: NonNegativeFloat = 0.2
    """The largest weight of the KL term."""
    anneal_updates: PositiveInt = 200_000
    """The updates over which that weight would rise to 1. On small data the default keeps it near zero, so it is
    searched."""


class MultiVAE(Recommender[MultiVAEConfig]):
    """A variational autoencoder with a multinomial likelihood."""

    config_class = MultiVAEConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    batches = sparse_rows
    small_settings: ClassVar = {"hidden": 64, "latent": 16, "batch_size": 100, "lr": 0.01, "anneal_updates": 10}

    def __init__(self, config: MultiVAEConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.read = Affine(data.item_count, config.hidden)
        self.to_posterior = Affine(config.hidden, 2 * config.latent)
        self.decoder = nn.Sequential(
            Affine(config.latent, config.hidden), nn.Tanh(), Affine(config.hidden, data.item_count)
        )
        self.updates = nn.Buffer(torch.tensor(0))

    @classmethod
    def memory_needed(cls, config: MultiVAEConfig, data: TrainingData) -> int:
        return autoencoder_bytes(data, config.hidden, config.batch_size)

    def weight_penalty(self) -> float:
        return self.config.l2

    def posterior(self, rows: SparseMatrix) -> tuple[Tensor, ...]:
        """Its mean and log-variance. Dropout leaves a zero as it is, so only a row's entries are drawn for."""
        unit = F.dropout(rows.row_sums()[rows.rows].rsqrt(), self.config.dropout, self.training)
        hidden = torch.tanh(rows.with_values(unit) @ self.read.weight + self.read.bias)
        return self.to_posterior.forward(hidden).chunk(2, dim=1)

    def loss(self, rows: SparseMatrix) -> Tensor:
        mean, log_variance = self.posterior(rows)
        logits = self.decoder(mean + torch.randn_like(mean) * torch.exp(log_variance / 2))
        likelihood = F.log_softmax(logits, dim=1)[rows.rows, rows.columns].sum()
        divergence = (log_variance.exp() + mean.square() - 1 - log_variance).sum() / 2
        beta = (self.updates / self.config.anneal_updates).clamp(max=self.config.kl_cap)
        self.updates.add_(1)
        return (beta * divergence - likelihood) / rows.shape[0]

    def score(self, queries: Queries) -> Tensor:
        scores: Tensor = self.decoder(self.posterior(binary_rows(queries.histories, self.data.item_count))[0])
        return scores
