"""Runs jobs one at a time in the caller's own thread, without Ray, so that a debugger can stop in a model.

Nothing watches that thread: a job that hangs or crashes does so to the command, and time runs out only between epochs.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from harness.execution.jobs import Inputs
from harness.execution.queue import Entry, RunQueue
from harness.execution.resources import plan_resources, this_machine
from harness.execution.run_logs import printing_to_stderr
from harness.execution.signals import uninterrupted
from harness.execution.worker import Worker
from harness.requests import Machine
from harness.training.devices import using_threads
from harness.workspace.built_in import built_in_source
from recommenders import plugins


class InlineBackend:
    shared = False

    def __init__(self, machine: Machine) -> None:
        self.machine = replace(machine, address=None, concurrency=1)
        self.resources = plan_resources(self.machine, [this_machine(machine)])
        self.queues: list[RunQueue] = []

    @contextmanager
    def working(self) -> Iterator[Self]:
        self._worker = Worker(self.resources.device, inline=True)
        try:
            yield self
        finally:
            self.queues.clear()

    def next_ended(self) -> RunQueue:
        """Run the first queue to its end. Ctrl-C stops a job at once, but never a queue halfway through a change."""
        queue = self.queues.pop(0)
        while not queue.has_ended():
            with uninterrupted():
                entry = queue.start_next()
            if entry is None:
                time.sleep(0.01)  # a sampler is still at work
            else:
                self._run_job(queue, entry)
        return queue

    def _run_job(self, queue: RunQueue, entry: Entry) -> None:
        inputs = Inputs(entry.data(), plugins.in_use(), built_in_source(entry.run.setup.model))
        self._worker.take(queue.job(entry, self.machine), lambda: inputs)
        while entry.run.state == "running" and not queue.out_of_time():
            with using_threads(self.resources.threads), printing_to_stderr():
                event = self._worker.step(entry.pausing)
            with uninterrupted():
                queue.receive(entry, event)
                queue.record(entry)
        self._worker.release()
