"""Small dense pieces: affine maps, and codes for timesteps."""

import math

import torch
from torch import Tensor, nn


def xavier(inputs: int, outputs: int, fan_in: int | None = None) -> Tensor:
    """Xavier-normal weights, (inputs, outputs). ``fan_in`` is for a block of a wider layer."""
    return torch.randn(inputs, outputs) * math.sqrt(2 / ((fan_in or inputs) + outputs))


class Affine(nn.Module):
    """x @ weight + bias, with Xavier-normal weights and biases from N(0, 0.001^2)."""

    def __init__(self, inputs: int, outputs: int, fan_in: int | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(xavier(inputs, outputs, fan_in))
        self.bias = nn.Parameter(torch.randn(outputs) * 0.001)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)


def xavier_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """Xavier-normal weights, and PyTorch's own biases."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_normal_(layer.weight)
    return layer


def glorot_linear(inputs: int, outputs: int) -> nn.Linear:
    """Xavier-uniform weights and biases of zero, as in Keras."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def time_code(timesteps: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """DiffRec's: cosines, then sines, at frequencies from 1 towards 1 / 10,000. (batch,) -> (batch, width)."""
    angles = _angles(timesteps, width // 2, width // 2, dtype)
    return torch.cat([angles.cos(), angles.sin()], dim=1)


def ddpm_time_code(timesteps: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """DDPM's: sines, then cosines, at frequencies from 1 to exactly 1 / 10,000."""
    angles = _angles(timesteps, width // 2, width // 2 - 1, dtype)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def _angles(timesteps: Tensor, count: int, span: int, dtype: torch.dtype) -> Tensor:
    frequencies: Tensor = 10_000 ** (-torch.arange(count, dtype=dtype, device=timesteps.device) / span)
    return timesteps[:, None] * frequencies
