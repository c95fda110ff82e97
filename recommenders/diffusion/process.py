"""The forward process in discrete time. Timesteps count from 0, and step 0 is already slightly noisy."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from recommenders.diffusion.noise import Noise
from recommenders.diffusion.schedules import Schedule
from recommenders.layers.sparse import SparseMatrix

Prediction = Literal["x0", "noise"]
Denoiser = Callable[[Tensor, Tensor], Tensor]  # (noisy state, one timestep a row) -> estimate


class Process(nn.Module):
    """x_t = sqrt(alpha-bar_t) x_0 + sqrt(1 - alpha-bar_t) noise, and what a network is asked to predict of it."""

    def __init__(self, schedule: Schedule, noise: Noise, prediction: Prediction = "x0") -> None:
        super().__init__()
        self.schedule = schedule
        self.noise = noise
        self.prediction = prediction
        snr = schedule / (1 - schedule)
        self.signal_scale = _table(np.sqrt(schedule))
        self.noise_scale = _table(np.sqrt(1 - schedule))
        self.snr_weight = _table(np.concatenate([[1.0], snr[:-1] - snr[1:]]))  # the ELBO's weight on an x0 error

    @property
    def steps(self) -> int:
        return len(self.schedule)

    def uniform_timesteps(self, count: int) -> Tensor:
        return torch.randint(self.steps, (count,), device=self.signal_scale.device)

    def corrupt(self, clean: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        """The noisy state, and the network's target for it."""
        noise = self.noise(clean)
        signal_scale, noise_scale = self._scales(timesteps, clean)
        return (signal_scale * clean).addcmul_(noise_scale, noise), clean if self.prediction == "x0" else noise

    def noisy_rows(self, clean: SparseMatrix, timesteps: Tensor) -> Tensor:
        """The noisy state of ``corrupt``, without a dense copy of the clean rows."""
        noisy = self.noise(clean.values.new_empty(clean.shape)).mul_(self.noise_scale[timesteps, None])
        noisy[clean.rows, clean.columns] += self.signal_scale[timesteps][clean.rows] * clean.values
        return noisy

    def noised(self, clean: Tensor, timestep: int, noise: Noise) -> Tensor:
        """Every row at one level, as the start of a reverse process. A timestep of -1 is the noisiest."""
        return (self.signal_scale[timestep] * clean).addcmul_(self.noise_scale[timestep], noise(clean))

    def prior(self, like: Tensor, noise: Noise) -> Tensor:
        """Pure noise, as the start of a reverse process."""
        return noise(like)

    def clean_estimator(self, network: Denoiser) -> Denoiser:
        """The network as an estimator of x_0, whatever it predicts, so that samplers need not know."""
        if self.prediction == "x0":
            return network

        def estimate(noisy: Tensor, timesteps: Tensor) -> Tensor:
            signal_scale, noise_scale = self._scales(timesteps, noisy)
            return (noisy - noise_scale * network(noisy, timesteps)) / signal_scale

        return estimate

    def _scales(self, timesteps: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        shape = (-1,) + (1,) * (like.ndim - 1)
        return self.signal_scale[timesteps].view(shape), self.noise_scale[timesteps].view(shape)


def _table(values: Schedule) -> Tensor:
    return nn.Buffer(torch.tensor(values, dtype=torch.get_default_dtype()), persistent=False)
