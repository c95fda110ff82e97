"""The Ray that a command's runs go to: a cluster that it joins, its caller's session, or a private one."""

import logging
import math
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import ray
import torch
from ray import tune

from harness.durations import seconds
from harness.execution.jobs import Inputs
from harness.execution.queue import Entry, RunQueue, Workflow
from harness.execution.ray.runtime import address_to_join, joined_ray, local_ray
from harness.execution.ray.tuning import TuneLoop
from harness.execution.ray.worker import Worker
from harness.execution.resources import Node, plan_resources, this_machine
from harness.requests import Machine
from harness.training.devices import using_threads
from harness.training.environment import versions
from harness.workspace.built_in import built_in_source
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.memory import free_memory
from recommenders.sources import Snapshot

log = logging.getLogger(__name__)

T = TypeVar("T")


class Cluster(ExitStack):
    def __init__(self, machine: Machine) -> None:
        """Plan the resources, and join the cluster that ``machine`` names. A private Ray starts with the first job."""
        super().__init__()
        if not ray.is_initialized():
            machine = replace(machine, address=address_to_join(machine.address))
        elif machine.address is not None:
            raise InputError("This process has a Ray session already, and the harness uses that. Give no address.")
        self.machine = machine
        self._up = self.shared = machine.address is not None or ray.is_initialized()
        self._inputs: dict[str, ray.ObjectRef[Inputs]] = {}
        self._built_in: dict[str, ray.ObjectRef[Snapshot]] = {}
        self._loop = TuneLoop(self._trial_config)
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
        if (fitting := sum(node.holds(resources.cpus, resources.gpus) for node in nodes)) < resources.slots:
            log.warning("The cluster has room for %d at a time. The others wait until it grows.", fitting)

    @property
    def device(self) -> torch.device | None:
        """The kind that the runs will train on. It is None if they may go to other machines."""
        return None if self.shared else self.resources.local_device

    def run(self, workflows: Iterable[Workflow[T]]) -> Iterator[T]:
        """Take the workflows to their ends on one set of workers, and yield what each returns.

        Several are under way at once, so that the last trial of one does not leave the other workers idle. An error
        stops the workers, and is then raised within every workflow. SIGINT and SIGTERM raise KeyboardInterrupt.
        """
        upcoming, waiting = iter(workflows), dict[RunQueue, Workflow[T]]()
        # Another node's memory is unknown here, and asking a GPU for its own would take some of it.
        room = None if self.shared or self.resources.gpus else free_memory(torch.device("cpu"))
        loop = self._loop = TuneLoop(self._trial_config, room)
        with _on_signals(signal.default_int_handler), _ending(waiting), ExitStack() as workers:
            started = False
            while (workflow := next(upcoming, None) if len(waiting) < self.resources.slots else None) or waiting:
                if workflow is None:
                    if isinstance(ended := loop.next_ended(), BaseException):
                        raise ended
                    workflow = waiting.pop(ended)
                try:
                    queue = next(workflow)
                except StopIteration as end:
                    yield end.value
                    continue
                waiting[queue] = workflow
                loop.queues.append(queue)
                if not started:
                    started = True
                    self._start(workers)

    @contextmanager
    def spare_device(self) -> Iterator[torch.device]:
        """A device for this process to score on. It is a GPU only while no run can be using that."""
        with using_threads(self.resources.threads):
            yield torch.device("cpu") if self._loop.queues else self.resources.local_device
        torch.cuda.empty_cache()

    def _start(self, workers: ExitStack) -> None:
        resources, received = self.resources, threading.Event()
        with _on_signals(lambda *_: received.set()):  # a Ray that is half started cannot be ended in good order
            if not self._up:
                gpus = torch.cuda.device_count() if resources.gpus else 0
                self.enter_context(local_ray(math.ceil(resources.slots * resources.cpus), gpus))
                self._up = True
            source = versions()["version.source"] if self.shared else None
            worker = tune.with_parameters(Worker, resources=resources, source=source)
            workers.enter_context(self._loop.running(worker, resources))
        if received.is_set():
            raise KeyboardInterrupt

    def _trial_config(self, queue: RunQueue, entry: Entry) -> dict[str, object]:
        """The data goes into the object store once, and each node fetches one copy for all its workers."""
        own_code = plugins.in_use()
        key = repr((entry.run.setup.data.fingerprint, entry.run.setup.data.cutoffs, sorted(own_code)))
        if key not in self._inputs:
            self._inputs[key] = ray.put(Inputs(entry.data(), own_code))
        job = queue.job(entry, seconds(self.machine.checkpoint_every))
        job.silence_seconds, job.repeatable = seconds(self.machine.silence_limit), self.machine.repeatable
        model = entry.run.setup.model
        if model not in self._built_in:
            self._built_in[model] = ray.put(built_in_source(model))
        text = job.model_dump_json(exclude={"run": {"curve"}})
        return {"job": text, "inputs": self._inputs[key], "built_in": self._built_in[model]}


@contextmanager
def _ending(waiting: dict[RunQueue, Workflow[T]]) -> Iterator[None]:
    """Raises the block's error in each waiting workflow, so that all put their records in order."""
    try:
        yield
    except BaseException as error:
        for workflow in waiting.values():
            with closing(workflow), suppress(type(error), Exception):
                workflow.throw(error)
        raise


@contextmanager
def _on_signals(handler: Callable[..., object]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    if numbers and signal.getsignal(signal.SIGHUP) is signal.default_int_handler:  # a command has asked for that
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
