"""Reverse samplers. Every one of them moves by ``estimate * x0_hat + state * x + noise * draw``.

A sampler is therefore a function from two noise levels to three coefficients, and one loop runs them all.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recommenders import plugins
from recommenders.diffusion.noise import Noise
from recommenders.diffusion.process import Denoiser
from recommenders.diffusion.schedules import Schedule

SamplerName = Literal["ancestral", "ancestral-beta", "deterministic", "ddim"]


class Move(NamedTuple):
    estimate: float
    state: float
    noise: float


class ReverseStep(NamedTuple):
    timestep: int
    move: Move


RETURN_ESTIMATE = Move(estimate=1.0, state=0.0, noise=0.0)


def ancestral(now: float, then: float) -> Move:
    """A draw from the posterior, from alpha-bar ``now`` to the less noisy alpha-bar ``then``."""
    beta = (then - now) / then
    return Move(
        estimate=beta * math.sqrt(then) / (1 - now),
        state=(1 - then) * math.sqrt(1 - beta) / (1 - now),
        noise=math.sqrt(beta * (1 - then) / (1 - now)),
    )


def ancestral_beta(now: float, then: float) -> Move:
    """The posterior's mean, with DDPM's larger variance, beta."""
    return ancestral(now, then)._replace(noise=math.sqrt(1 - now / then))


def deterministic(now: float, then: float) -> Move:
    """The posterior's mean."""
    return ancestral(now, then)._replace(noise=0.0)


def ddim(now: float, then: float) -> Move:
    """Keeps the implied noise and rescales it (Song et al., 2021, with eta = 0)."""
    state = math.sqrt((1 - then) / (1 - now))
    return Move(estimate=math.sqrt(then) - state * math.sqrt(now), state=state, noise=0.0)


SAMPLERS: dict[str, Callable[[float, float], Move]] = {
    "ancestral": ancestral,
    "ancestral-beta": ancestral_beta,
    "deterministic": deterministic,
    "ddim": ddim,
}


def reverse_steps(schedule: Schedule, sampler: str, count: int | None = None) -> list[ReverseStep]:
    """``count`` evenly spaced steps (all, by default) from the noisiest level. The last returns its estimate."""
    count = len(schedule) if count is None else count
    if not 1 <= count <= len(schedule):
        raise ValueError(f"cannot take {count} reverse steps through {len(schedule)} noise levels")
    timesteps: list[int] = np.linspace(len(schedule) - 1, 0, count).round().astype(int).tolist()
    move = SAMPLERS.get(sampler) or plugins.load("sampler", sampler)
    moves = [Move(*move(now, then)) for now, then in itertools.pairwise(schedule[timesteps].tolist())]
    return list(map(ReverseStep, timesteps, [*moves, RETURN_ESTIMATE]))


def trajectory(estimate_clean: Denoiser, state: Tensor, steps: Sequence[ReverseStep], noise: Noise) -> Iterator[Tensor]:
    """The state at the start, and after each step."""
    yield state
    for timestep, move in steps:
        estimate = estimate_clean(state, torch.full((len(state),), timestep, device=state.device))
        state = torch.add(move.estimate * estimate, state, alpha=move.state)
        if move.noise:
            state = state + move.noise * noise(state)
        yield state


def sample(estimate_clean: Denoiser, state: Tensor, steps: Sequence[ReverseStep], noise: Noise) -> Tensor:
    """Takes the reverse ``steps`` from ``state``, and returns the last state."""
    return deque(trajectory(estimate_clean, state, steps, noise), maxlen=1).pop()
