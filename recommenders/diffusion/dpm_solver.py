"""Single-step DPM-Solver: Lu et al., NeurIPS 2022, arXiv 2206.00927.

It solves the continuous process's ODE from time 1 to nearly 0, in equal intervals of lambda = log(alpha / sigma).
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from recommenders.diffusion.continuous import alpha_bar, times_at
from recommenders.diffusion.schedules import Shape

LAST_TIME = 1e-4


class DPMSolver:
    """Spends exactly ``calls`` network calls, on intervals of order 3 and then of lower orders."""

    def __init__(self, shape: Shape, calls: int) -> None:
        whole, rest = divmod(calls, 3)
        orders = [3] * whole + [rest] if rest else [3] * (whole - 1) + [2, 1]
        first, last = (math.log(level / (1 - level)) / 2 for level in alpha_bar(shape, [1, LAST_TIME]))
        self.width = (last - first) / len(orders)
        self.intervals = [(first + number * self.width, order) for number, order in enumerate(orders)]
        visited = [start + self.width * part / order for start, order in self.intervals for part in range(order)]
        self.times = times_at(shape, np.array([_signal(level) ** 2 for level in visited]))  # of each call, in order

    def __call__(self, predict_noise: Callable[[Tensor, int], Tensor], state: Tensor) -> Tensor:
        """``predict_noise`` is given a state and the number of the call, which is its place in ``times``."""
        calls = itertools.count()
        for start, order in self.intervals:
            state = self._cross(lambda noisy: predict_noise(noisy, next(calls)), state, start, order)
        return state

    def _cross(self, predict: Callable[[Tensor], Tensor], state: Tensor, start: float, order: int) -> Tensor:
        width, noise = self.width, predict(state)

        def first_order(share: float) -> Tensor:
            end = start + share * width
            weight = -_noise(end) * math.expm1(share * width)
            return torch.add(state * (_signal(end) / _signal(start)), noise, alpha=weight)

        def corrected(share: float, midway: Tensor, weight: float) -> Tensor:
            return first_order(share).sub_(predict(midway) - noise, alpha=weight * _noise(start + share * width))

        if order == 1:
            return first_order(1)
        if order == 2:
            return corrected(1, first_order(1 / 2), math.expm1(width))
        two_thirds = corrected(2 / 3, first_order(1 / 3), 2 * _excess(2 / 3 * width))
        return corrected(1, two_thirds, 1.5 * _excess(width))


def _signal(level: float) -> float:
    """alpha, from lambda."""
    return 1 / math.sqrt(1 + math.exp(-2 * level))


def _noise(level: float) -> float:
    """sigma, from lambda."""
    return _signal(-level)


def _excess(width: float) -> float:
    return math.expm1(width) / width - 1
