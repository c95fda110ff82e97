"""The workers that a command's runs go to, and the workflows that share them."""

import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Protocol, TypeVar

import joblib
import torch

from harness.execution.admission import Admission
from harness.execution.inline import InlineBackend
from harness.execution.queue import Entry, RunQueue, Workflow
from harness.execution.resources import Resources
from harness.execution.signals import on_signals
from harness.requests import INLINE, Machine
from harness.training.devices import using_threads
from recommenders.memory import free_memory

T = TypeVar("T")


class Loop(Protocol):
    """Runs the jobs of queues. A queue belongs to it from ``queues.append`` until ``next_ended`` returns that queue."""

    queues: list[RunQueue]

    def next_ended(self) -> RunQueue: ...


class Backend(Protocol):
    resources: Resources
    shared: bool  # whether jobs may go to other machines

    def working(self) -> AbstractContextManager[Loop]:
        """Start workers. After the block, no job runs and no queue is touched."""


class Cluster(ExitStack):
    def __init__(self, machine: Machine) -> None:
        """Plan the resources, and join the cluster that ``machine`` names. Workers start with the first job."""
        super().__init__()
        self.inline = machine.address == INLINE
        self._backend: Backend
        if self.inline:
            self._backend = InlineBackend(machine)
        else:
            from harness.execution.ray.backend import RayBackend  # only now, so that inline jobs need no Ray

            self._backend = self.enter_context(RayBackend(machine))
        self.machine, self.resources = machine, self._backend.resources
        self._loop: Loop | None = None

    @property
    def device(self) -> torch.device | None:
        """The kind that the runs will train on. It is None if they may go to other machines."""
        return None if self._backend.shared else self.resources.local_device

    def run(self, workflows: Iterable[Workflow[T]]) -> Iterator[T]:
        """Take the workflows to their ends on one set of workers, and yield what each returns.

        Several are under way at once, so that the last trial of one does not leave the other workers idle. An error
        stops the workers, and is then raised within every workflow. SIGINT and SIGTERM raise KeyboardInterrupt.
        """
        upcoming = iter(workflows)
        waiting: dict[RunQueue, Workflow[T]] = {}
        self._loop = None
        with on_signals(signal.default_int_handler), _ending(waiting), ExitStack() as workers:
            while workflow := self._next_workflow(upcoming, waiting):
                try:
                    queue = next(workflow)
                except StopIteration as end:
                    yield end.value
                    continue
                waiting[queue] = workflow
                if self._loop is None:
                    self._loop = workers.enter_context(self._backend.working())
                self._loop.queues.append(queue)

    @contextmanager
    def spare_device(self) -> Iterator[torch.device]:
        """A device for this process to score on. It is a GPU only while no run can be using that."""
        with using_threads(self.resources.threads):
            yield torch.device("cpu") if self._is_busy else self.resources.local_device
        torch.cuda.empty_cache()

    def spare_processes(self, entries: Sequence[Entry]) -> int:
        """How many of these runs can be scored at once: one for each idle worker, within the cores and memory here."""
        resources = self.resources
        if self._is_busy or resources.local_device.type != "cpu":
            return 1
        most = min(len(entries), resources.slots, joblib.cpu_count() // resources.threads)
        admission = Admission(free_memory(torch.device("cpu")))
        return 1 + sum(admission.allows(entries[count], entries[:count]) for count in range(1, most))

    @property
    def _is_busy(self) -> bool:
        return self._loop is not None and bool(self._loop.queues)

    def _next_workflow(
        self, upcoming: Iterator[Workflow[T]], waiting: dict[RunQueue, Workflow[T]]
    ) -> Workflow[T] | None:
        """A new one while a worker may be free, and otherwise the next whose queue ends."""
        workflow = next(upcoming, None) if len(waiting) < self.resources.slots else None
        if workflow is None and waiting and self._loop is not None:
            return waiting.pop(self._loop.next_ended())
        return workflow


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
