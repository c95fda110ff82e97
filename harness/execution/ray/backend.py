"""The Ray that a command's runs go to: a cluster that it joins, its caller's session, or a private one."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import joblib
import ray
import torch

from harness.execution.queue import Entry, RunQueue
from harness.execution.ray.quick_start import quick_ray
from harness.execution.ray.runtime import address_to_join, environment, joined_ray
from harness.execution.resources import Node, plan_resources, this_machine
from harness.execution.signals import uninterrupted
from harness.requests import Machine
from harness.training.environment import versions
from harness.workspace.built_in import built_in_source
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.memory import free_memory

if TYPE_CHECKING:
    from harness.execution.ray.tuning import TuneLoop

log = logging.getLogger(__name__)


class RayBackend(ExitStack):
    def __init__(self, machine: Machine) -> None:
        super().__init__()
        if not ray.is_initialized():
            machine = replace(machine, address=address_to_join(machine.address))
        elif machine.address is not None:
            raise InputError("This process has a Ray session already, and the harness uses that. Give no address.")
        self.machine = machine
        self._up = self.shared = machine.address is not None or ray.is_initialized()
        self._stored: dict[str, object] = {}
        with ExitStack() as stack:
            if machine.address is not None:
                stack.enter_context(joined_ray(machine.address))
            if self.shared:
                alive = (node["Resources"] for node in ray.nodes() if node["Alive"])
                nodes = [Node(held.get("CPU", 0), held.get("GPU", 0)) for held in alive]
            else:
                nodes = [this_machine(machine)]
            resources = self.resources = plan_resources(machine, nodes)
            self.enter_context(stack.pop_all())
        fitting = sum(node.holds(resources.cpus, resources.gpus) for node in nodes)
        if fitting < resources.slots:
            log.warning("The cluster has room for %d at a time. The others wait until it grows.", fitting)

    @contextmanager
    def working(self) -> Iterator["TuneLoop"]:
        resources = self.resources
        # Another node's memory is unknown here, and asking a GPU for its own would take some of it.
        room = None if self.shared or resources.gpus else free_memory(torch.device("cpu"))
        with ExitStack() as workers:
            with uninterrupted():  # a Ray that is half started cannot be ended in good order
                if not self._up:
                    self._start_private_ray()
                from harness.execution.ray.tuning import TuneLoop  # only now, so that no work means no wait for Tune

                loop = TuneLoop(self._trial_config, room)
                workers.enter_context(loop.running(resources, versions()["version.source"] if self.shared else None))
            yield loop

    def _start_private_ray(self) -> None:
        resources = self.resources
        cpus, gpus = math.ceil(resources.slots * resources.cpus), torch.cuda.device_count() if resources.gpus else 0
        # Ray would set this only with a worker's first job, and the libraries that read it are loaded before that.
        threads = os.environ.get("OMP_NUM_THREADS", str(math.ceil(resources.cpus)))
        workers = min(resources.slots, joblib.cpu_count() - 1)  # one core is for this process; the other workers follow
        with environment(OMP_NUM_THREADS=threads, RAY_CHDIR_TO_TRIAL_DIR="0"):
            self.enter_context(quick_ray(cpus, gpus, workers))
        self._up = True

    def _trial_config(self, queue: RunQueue, entry: Entry) -> dict[str, object]:
        setup, own_code = entry.run.setup, plugins.in_use()
        return {
            "job": queue.job(entry, self.machine).model_dump_json(exclude={"run": {"curve"}}),
            "data": self._put(f"data {setup.data.fingerprint} {setup.data.cutoffs}", entry.data),
            "own_code": self._put(f"own code {sorted(own_code)}", lambda: own_code),
            "built_in": self._put(f"source of {setup.model}", lambda: built_in_source(setup.model)),
        }

    def _put(self, key: str, make: Callable[[], object]) -> object:
        """A value goes into the object store once, and each node fetches one copy for all its workers."""
        if key not in self._stored:
            self._stored[key] = ray.put(make())
        return self._stored[key]
