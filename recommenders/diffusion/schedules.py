"""Noise schedules. Each is the array of alpha-bar, the share of signal variance left after steps 1..T.

They are built in float64, because 1 - alpha-bar can be near 1e-5 and gets differenced. docs/models.md has the
formulas.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from recommenders import plugins
from recommenders.errors import InputError

Schedule = NDArray[np.float64]
Shape = Literal["linear", "exponential", "sqrt", "cosine"]
Unscaled = Literal["unscaled-linear", "unscaled-exponential", "unscaled-sqrt", "unscaled-cosine"]
SharedSchedule = Literal[Shape, Unscaled]  # what every model in discrete time takes, beside its authors' schedule

RATE_GROWTH = 200.0  # the last noise rate over the first, as in DDPM's 1e-4 to 0.02


def linear(time: Schedule, final: float) -> Schedule:
    spent = time + (RATE_GROWTH - 1) * time**2 / 2
    return np.power(final, spent / float(spent[-1]))


def exponential(time: Schedule, final: float) -> Schedule:
    spent = RATE_GROWTH**time - 1
    return np.power(final, spent / float(spent[-1]))


def sqrt(time: Schedule, final: float) -> Schedule:
    signal: Schedule = 1 - np.sqrt(time)
    return final + (1 - final) * signal


def cosine(time: Schedule, final: float) -> Schedule:
    offset = 0.008
    angle = np.pi / 2 / (1 + offset)
    signal: Schedule = (np.cos((time + offset) * angle) / np.cos(offset * angle)) ** 2
    return final + (1 - final) * signal


SHAPES: dict[str, Callable[[Schedule, float], Schedule]] = {
    "linear": linear,
    "exponential": exponential,
    "sqrt": sqrt,
    "cosine": cosine,
}


def unscaled_linear(steps: int) -> Schedule:
    return linear_beta(steps, 1e-4, 0.02)


def unscaled_exponential(steps: int) -> Schedule:
    """Named for the form of its beta, 1 - exp(-rate). The rate itself rises evenly."""
    rates = 0.1 / steps + 4.95 * np.linspace(1, 2 * steps + 1, steps) / steps**2
    return np.exp(-np.cumsum(rates, dtype=np.float64))


def unscaled_sqrt(steps: int) -> Schedule:
    """The schedule of Diffusion-LM (Li et al., 2022)."""
    signal = 1 - np.sqrt(np.arange(steps + 1) / steps + 1e-4)
    return np.cumprod(1 - np.minimum(1 - signal[1:] / signal[:-1], 0.999), dtype=np.float64)


def unscaled_cosine(steps: int) -> Schedule:
    signal = cosine(np.arange(steps + 1, dtype=np.float64) / steps, final=0.0)
    return np.cumprod(1 - np.clip(1 - signal[1:] / signal[:-1], 1e-4, 0.9999), dtype=np.float64)


# The four that CCDRec's code offers. Each ends at a noise level of its own, whatever the model's default is.
UNSCALED: dict[str, Callable[[int], Schedule]] = {
    "unscaled-linear": unscaled_linear,
    "unscaled-exponential": unscaled_exponential,
    "unscaled-sqrt": unscaled_sqrt,
    "unscaled-cosine": unscaled_cosine,
}
MOST_UNSCALED_STEPS = 9_999  # with more, the square root's signal is gone before the last step


def shape_function(name: str) -> Callable[[Schedule, float], Schedule]:
    return SHAPES.get(name) or plugins.load("schedule", name)


def reshaped(authors: Schedule, name: str) -> Schedule:
    """The named shape, with the steps and the final noise level of the authors' schedule; under its own name, that."""
    steps = len(authors)
    time, final = np.arange(1, steps + 1, dtype=np.float64) / steps, float(authors[-1])
    if name in SHAPES:
        return SHAPES[name](time, final)
    if not plugins.own_name("schedule", name):
        return authors
    own = np.asarray(shape_function(name)(time, final), dtype=np.float64)
    if own.shape != time.shape or not (np.diff([1, *own, 0]) < 0).all():
        raise InputError(f"The schedule {name} must give {steps} values that fall strictly, from below 1 to above 0.")
    return own


def linear_variance(steps: int, scale: float, low: float, high: float, first_beta: float) -> Schedule:
    """DiffRec's schedule: 1 - alpha-bar rises evenly from scale * low to scale * high, but the first beta is pinned."""
    signal = 1 - scale * np.linspace(low, high, steps, dtype=np.float64)
    betas = np.minimum(1 - signal[1:] / signal[:-1], 0.999)
    return np.cumprod(1 - np.concatenate([[first_beta], betas]))


def linear_beta(steps: int, first: float, last: float) -> Schedule:
    """DDPM's schedule: beta itself rises evenly."""
    return np.cumprod(1 - np.linspace(first, last, steps), dtype=np.float64)
