"""Chooses where to compute."""

import torch

from recommenders.errors import InputError


def choose_device(requested: str) -> torch.device:
    name = requested.casefold()
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device(name)
    kind, _, index = name.partition(":")
    if kind != "cuda" or (index and not index.isdigit()):
        raise InputError(f"Unknown device '{requested}'. Choose auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {requested} is not available: PyTorch sees {torch.cuda.device_count()} GPUs here.")
    return torch.device(name.rstrip(":"))


def describe_device(device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return {"device": name, "threads": str(torch.get_num_threads())}
