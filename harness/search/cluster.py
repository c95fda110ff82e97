"""The Ray that a command's runs go to: a cluster that it joins, or a private one that starts when first needed."""

import logging
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import ray
from ray import tune

from harness.datasets.dataset import SearchData
from harness.search.dispatch import Plan, dispatch
from harness.search.resources import Node, ResourceRequest, plan_resources, this_machine
from harness.search.runtime import joined_ray, local_ray
from harness.search.worker import Worker
from harness.training.environment import versions
from harness.workspace.stores import Store

log = logging.getLogger(__name__)


class Cluster(ExitStack):
    def __init__(self, request: ResourceRequest) -> None:
        super().__init__()
        self.request = request
        self._up = request.address is not None
        with ExitStack() as stack:
            nodes = [this_machine()]
            if request.address is not None:
                stack.enter_context(joined_ray(request.address))
                alive = (node["Resources"] for node in ray.nodes() if node["Alive"])
                nodes = [Node(held.get("CPU", 0), held.get("GPU", 0)) for held in alive]
            resources = self.resources = plan_resources(request, nodes)
            self.enter_context(stack.pop_all())
        if (fitting := sum(node.holds(resources.cpus, resources.gpus) for node in nodes)) < resources.slots:
            log.warning("The cluster has room for %d at a time. The others wait until it grows.", fitting)

    def run(self, plan: Plan, data: SearchData, store: Store) -> None:
        """Run the plan's jobs. Raises KeyboardInterrupt after SIGINT or SIGTERM."""
        resources = self.resources
        with _deferred_signals() as interrupted:
            if not self._up:
                gpus = int(this_machine().gpus) if resources.gpus else 0
                self.enter_context(local_ray(math.ceil(resources.slots * resources.cpus), gpus))
                self._up = True
            source = versions()["version.source"] if self.request.address else None
            # This puts the data into the object store, from which each node fetches one copy for all its workers.
            worker = tune.with_parameters(Worker, data=data, resources=resources, store=store, source=source)
            dispatch(plan, worker, resources, interrupted)


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    received = threading.Event()
    previous = {number: signal.signal(number, lambda *_: received.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received.is_set():  # also if the same signal has broken Ray, and that raised first
            raise KeyboardInterrupt
