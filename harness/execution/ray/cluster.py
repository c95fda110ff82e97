"""The Ray that a command's runs go to: a cluster that it joins, its caller's session, or a private one."""

import logging
import math
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import ray
from ray import tune

from harness.execution.agenda import Agenda, Work
from harness.execution.jobs import Inputs, Job
from harness.execution.ray.runtime import joined_ray, local_ray
from harness.execution.ray.tuning import dispatch
from harness.execution.ray.worker import Worker
from harness.execution.resources import Node, ResourceRequest, plan_resources, this_machine
from harness.training.environment import versions
from recommenders import plugins
from recommenders.errors import InputError

log = logging.getLogger(__name__)


class Cluster(ExitStack):
    def __init__(self, request: ResourceRequest) -> None:
        super().__init__()
        self.request = request
        if request.address is not None and ray.is_initialized():
            raise InputError("This process has a Ray session already, and the harness uses that. Give no address.")
        self._up = self.shared = request.address is not None or ray.is_initialized()
        self._inputs: dict[str, ray.ObjectRef[Inputs]] = {}
        with ExitStack() as stack:
            nodes = [this_machine()]
            if request.address is not None:
                stack.enter_context(joined_ray(request.address))
            if self.shared:
                alive = (node["Resources"] for node in ray.nodes() if node["Alive"])
                nodes = [Node(held.get("CPU", 0), held.get("GPU", 0)) for held in alive]
            resources = self.resources = plan_resources(request, nodes)
            self.enter_context(stack.pop_all())
        if (fitting := sum(node.holds(resources.cpus, resources.gpus) for node in nodes)) < resources.slots:
            log.warning("The cluster has room for %d at a time. The others wait until it grows.", fitting)

    def run(self, works: Iterable[Work]) -> None:
        """Run the jobs of each work, on one set of workers. Raises KeyboardInterrupt after SIGINT or SIGTERM."""
        resources = self.resources
        with Agenda(works) as agenda:
            while agenda.has_job():
                with _deferred_signals() as interrupted:
                    if not self._up:
                        gpus = int(this_machine().gpus) if resources.gpus else 0
                        self.enter_context(local_ray(math.ceil(resources.slots * resources.cpus), gpus))
                        self._up = True
                    source = versions()["version.source"] if self.shared else None
                    worker = tune.with_parameters(Worker, resources=resources, source=source)
                    dispatch(agenda, partial(self._stored_inputs, agenda), worker, resources, interrupted)
                agenda.abandon_jobs()

    def _stored_inputs(self, agenda: Agenda, job: Job) -> object:
        """They go into the object store once, and each node fetches one copy for all its workers."""
        own_code = plugins.in_use()
        key = repr((job.run.setup.data.fingerprint, sorted(own_code)))
        if key not in self._inputs:
            self._inputs[key] = ray.put(Inputs(agenda.data(job), own_code))
        return self._inputs[key]


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    received = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: received.set()) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received.is_set():  # also if the same signal has broken Ray, and that raised first
            raise KeyboardInterrupt
