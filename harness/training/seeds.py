"""Every random stream is derived from one seed and the name of its use."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def derive(seed: int, *use: str | int) -> int:
    digest = hashlib.sha256(repr((seed, *use)).encode()).digest()
    return int.from_bytes(digest[:7], "big")


@contextmanager
def stream(device: torch.device, seed: int, *use: str | int) -> Iterator[None]:
    """Seeds torch for the block, and gives the caller's random state back afterwards.

    Each pass of each epoch has a stream of its own. So one part of a model cannot shift the draws of another, and a
    checkpoint fixes the random state just by saying which epoch is next.
    """
    derived = derive(seed, *use)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(derived)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(derived)
        yield
