"""The Tune Trainable: a Worker in a process of its own, which has a log and a watchdog."""

import faulthandler
import gc
import socket
from typing import Any

import ray
import torch
from ray import tune

from harness.execution.jobs import Inputs, Job, Trained
from harness.execution.resources import Resources
from harness.execution.run_logs import captured
from harness.execution.watchdog import Watchdog
from harness.execution.worker import Worker


class JobTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any], resources: Resources, source: str | None) -> None:  # type: ignore[override]
        gc.freeze()  # the libraries stay for good, so a collection after a job need not walk over them
        torch.set_num_threads(resources.threads)
        self.worker = Worker(resources.device, source)
        self.watchdog = Watchdog()
        faulthandler.enable(2)  # which is the run's log during a step
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """If this raises, Tune replaces the process."""
        self.job = Job.model_validate_json(new_config["job"])
        self.pausing = False
        references = [new_config[name] for name in Inputs._fields]
        self.worker.take(self.job, lambda: Inputs(*ray.get(references)))
        return True

    def request_pause(self) -> None:
        """Have the next step write a checkpoint instead of training."""
        self.pausing = True

    def step(self) -> dict[str, Any]:
        with captured(self.job.log), self.watchdog.watching(self.job):
            event = self.worker.step(self.pausing)
        if isinstance(event, Trained) and event.environment:
            context = ray.get_runtime_context()
            event.environment |= {"host": socket.gethostname(), "node": context.get_node_id()[:8]}
            gpus = context.get_accelerator_ids().get("GPU")
            if gpus:
                event.environment["gpu"] = ",".join(gpus)
        return {"event": event.model_dump_json()}
