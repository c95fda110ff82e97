"""The schedules of the sequential models' authors, as arrays of alpha-bar."""

from typing import Annotated

import numpy as np
from pydantic import Field

from recommenders.diffusion.schedules import MOST_UNSCALED_STEPS, Schedule, linear_beta

LARGEST_BETA = 0.999
DiffusionLMSteps = Annotated[int, Field(ge=2, le=MOST_UNSCALED_STEPS)]


def truncated_linear(steps: int) -> Schedule:
    """DiffuRec's. Up to 20 steps, where the last beta would pass 1, it ends far lower."""
    last = 20 / steps + 0.01
    return linear_beta(steps, 0.1 / steps + 0.01, last if last <= 1 else 1 / steps + 0.01)


def scaled_linear(steps: int) -> Schedule:
    """DDPM's, with its betas scaled by 1000 / steps."""
    return np.cumprod(1 - np.minimum(np.linspace(0.1 / steps, 20 / steps, steps), LARGEST_BETA), dtype=np.float64)
