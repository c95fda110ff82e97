"""A diffusion model's control: the same network and losses, without the noising and without the reverse process.

A control makes one call of the network, and trains on the state that it will be given when it scores.

- A model whose reverse process starts from the user's own *data*, as DiffRec's does, is given that data clean.
- A model whose reverse process starts from *noise*, as DreamRec's does, is given zeros. Its clean state is the answer,
  so a network that saw it in training would learn to copy it, and would fail when it scores.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal, TypeGuard

import numpy as np
import torch
from torch import Tensor

from recommenders.config import ModelConfig
from recommenders.diffusion.noise import Noise
from recommenders.diffusion.process import Process
from recommenders.diffusion.settings import CORE_SETTINGS, SWITCH

Start = Literal["data", "noise"]


class ControlConfig(ModelConfig):
    """Gives a diffusion model the setting ``diffusion``. With it false, the model is its own control."""

    earlier_values: ClassVar[Mapping[str, object]] = {SWITCH: True}
    starts_from: ClassVar[Start]
    """What the reverse process starts from, ``"data"`` or ``"noise"``, for a model that uses ``process()``."""
    diffusion_settings: ClassVar[frozenset[str]] = frozenset()
    """The model's own settings that only its diffusion uses. A control does not search them."""

    diffusion: bool = True
    """False takes out the noising and the reverse process, which makes the model its own control."""


def is_control(config: ModelConfig) -> TypeGuard[ControlConfig]:
    return isinstance(config, ControlConfig) and not config.diffusion


def idle_settings(config: ModelConfig) -> set[str]:
    """The settings of the diffusion that a control has no use for. Any other config has none."""
    if not is_control(config):
        return set()
    return type(config).model_fields.keys() & (CORE_SETTINGS | config.diffusion_settings)


class NoProcess(Process):
    """Stands in for a process in a control. It has one timestep, and adds no noise.

    That step's loss weight is the mean of the process's, so that a penalty or a second loss weighs as much as it did.
    """

    def __init__(self, replaced: Process, starts_from: Start) -> None:
        super().__init__(np.zeros(1), torch.zeros_like)
        self.signal_scale.fill_(starts_from == "data")
        self.noise_scale.zero_()
        self.snr_weight.fill_(replaced.snr_weight.mean())

    def corrupt(self, clean: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        return self.signal_scale * clean, clean

    def noised(self, clean: Tensor, timestep: int, noise: Noise) -> Tensor:
        return self.signal_scale * clean

    def prior(self, like: Tensor, noise: Noise) -> Tensor:
        return torch.zeros_like(like)
