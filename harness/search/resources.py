"""How many trials run at once, and on what."""

from dataclasses import dataclass

import joblib
import torch

from harness.training.devices import choose_device
from recommenders.errors import InputError

# With more at once, most of a 30-trial sweep would be chosen before TPE had a result to learn from.
DEFAULT_CPU_SLOTS = 4


@dataclass(frozen=True)
class Resources:
    slots: int
    threads: int
    gpu: bool

    def __str__(self) -> str:
        threads = f"{self.threads} CPU thread{'s' if self.threads > 1 else ''}"
        return f"{self.slots} at a time, each with {'one GPU and ' if self.gpu else ''}{threads}"


def plan_resources(device: str, threads: int | None) -> Resources:
    """One trial for each GPU or, without any, the CPUs shared out."""
    chosen = choose_device(device)
    if chosen.index is not None:
        raise InputError("Ray gives each trial its GPU. Use --device cuda, and CUDA_VISIBLE_DEVICES to choose which.")
    cpus: int = joblib.cpu_count()
    if threads is not None and threads > cpus:
        raise InputError(f"--threads {threads} is more than the {cpus} CPUs of this machine.")
    gpu = chosen.type == "cuda"
    wanted = torch.cuda.device_count() if gpu else cpus if threads else DEFAULT_CPU_SLOTS
    slots = min(wanted, cpus // (threads or 1))
    return Resources(slots, threads or cpus // slots, gpu)
