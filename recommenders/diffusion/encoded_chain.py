"""The reverse process over rows of the interaction matrix, run without visiting item space."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from recommenders.diffusion.noise import Noise
from recommenders.diffusion.process import Denoiser
from recommenders.diffusion.samplers import ReverseStep, sample


class EncodedChain:
    """For a network that predicts x_0 as ``core(x @ encode, t) @ decode + bias``, with its present weights.

    A reverse step is linear in x, and the network sees x only through ``x @ encode``. So the chain runs exactly on that
    encoding, and decodes once, at the end.
    """

    def __init__(self, encode: Tensor, decode: Tensor, bias: Tensor, steps: Sequence[ReverseStep]) -> None:
        self.encode, self.decode, self.bias, self.steps = encode, decode, bias, steps

    @cached_property
    def recode(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias that decode and encode again. A chain of one step never needs them."""
        return self.decode @ self.encode, self.bias @ self.encode

    def __call__(self, core: Denoiser, encoded: Tensor, noise: Noise) -> Tensor:
        def encoded_estimate(state: Tensor, timesteps: Tensor) -> Tensor:
            weight, bias = self.recode
            return torch.addmm(bias, core(state, timesteps), weight)

        def encoded_noise(like: Tensor) -> Tensor:
            return noise(like.new_empty(len(like), len(self.encode))) @ self.encode

        encoded = sample(encoded_estimate, encoded, self.steps[:-1], encoded_noise)
        last = torch.full((len(encoded),), self.steps[-1].timestep, device=encoded.device)
        return torch.addmm(self.bias, core(encoded, last), self.decode)
