"""Three edits to the model of examples/my_models.py, such as its author might make. quality.py searches after each."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from examples.my_models import TasteDiffusion, TasteDiffusionConfig
from recommenders import api


class WithResidual(TasteDiffusion):
    """A deeper denoiser, with a residual connection and a layer norm in place of the tanh."""

    def __init__(self, config: TasteDiffusionConfig, data: api.TrainingData) -> None:
        super().__init__(config, data)
        self.back = nn.Linear(config.hidden, config.hidden)
        self.norm = nn.LayerNorm(config.hidden)

    def denoise(self, noisy: Tensor, timesteps: Tensor) -> Tensor:
        mixed = F.gelu(self.mix(torch.cat([noisy, self.step_vectors(timesteps)], dim=1)))
        normed: Tensor = self.norm(noisy + self.back(mixed))
        return normed


class WithRareItems(TasteDiffusion):
    """A user's vector gives more weight to their rare items."""

    def __init__(self, config: TasteDiffusionConfig, data: api.TrainingData) -> None:
        super().__init__(config, data)
        self.rarity = nn.Buffer((1 + torch.bincount(data.edges[1], minlength=data.item_count)).rsqrt())

    def encode(self, rows: Tensor) -> Tensor:
        return super().encode(rows * self.rarity)


class WithNormedTaste(TasteDiffusion):
    """A user's vector passes through a layer norm in place of the tanh."""

    def encode(self, rows: Tensor) -> Tensor:
        return F.layer_norm(F.normalize(rows) @ self.items, [self.config.hidden])
