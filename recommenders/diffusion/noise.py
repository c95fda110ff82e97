"""Noise distributions, all with zero mean and unit average variance. Each draws a tensor like its argument."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from recommenders import plugins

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
    return _stretched(torch.randn_like(like))


def _stretched(draws: Tensor) -> Tensor:
    variances = torch.logspace(0, 2, draws.shape[-1], dtype=draws.dtype, device=draws.device)
    return draws * (variances / variances.mean()).sqrt()


def _gaussian_quantile(share: Tensor) -> Tensor:
    return (2 * share - 1).erfinv_().mul_(math.sqrt(2))


def _poisson_quantile(share: Tensor) -> Tensor:
    masses = torch.tensor([1 / math.e / math.factorial(count) for count in range(12)], device=share.device)
    return torch.bucketize(share, masses.cumsum(0)).to(share.dtype) - 1


NOISES: dict[str, Noise] = {"gaussian": gaussian, "uniform": uniform, "poisson": poisson, "anisotropic": anisotropic}

# The same distributions, as functions of draws from (0, 1).
QUANTILES: dict[str, Callable[[Tensor], Tensor]] = {
    "gaussian": _gaussian_quantile,
    "uniform": lambda share: (2 * share - 1) * math.sqrt(3),
    "poisson": _poisson_quantile,
    "anisotropic": lambda share: _stretched(_gaussian_quantile(share)),
}


def quantile_function(name: str) -> Callable[[Tensor], Tensor]:
    """A user's own distribution is given in this form, from which training and scoring can both draw."""
    return QUANTILES.get(name) or plugins.load("noise", name)


def noise_source(name: str) -> Noise:
    quantile = quantile_function(name)
    return NOISES.get(name) or (lambda like: quantile(torch.rand_like(like).clamp_(min=2**-24)))
