"""How many trials run at once, and on what."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import joblib
import torch

from harness.requests import Machine
from harness.training.devices import usable_gpus
from recommenders.errors import InputError

# With more at once, most of a 30-trial sweep would be chosen before TPE had a result to learn from.
DEFAULT_CPU_SLOTS = 4
ROUNDING = 1e-9


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float

    def holds(self, cpus: float, gpus: float) -> int:
        """How many trials of this size fit. A trial's share of a GPU cannot span two."""
        by_cpus = int(self.cpus / cpus + ROUNDING)
        return min(by_cpus, int(self.gpus) * int(1 / gpus + ROUNDING)) if gpus else by_cpus


@dataclass(frozen=True)
class Resources:
    slots: int
    cpus: float  # for each trial, like the two below
    gpus: float
    threads: int
    needs_cuda: bool = False

    @property
    def local_device(self) -> torch.device:
        """For the process that asks: a GPU only if PyTorch sees one there, which on a cluster's head it may not."""
        return torch.device("cuda" if self.gpus and torch.cuda.is_available() else "cpu")

    @property
    def device(self) -> torch.device:
        """For a worker."""
        return torch.device("cuda") if self.needs_cuda else self.local_device

    @property
    def hardware(self) -> str:
        if self.gpus:
            return torch.cuda.get_device_name() if torch.cuda.is_available() else "a GPU"
        return _amount(self.threads, "CPU thread")

    def __str__(self) -> str:
        gpus = f"{_amount(self.gpus, 'GPU')}, " if self.gpus else ""
        return (
            f"{self.slots} at a time, each with {gpus}{_amount(self.cpus, 'CPU')} and {_amount(self.threads, 'thread')}"
        )


def this_machine(request: Machine) -> Node:
    """Its CPUs, and those of its GPUs that ``request`` may use and that work."""
    device = request.device.casefold()
    if device == "cpu" or request.gpus_per_trial == 0:
        return Node(joblib.cpu_count(), 0)
    return Node(joblib.cpu_count(), usable_gpus(insist=device == "cuda" or bool(request.gpus_per_trial)))


def plan_resources(request: Machine, nodes: Sequence[Node]) -> Resources:
    """By default one trial for each GPU or, without any, four; and the CPUs shared out among them."""
    gpus = _gpus_per_trial(request, nodes)
    cpus = request.threads if request.cpus_per_trial is None else request.cpus_per_trial
    if cpus is None:
        most = sum(node.holds(1, gpus) for node in nodes)
        wanted = request.concurrency or (most if gpus else min(most, DEFAULT_CPU_SLOTS))
        sizes = range(int(max(node.cpus for node in nodes)), 0, -1) if wanted else ()
        cpus = next((size for size in sizes if sum(node.holds(size, gpus) for node in nodes) >= wanted), 1)
    if not (cpus >= 0.01 and math.isfinite(cpus)) or (cpus > 1 and cpus % 1):
        raise InputError(f"--cpus-per-trial takes a whole number, or a share from 0.01 to 1, not {cpus:g}.")
    fitting = sum(node.holds(cpus, gpus) for node in nodes)
    slots = request.concurrency or max(fitting, 1)
    may_grow = request.address and request.concurrency
    if not may_grow:
        _require_room(request, nodes, slots, cpus, gpus)
    if gpus > 1:
        raise InputError(f"A trial trains on one GPU, so --gpus-per-trial {gpus:g} would leave some idle.")
    threads = request.threads or math.ceil(cpus)
    return Resources(slots, cpus, gpus, threads, request.device.casefold() == "cuda")


def _gpus_per_trial(request: Machine, nodes: Sequence[Node]) -> float:
    device, given = request.device.casefold(), request.gpus_per_trial
    if device.startswith("cuda:"):
        raise InputError("Ray gives each trial its GPU. Use --device cuda, and CUDA_VISIBLE_DEVICES to choose which.")
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device '{request.device}'. Choose auto, cpu or cuda.")
    if given is None:
        return float(device == "cuda" or (device == "auto" and any(node.gpus for node in nodes)))
    if given != 0 and not (given >= 0.01 and math.isfinite(given)):
        raise InputError(f"--gpus-per-trial takes 0, or a share from 0.01 to 1, not {given:g}.")
    if device == ("cpu" if given else "cuda"):
        raise InputError(f"--device {device} contradicts --gpus-per-trial {given:g}.")
    return given


def _require_room(request: Machine, nodes: Sequence[Node], slots: int, cpus: float, gpus: float) -> None:
    where = "the cluster" if request.address else "this machine"
    advice = " With --concurrency, the command waits for the cluster to grow." if request.address else ""
    most_cpus = max(node.cpus for node in nodes)
    if request.threads and request.threads > most_cpus:
        raise InputError(f"--threads {request.threads} is more than the {_amount(most_cpus, 'CPU')} of {where}.")
    totals = {"CPU": (cpus, sum(node.cpus for node in nodes)), "GPU": (gpus, sum(node.gpus for node in nodes))}
    for unit, (each, there) in totals.items():
        if slots * each > there + ROUNDING:
            raise InputError(
                f"{slots} at a time with {_amount(each, unit)} each needs {_amount(slots * each, unit)}, and {where} "
                f"has {there:g}. See --concurrency and --{unit.lower()}s-per-trial.{advice}"
            )
    fitting = sum(node.holds(cpus, min(gpus, 1)) for node in nodes)
    if slots > fitting:
        raise InputError(
            f"{slots} at a time with {_amount(cpus, 'CPU')} and {_amount(gpus, 'GPU')} each is more than the "
            f"{fitting} that {where} can hold.{advice}"
        )


def _amount(number: float, unit: str) -> str:
    return f"{number:g} {unit}{'' if 0 < number <= 1 else 's'}"
