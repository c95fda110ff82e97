"""A schedule, a noise distribution, a sampler and a metric, which work with built-in models too."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from recommenders.api import Ranking


def quadratic(time: NDArray[np.float64], final: float) -> NDArray[np.float64]:
    """Alpha-bar at each time in (0, 1], ending at the authors' own ``final``."""
    return 1 - (1 - final) * time**2


def laplace(share: Tensor) -> Tensor:
    """The quantile function, for zero mean and unit variance."""
    centred = share - 0.5
    return -centred.sign() * (1 - 2 * centred.abs()).log() / math.sqrt(2)


def renoise(now: float, then: float) -> tuple[float, float, float]:
    """From alpha-bar ``now`` to ``then``: the weights of the clean estimate, the state and fresh noise."""
    return math.sqrt(then), 0, math.sqrt(1 - then)


def precision(ranking: Ranking) -> Tensor:
    """At 10, for each query."""
    return ranking.hits[:, :10].float().mean(1)
