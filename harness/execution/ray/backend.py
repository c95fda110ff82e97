"""The Ray that a command's runs go to: a cluster that it joins, its caller's session, or a private one."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import ray
import torch
from ray import tune

from harness.execution.queue import Entry, RunQueue
from harness.execution.ray.runtime import address_to_join, joined_ray, local_ray
from harness.execution.ray.trainable import JobTrainable
from harness.execution.ray.tuning import TuneLoop
from harness.execution.resources import Node, plan_resources, this_machine
from harness.execution.signals import uninterrupted
from harness.requests import Machine
from harness.training.environment import versions
from harness.workspace.built_in import built_in_source
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.memory import free_memory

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
    def working(self) -> Iterator[TuneLoop]:
        resources = self.resources
        # Another node's memory is unknown here, and asking a GPU for its own would take some of it.
        room = None if self.shared or resources.gpus else free_memory(torch.device("cpu"))
        loop = TuneLoop(self._trial_config, room)
        with ExitStack() as workers:
            with uninterrupted():  # a Ray that is half started cannot be ended in good order
                if not self._up:
                    gpus = torch.cuda.device_count() if resources.gpus else 0
                    self.enter_context(local_ray(math.ceil(resources.slots * resources.cpus), gpus))
                    self._up = True
                source = versions()["version.source"] if self.shared else None
                trainable = tune.with_parameters(JobTrainable, resources=resources, source=source)
                workers.enter_context(loop.running(trainable, resources))
            yield loop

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
