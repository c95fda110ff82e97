"""Noise distributions, all with zero mean and unit average variance. Each draws a tensor like its argument."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

NoiseName = Literal["gaussian", "uniform", "poisson", "anisotropic"]
Noise = Callable[[Tensor], Tensor]


def gaussian(like: Tensor) -> Tensor:
    return torch.randn_like(like)


def uniform(like: Tensor) -> Tensor:
    return torch.empty_like(like).uniform_(-math.sqrt(3), math.sqrt(3))


def poisson(like: Tensor) -> Tensor:
    return torch.poisson(torch.ones_like(like)) - 1


def anisotropic(like: Tensor) -> Tensor:
    """Gaussian, with variances log-spaced over 100:1 along the last axis."""
    variances = torch.logspace(0, 2, like.shape[-1], dtype=like.dtype, device=like.device)
    return torch.randn_like(like) * (variances / variances.mean()).sqrt()


NOISES: dict[str, Noise] = {"gaussian": gaussian, "uniform": uniform, "poisson": poisson, "anisotropic": anisotropic}
