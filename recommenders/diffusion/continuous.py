"""The forward process in continuous time, from 0 to 1 (Song et al., 2021), and the samplers that integrate its SDE.

Every shape ends at the same noise level. ``linear`` is the usual process, whose noise rate is beta(t) = 0.1 + 19.9 t.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveInt

from recommenders.diffusion.config import ForwardConfig, Steps
from recommenders.diffusion.samplers import Move, ReverseStep
from recommenders.diffusion.schedules import Schedule, Shape, shape_function

FINAL_ALPHA_BAR = math.exp(-(0.1 + 20) / 2)
BISECTIONS = 60


class ContinuousConfig(ForwardConfig):
    """Training draws from the times 1 / steps, ..., 1. A sampler may visit any time, and any number of them."""

    steps: Steps = 1000
    """The number of evenly spaced times from which training draws."""
    schedule: Shape = "linear"
    inference_steps: PositiveInt | None = None
    """The number of network calls in sampling, which may exceed ``steps``. Unset, it is ``steps``."""

    def authors_schedule(self) -> Schedule:
        return alpha_bar("linear", np.arange(1, self.steps + 1) / self.steps)

    def network_calls(self) -> int:
        return self.inference_steps or self.steps


def alpha_bar(shape: Shape, times: ArrayLike) -> Schedule:
    """The share of signal variance that is left at each time."""
    return shape_function(shape)(np.append(np.asarray(times, dtype=np.float64), 1.0), FINAL_ALPHA_BAR)[:-1]


def times_at(shape: Shape, alpha_bars: Schedule) -> Schedule:
    """The inverse of ``alpha_bar``."""
    times = np.zeros_like(alpha_bars)
    for halvings in range(1, BISECTIONS):
        later = times + 0.5**halvings
        times = np.where(alpha_bar(shape, later) >= alpha_bars, later, times)
    return times


def reverse_sde(shape: Shape, count: int) -> list[ReverseStep]:
    """Euler-Maruyama steps from time 1 to 0, for ``sample`` with a network that predicts the noise.

    Each uses the integral of beta over the step, since at a single time the rate of some shapes is all but unbounded.
    """
    levels = alpha_bar(shape, np.arange(count + 1) / count).tolist()
    steps = []
    for timestep in reversed(range(count)):
        spent = math.log(levels[timestep] / levels[timestep + 1])
        move = Move(estimate=-spent / math.sqrt(1 - levels[timestep + 1]), state=1 + spent / 2, noise=math.sqrt(spent))
        steps.append(ReverseStep(timestep, move))
    return steps


def fixed_drift_sde() -> list[ReverseStep]:
    """dx = -beta (x / 2 + s) dt + sqrt(beta) dW from time 0 up to 1, where s is the network's output at the start.

    The equation is linear, so one step solves it exactly, and the shape makes no difference.
    """
    signal = math.sqrt(FINAL_ALPHA_BAR)
    return [ReverseStep(0, Move(estimate=-2 * (1 - signal), state=signal, noise=math.sqrt(1 - FINAL_ALPHA_BAR)))]
