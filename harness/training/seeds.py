"""Every random stream is derived from one seed and the name of its use."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive(seed: int, *use: str | int) -> int:
    digest = hashlib.sha256(repr((seed, *use)).encode()).digest()
    return int.from_bytes(digest[:7], "big")


@contextmanager
def stream(device: torch.device, seed: int, *use: str | int) -> Iterator[None]:
    """Seeds the global generators of torch, Python and NumPy for the block, and then gives the caller's states back.

    Each pass of each epoch has a stream of its own. So one part of a model cannot shift the draws of another, and a
    checkpoint fixes the random state just by saying which epoch is next.
    """
    derived = derive(seed, *use)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), _python_and_numpy(derived):
        torch.default_generator.manual_seed(derived)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(derived)
        yield


@contextmanager
def _python_and_numpy(seed: int) -> Iterator[None]:
    """Each gets a seed of its own. All three libraries use the Mersenne Twister, so one seed could give equal draws."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(derive(seed, "python"))
    np.random.seed(derive(seed, "numpy") % 2**32)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
