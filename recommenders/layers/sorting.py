"""Sorts whole numbers. On a CPU, NumPy does so with vector instructions, several times as fast as PyTorch."""

import numpy as np
import torch
from torch import Tensor


def ascending_order(keys: Tensor) -> Tensor:
    """``keys.argsort()``, with equal keys in no particular order."""
    return torch.from_numpy(np.argsort(keys.numpy())) if keys.is_cpu else keys.argsort()


def distinct(keys: Tensor) -> Tensor:
    """Each of the ``keys`` once, in ascending order."""
    in_order = torch.from_numpy(np.sort(keys.numpy())) if keys.is_cpu else keys.sort().values
    found: Tensor = torch.unique_consecutive(in_order)
    return found
