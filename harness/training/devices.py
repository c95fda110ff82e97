"""Chooses where to compute."""

import ctypes
import logging
import os
import platform
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
import torch

from harness.training.products import product_path
from recommenders.errors import InputError

log = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
KEPT_BLOCK_BYTES = 2**26
KEPT_BYTES = 2**31 - 1
HUGE_BLOCKS = 24
GPU_PROBE = """
import sys, torch
try:
    torch.ones(2, device=sys.argv[1]).sum().item()
except Exception as error:
    sys.exit(str(error).strip().splitlines()[0])
"""


def usable_gpus(insist: bool) -> int:
    """How many GPUs PyTorch sees here, or 0 if it cannot compute on them, as with a driver that is too old.

    With ``insist``, such a GPU is an InputError.
    """
    count = torch.cuda.device_count()
    try:
        if count:
            require_working_gpu("cuda")
    except InputError as error:
        if insist:
            raise
        log.warning("The CPU is used. %s", error)
        return 0
    return count


def require_working_gpu(device: str) -> None:
    if trouble := _gpu_trouble(device):
        raise InputError(f"PyTorch {torch.__version__} sees a GPU, but cannot compute on it: {trouble}")


@cache
def _gpu_trouble(device: str) -> str | None:
    """Asks another process, since this one would keep some of the GPU's memory for as long as it lives."""
    probe = subprocess.run([sys.executable, "-P", "-c", GPU_PROBE, device], capture_output=True, text=True, check=False)
    return (probe.stderr.strip().rpartition("\n")[2] or "the attempt crashed") if probe.returncode else None


def choose_device(requested: str) -> torch.device:
    name = requested.casefold().rstrip(":")
    if name == "auto":
        return torch.device("cuda" if usable_gpus(insist=False) else "cpu")
    if name == "cpu":
        return torch.device(name)
    kind, _, index = name.partition(":")
    if kind != "cuda" or (index and not index.isdigit()):
        raise InputError(f"Unknown device '{requested}'. Choose auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {requested} is not available: PyTorch sees {torch.cuda.device_count()} GPUs here.")
    require_working_gpu(name)
    return torch.device(name)


def describe_device(device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return {"device": name, "threads": str(torch.get_num_threads()), "products": product_path(device)}


def peak_bytes(device: torch.device) -> int:
    """The most that this process has held: in tensors on a GPU, or else in all."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@cache
def keep_freed_memory() -> None:
    """Have this process reuse what it frees.

    glibc hands large blocks back to the kernel, so that every step would fault its activations in again, page by page.
    A long loop should then keep no small tensor from each round: it would pin the large blocks around it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, KEPT_BLOCK_BYTES):  # older versions refuse so large a value
            mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
            _ask_for_huge_pages()


def _ask_for_huge_pages() -> None:
    """NumPy does so for a large array. These are freed untouched, and later tensors take their place in the heap.

    That holds 1.5 GB of addresses, though no memory, so it is left out under a limit such as `ulimit -v`.
    """
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        with suppress(MemoryError):
            arrays = [np.empty(KEPT_BLOCK_BYTES - 2**20, np.uint8) for _ in range(HUGE_BLOCKS)]
            arrays.clear()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def repeatably(wanted: bool) -> Iterator[None]:
    """If ``wanted``, PyTorch uses only algorithms that give the same bits each time. On a CPU the usual ones do."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    if wanted:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        if wanted:
            torch.use_deterministic_algorithms(before[0], warn_only=before[1])


@contextmanager
def without_denormals() -> Iterator[None]:
    """Numbers below 1e-38 become 0 in this thread.

    Adam's mean for a weight that gets no gradient decays into that range and stays there, where Intel processors take
    several times as long over each update.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
