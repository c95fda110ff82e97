"""A new diffusion recommender, complete.

A user is the mean vector of their items. A network learns to recover that vector from a noisy one made of only some of
the items, and to rank all of them with it. Scoring runs the reverse process from the user's own vector.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recommenders import api


class TasteDiffusionConfig(api.ControlConfig, api.LinearBetaConfig):
    starts_from: ClassVar = "data"  # so its control, with diffusion=false, gets the user's vector without noise

    lr: float = Field(3e-3, gt=0)
    batch_size: int = Field(128, gt=0)
    hidden: int = Field(64, gt=0)
    steps: int = Field(5, ge=2)
    dropout: float = Field(0.5, ge=0, lt=1)


class TasteDiffusion(api.Recommender[TasteDiffusionConfig]):
    config_class = TasteDiffusionConfig
    scenarios = ("cf",)
    batches = api.user_rows
    affects: ClassVar = {"inference_steps": api.SCORING, "sampler": api.SCORING}  # tried without training again

    def __init__(self, config: TasteDiffusionConfig, data: api.TrainingData) -> None:
        super().__init__(config, data)
        self.items = nn.Parameter(torch.randn(data.item_count, config.hidden) * 0.1)
        self.step_vectors = nn.Embedding(config.steps, config.hidden)
        self.mix = nn.Linear(2 * config.hidden, config.hidden)
        self.rank = nn.Linear(config.hidden, data.item_count)
        self.process = config.process()  # the schedule and the noise that the config names
        self.query_noise = api.QueryNoise(config.noise)

    def encode(self, rows: Tensor) -> Tensor:  # (users, items) -> (users, hidden)
        return torch.tanh(F.normalize(rows) @ self.items)

    def denoise(self, noisy: Tensor, timesteps: Tensor) -> Tensor:
        return torch.tanh(self.mix(torch.cat([noisy, self.step_vectors(timesteps)], dim=1)))

    def loss(self, batch: api.UserRows) -> Tensor:
        timesteps = self.process.uniform_timesteps(len(batch.users))
        noisy, _ = self.process.corrupt(self.encode(F.dropout(batch.rows, self.config.dropout)), timesteps)
        estimate = self.denoise(noisy, timesteps)
        recovery = F.mse_loss(estimate, self.encode(batch.rows).detach())
        return recovery + F.cross_entropy(self.rank(estimate), F.normalize(batch.rows, p=1))

    def score(self, queries: api.Queries) -> Tensor:
        start = self.encode(queries.histories.dense(self.data.item_count))
        noise = self.query_noise.for_queries(queries)
        scores: Tensor = self.rank(api.sample(self.denoise, start, self.config.reverse_steps(), noise))
        return scores
