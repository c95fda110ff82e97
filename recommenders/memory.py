"""Refuses a model that cannot fit, before it allocates."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from recommenders.errors import TooLargeError
from recommenders.inputs import TrainingData

TRAINED_WEIGHT_BYTES = 20  # a float32 weight, its gradient, AdamW's two moments and the copy from the best check
USABLE_SHARE = 0.9  # of a device's memory; the system and the harness's own processes hold the rest
REFUSED_BLOCK = re.compile(r"to allocate ([\d.]+) (bytes|KiB|MiB|GiB|TiB|PiB)")  # as PyTorch and NumPy word it
UNIT_BYTES = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}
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
    return min([free, *(max(0, limit - held) for limit, held in group_limits())])


def capacity(device: torch.device) -> int:
    """The bytes that one run could have if nobody else used the device."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
    else:
        total = min([psutil.virtual_memory().total, *(limit for limit, _ in group_limits())])
    return int(USABLE_SHARE * total)


def group_limits(root: Path = Path("/")) -> Iterator[tuple[int, int]]:
    """Each limit that a container or a scheduler such as Slurm has put on this process, and the bytes held under it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in CONTROL_GROUPS:
            top, limit_file, held = CONTROL_GROUPS[controller]
            group = Path(name.lstrip("/"))
            for folder in (root / top / each for each in (group, *group.parents)):
                with suppress(OSError, ValueError, KeyError):  # a group that is out of sight, or has no limit
                    usage = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                    yield int((folder / limit_file).read_text()), int(usage[held])


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has a class for this on a GPU, but not in CUDA's libraries or on a CPU."""
    words = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    said = isinstance(error, RuntimeError) and any(word in str(error) for word in words)
    return said or isinstance(error, TooLargeError | MemoryError | torch.OutOfMemoryError)


def can_never_fit(error: BaseException, device: torch.device) -> bool:
    """Whether the run that has just raised this lack of memory would lack it on an idle device too."""
    if isinstance(error, TooLargeError):
        return error.needed > capacity(device)
    refused = REFUSED_BLOCK.search(str(error))
    wanted = float(refused[1]) * UNIT_BYTES[refused[2]] if refused else 0
    held: int = torch.cuda.memory_reserved(device) if device.type == "cuda" else psutil.Process().memory_info().rss
    return held + wanted > capacity(device)


def require_memory(needed: int, device: torch.device, who: str, room: int | None = None) -> None:
    """Raise TooLargeError if more bytes are ``needed`` than there is ``room`` for, which by default is what is free."""
    if not needed:
        return
    room = free_memory(device) if room is None else room
    if needed > room:
        error = TooLargeError(
            f"{who} needs about {needed / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB are free on the {device.type} device."
        )
        error.needed = needed
        raise error
