"""Timesteps as vectors, for the Transformer denoisers."""

import torch
from torch import Tensor, nn

from recommenders.layers.dense import time_code


class StepEmbedding(nn.Module):
    """A two-layer network on the sinusoidal code of ``scale`` times the timestep."""

    def __init__(self, steps: int, width: int, scale: float = 1.0) -> None:
        super().__init__()
        codes = time_code(torch.arange(steps) * scale, width + width % 2, torch.get_default_dtype())
        self.codes = nn.Buffer(codes[:, :width], persistent=False)
        self.layers = nn.Sequential(nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width))

    def forward(self, timesteps: Tensor) -> Tensor:
        vectors: Tensor = self.layers(self.codes.index_select(0, timesteps))
        return vectors


def interleaved_codes(steps: int, width: int) -> Tensor:
    """Vaswani et al.'s fixed code for each timestep: a sine and then a cosine at each frequency."""
    cosines, sines = time_code(torch.arange(steps), width + width % 2, torch.get_default_dtype()).chunk(2, dim=1)
    return torch.stack([sines, cosines], dim=2).flatten(1)[:, :width]
