"""Classifier-free guidance (Ho and Salimans, 2022). Its scale has two conventions, which differ by 1."""

import torch
from torch import Tensor

UNCONDITIONAL_SHARE = 0.1


def unconditional_rows(conditions: Tensor) -> Tensor:
    """Which rows of a training batch go without their condition, (batch, 1)."""
    return torch.rand_like(conditions[:, :1]) < UNCONDITIONAL_SHARE


def towards_condition(conditional: Tensor, unconditional: Tensor, scale: float) -> Tensor:
    """A scale of 0 is the unconditional prediction, and 1 the conditional one."""
    return torch.lerp(unconditional, conditional, scale)


def beyond_condition(conditional: Tensor, unconditional: Tensor, scale: float) -> Tensor:
    """A scale of 0 is the conditional prediction."""
    return (1 + scale) * conditional - scale * unconditional
