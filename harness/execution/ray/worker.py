"""The Tune Trainable. Each of Tune's steps is one step of a JobRunner, and a worker takes one job after another."""

import faulthandler
import gc
import socket
import traceback
from contextlib import suppress
from typing import Any

import ray
import torch
from ray import tune

from harness.execution.jobs import Failed, Job, JobEvent, Trained, Unfit
from harness.execution.resources import Resources
from harness.execution.run_logs import captured
from harness.execution.runner import JobRunner
from harness.execution.watchdog import Watchdog
from harness.training.environment import versions
from harness.training.runs import failure_cause
from harness.workspace.built_in import is_on_disk
from harness.workspace.folders import LOG, SWEEP_RECORD
from harness.workspace.stores import Store
from recommenders import plugins
from recommenders.memory import can_never_fit, is_out_of_memory


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], resources: Resources, source: str | None) -> None:  # type: ignore[override]
        """``source`` is the hash that this node's code must have, if the node may be another machine."""
        torch.set_num_threads(resources.threads)
        self.source, self.device, self.jobs_taken = source, resources.device, 0
        self.models_met: set[str] = set()
        self.watchdog = Watchdog()
        faulthandler.enable(2)  # which is the run's log during a step
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.jobs_taken += 1
        self.job, self.inputs = Job.model_validate_json(new_config["job"]), new_config["inputs"]
        self.built_in = new_config["built_in"]
        self.runner: JobRunner | None = None
        self.pausing = False
        if self.device.type == "cuda" and torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()  # raises if the last job broke CUDA for this process, which Tune then replaces
            torch.cuda.empty_cache()  # for the trials that share this GPU
            torch.cuda.reset_peak_memory_stats()
        return True

    def request_pause(self) -> None:
        """Have the next step write a checkpoint instead of training."""
        self.pausing = True

    def step(self) -> dict[str, Any]:
        with captured(Store(self.job.store).path(f"{self.job.place}/{LOG}")), self.watchdog.watching(self.job):
            try:
                event = self._advance()
            except (Exception, SystemExit) as error:  # whatever a model raises ends its run, not the sweep
                with suppress(OSError):
                    traceback.print_exc()
                might_fit = is_out_of_memory(error) and not can_never_fit(error, self.device)
                event = Failed(cause=failure_cause(error), out_of_memory=might_fit)
        if isinstance(event, Failed):  # the next job must not find this one in the way
            self.runner = None
            gc.collect()
            torch.cuda.empty_cache()
        return {"event": event.model_dump_json()}

    def _advance(self) -> JobEvent:
        if self.runner is None:
            if unfit := self._unfit(Store(self.job.store)):
                return Unfit(reason=unfit)
            data, own_code = ray.get(self.inputs)
            plugins.adopt(own_code)
            self.runner = JobRunner(self.job, data, self.device)
        event = self.runner.pause() if self.pausing else self.runner.step()
        if not isinstance(event, Trained):
            return event
        if event.environment:
            context = ray.get_runtime_context()
            event.environment |= {"host": socket.gethostname(), "node": context.get_node_id()[:8]}
            if gpus := context.get_accelerator_ids().get("GPU"):
                event.environment["gpu"] = ",".join(gpus)
        if self.jobs_taken > 1 and self.device.type == "cpu":
            event.peak_bytes = None  # a process's peak cannot be reset, so it may be an earlier job's
        return event

    def _unfit(self, store: Store) -> str | None:
        node = f"The node {socket.gethostname()}"
        if self.source not in (None, versions()["version.source"]):
            return f"{node} has other code than this command. Install the same direc-harness on every node."
        model = self.job.run.setup.model
        if model not in self.models_met and not is_on_disk(ray.get(self.built_in)):  # it is about to be imported
            return (
                f"Built-in code that {model} uses was edited after this process started, so a new worker would run "
                "other code than the records name. Finished results are kept: start Python again, and repeat this."
            )
        self.models_met.add(model)
        try:
            if store.has(SWEEP_RECORD):
                return None
            return f"{node} cannot see {store.root}. Give --storage a folder or URI that every node shares."
        except OSError as error:
            return f"{node} cannot open {store.root}: {error}"
