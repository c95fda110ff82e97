"""Settings that diffusion models share."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from recommenders.config import GradientConfig
from recommenders.diffusion.control import NoProcess, is_control
from recommenders.diffusion.noise import NoiseName, noise_source
from recommenders.diffusion.process import Prediction, Process
from recommenders.diffusion.samplers import RETURN_ESTIMATE, ReverseStep, SamplerName, reverse_steps
from recommenders.diffusion.schedules import (
    MOST_UNSCALED_STEPS,
    UNSCALED,
    Schedule,
    SharedSchedule,
    linear_beta,
    linear_variance,
    reshaped,
)
from recommenders.plugins import Kind, own_name

Steps = Annotated[int, Field(ge=2, le=100_000)]
Beta = Annotated[float, Field(ge=1e-12, lt=1)]


def require_within_steps(setting: str, value: int | None, steps: int) -> None:
    if value is not None and value > steps:
        raise ValueError(f"{setting} ({value}) cannot exceed steps ({steps})")


class ForwardConfig(GradientConfig):
    """The forward process alone, for a model that has no use for the shared samplers."""

    pluggable: ClassVar[tuple[Kind, ...]] = ("schedule", "noise")

    steps: Steps
    """The number of steps of the forward process, T."""
    schedule: str
    """How the signal falls over those steps. The default is the authors' schedule."""
    noise: NoiseName = "gaussian"
    """The distribution of the noise."""

    @model_validator(mode="after")
    def _own_schedule_falls(self) -> Self:
        if own_name("schedule", self.schedule):
            self.alpha_bars()
        return self

    @model_validator(mode="after")
    def _unscaled_schedule_lasts(self) -> Self:
        if self.schedule in UNSCALED and self.steps > MOST_UNSCALED_STEPS:
            raise ValueError(f"the schedule {self.schedule} takes at most {MOST_UNSCALED_STEPS:,} steps")
        return self

    def authors_schedule(self) -> Schedule:
        raise NotImplementedError

    def alpha_bars(self) -> Schedule:
        if self.schedule in UNSCALED:
            return UNSCALED[self.schedule](self.steps)
        return reshaped(self.authors_schedule(), self.schedule)

    def first_noise_scale(self) -> float:
        """The deviation of the first step's noise. A model that jitters its inputs by it does so in its control too."""
        return math.sqrt(1 - self.alpha_bars()[0])

    def process(self, prediction: Prediction = "x0") -> Process:
        process = Process(self.alpha_bars(), noise_source(self.noise), prediction)
        if is_control(self):
            return NoProcess(process, self.starts_from)
        return process


class DiffusionConfig(ForwardConfig):
    pluggable: ClassVar[tuple[Kind, ...]] = ("schedule", "noise", "sampler")

    inference_steps: PositiveInt | None = None
    """The number of reverse steps, evenly spaced from T down to 1. Unset, it is T."""
    sampler: SamplerName = "deterministic"
    """How a reverse step is taken."""

    @model_validator(mode="after")
    def _inference_within_training(self) -> Self:
        require_within_steps("inference_steps", self.inference_steps, self.steps)
        return self

    def reverse_steps(self) -> list[ReverseStep]:
        if is_control(self):
            return [ReverseStep(0, RETURN_ESTIMATE)]
        return reverse_steps(self.alpha_bars(), self.sampler, self.inference_steps)


class LinearBetaConfig(DiffusionConfig):
    """The settings of a diffusion model whose default schedule and sampler are DDPM's."""

    schedule: Literal["linear-beta", SharedSchedule] = "linear-beta"
    sampler: SamplerName = "ancestral"
    first_beta: Beta = 1e-4
    """The variance of the noise that the first step adds."""
    last_beta: Beta = 0.02
    """The variance of the noise that the last step adds."""

    def authors_schedule(self) -> Schedule:
        return linear_beta(self.steps, self.first_beta, self.last_beta)


class LinearVarianceConfig(DiffusionConfig):
    """The settings of a diffusion model whose default schedule is DiffRec's."""

    schedule: Literal["linear-variance", SharedSchedule] = "linear-variance"
    noise_scale: PositiveFloat = 0.1
    """Multiplies ``noise_min`` and ``noise_max``."""
    noise_min: NonNegativeFloat = 1e-4
    """The total variance of the noise at the first step, before ``noise_scale``."""
    noise_max: PositiveFloat = 0.02
    """The total variance of the noise at the last step, before ``noise_scale``."""
    first_beta: Beta | None = 1e-5
    """Pins the variance that the first step adds. Unset, that is ``noise_scale`` times ``noise_min``."""

    @model_validator(mode="after")
    def _noise_rises(self) -> Self:
        if self.noise_min >= self.noise_max:
            raise ValueError("noise_min must be below noise_max")
        if not (self.first_beta or self.noise_min):
            raise ValueError("with noise_min=0 the first step needs a first_beta")
        if self.noise_scale * self.noise_max >= 1:
            raise ValueError("noise_scale times noise_max must be below 1")
        return self

    def authors_schedule(self) -> Schedule:
        first_beta = self.first_beta or self.noise_scale * self.noise_min
        return linear_variance(self.steps, self.noise_scale, self.noise_min, self.noise_max, first_beta)
