"""Refuses a model that cannot fit, before it allocates."""

from pathlib import Path

import psutil
import torch

from recommenders.errors import InputError
from recommenders.inputs import TrainingData

TRAINED_WEIGHT_BYTES = 20  # a float32 weight, its gradient, AdamW's two moments and the copy from the best check
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def autoencoder_bytes(data: TrainingData, hidden: int, batch_size: int) -> int:
    """For two item-sized layers, and about six dense float32 copies of a batch."""
    return data.item_count * (2 * hidden * TRAINED_WEIGHT_BYTES + 6 * 4 * min(batch_size, data.user_count))


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free: int = psutil.virtual_memory().available
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min(free, int(limit)) if limit.isdigit() else free


def require_memory(needed: int, device: torch.device, who: str) -> None:
    if needed and needed > (free := free_memory(device)):
        raise InputError(
            f"{who} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free on the {device.type} device."
        )
