"""Refuses a model that cannot fit, before it allocates."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from recommenders.errors import TooLargeError
from recommenders.inputs import TrainingData

TRAINED_WEIGHT_BYTES = 20  # a float32 weight, its gradient, AdamW's two moments and the copy from the best check
# For each version of Linux's control groups, by its controller's name: the folder, the file that holds a group's
# limit, and the line of memory.stat that says how much it holds and cannot give back.
CONTROL_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


def autoencoder_bytes(data: TrainingData, hidden: int, batch_size: int) -> int:
    """For two item-sized layers, and about six dense float32 copies of a batch."""
    return data.item_count * (2 * hidden * TRAINED_WEIGHT_BYTES + 6 * 4 * min(batch_size, data.user_count))


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free: int = psutil.virtual_memory().available
    return min([free, *room_in_groups()])


def room_in_groups(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each limit that a container or a scheduler such as Slurm has put on this process."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in CONTROL_GROUPS:
            top, limit_file, held = CONTROL_GROUPS[controller]
            group = Path(name.lstrip("/"))
            for folder in (root / top / each for each in (group, *group.parents)):
                with suppress(OSError, ValueError, KeyError):  # a group that is out of sight, or has no limit
                    usage = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                    yield max(0, int((folder / limit_file).read_text()) - int(usage[held]))


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has a class for this on a GPU, but not in CUDA's libraries or on a CPU."""
    words = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    said = isinstance(error, RuntimeError) and any(word in str(error) for word in words)
    return said or isinstance(error, TooLargeError | MemoryError | torch.OutOfMemoryError)


def require_memory(needed: int, device: torch.device, who: str) -> None:
    if needed and needed > (free := free_memory(device)):
        raise TooLargeError(
            f"{who} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free on the {device.type} device."
        )
