"""What runs in a Ray worker: one training at a time, an epoch for each of Tune's steps."""

import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
import torch
from ray import tune

from harness.execution.jobs import Inputs, Job, JobEvent
from harness.execution.resources import Resources
from harness.training.devices import describe_device, peak_bytes
from harness.training.environment import versions
from harness.training.loop import Training
from harness.training.models import save_weights
from harness.training.rescoring import score_variants
from harness.training.runs import failure_cause, start_training
from harness.training.sharing import stage_key
from harness.workspace.layout import CHECKPOINT, SWEEP_RECORD, WEIGHTS
from harness.workspace.stores import Store
from recommenders import plugins


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], resources: Resources, source: str | None) -> None:  # type: ignore[override]
        """``source`` is the hash that this node's code must have, if it may be another machine's."""
        torch.set_num_threads(resources.threads)
        self.resources, self.source = resources, source
        self.device = resources.device
        self.jobs = 0
        self.reset_config(config)

    def _unfit(self, store: Store) -> str | None:
        node = f"The node {socket.gethostname()}"
        if self.source not in (None, versions()["version.source"]):
            return f"{node} has other code than this command. Install the same direc-harness on every node."
        try:
            if store.has(SWEEP_RECORD):
                return None
            return f"{node} cannot see {store.root}. Give --storage a folder or URI that every node shares."
        except OSError as error:
            return f"{node} cannot open {store.root}: {error}"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.jobs += 1
        self.attempt = JobRunner(Job.model_validate_json(new_config["job"]), new_config["inputs"], self)
        self.unfit = self._unfit(self.attempt.store)
        if self.device.type == "cuda" and torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()  # raises if the last job broke CUDA for this process, which Tune then replaces
            torch.cuda.empty_cache()  # for the trials that share this GPU
            torch.cuda.reset_peak_memory_stats()
        return True

    def step(self) -> dict[str, Any]:
        try:
            report = JobEvent(unfit=self.unfit) if self.unfit else self.attempt.advance()
        except Exception as error:  # whatever a model raises ends its run, not the sweep
            report = JobEvent(failure=failure_cause(error))
        return {"report": report.model_dump_json()}


class JobRunner:
    """One job, from its start or its checkpoint."""

    def __init__(self, job: Job, inputs: "ray.ObjectRef[Inputs]", worker: Worker) -> None:
        self.job, self.inputs = job, inputs
        self.device, self.store = worker.device, Store(job.store)
        self.measurable = worker.jobs == 1 or self.device.type == "cuda"  # a process's peak cannot be reset
        self.checkpoint_seconds = worker.resources.checkpoint_seconds
        self.training: Training | None = None
        self.saved_at = time.monotonic()
        self.reported = 0
        self.asked_for: str | None = None
        self.warning: str | None = None

    def advance(self) -> JobEvent:
        job = self.job
        training = self.training = self.training or self._start()
        key = stage_key(training, job.run.setup) if job.share_stages else None
        if key is None:
            self._train(training)
        elif not self._load(f"shared/{key}.pt", training.take_stage):
            if key != self.asked_for:
                self.asked_for = key
                return JobEvent(wants=key)
            position = training.progress.stage
            self._train(training)
            if training.progress.stage > position:
                self._save(f"shared/{key}.pt", lambda path: training.save_stage(position, path))

        scored = score_variants(training, job.run.variants) if training.done else []
        weights = f"{job.place}/{WEIGHTS}"
        if training.done and job.keep_weights and not self._save(weights, lambda to: save_weights(training.model, to)):
            return JobEvent(unsaved=self.warning)
        report = JobEvent(
            position=self.reported,
            epochs=training.curve[self.reported :],
            scored=scored,
            peak_bytes=peak_bytes(self.device) if training.done and self.measurable else None,
            environment={} if self.reported else self._environment(),
            warning=self.warning,
        )
        self.reported, self.warning = len(training.curve), None
        return report

    def _start(self) -> Training:
        data, own_code = ray.get(self.inputs)
        plugins.adopt(own_code)
        training = start_training(self.job.run, data, self.device)
        checkpoint = f"{self.job.place}/{CHECKPOINT}"
        if self.store.has(checkpoint) and not self._load(checkpoint, training.load_checkpoint):
            training = start_training(self.job.run, data, self.device)  # it may be half loaded
        self.saved_at = time.monotonic()
        return training

    def _train(self, training: Training) -> None:
        # Saved before an epoch rather than after one, a checkpoint is never of a run that has ended.
        if self.reported and time.monotonic() - self.saved_at >= self.checkpoint_seconds:
            self._save(f"{self.job.place}/{CHECKPOINT}", training.save_checkpoint)
            self.saved_at = time.monotonic()
        training.advance()

    def _load(self, name: str, load: Callable[[Path], None]) -> bool:
        if not self.store.has(name):
            return False
        try:
            with self.store.reading(name) as path:
                load(path)
        except Exception as error:  # training again gives the same result
            self.warning = f"Cannot use {self.store.root}/{name}, so its work is redone ({type(error).__name__})."
            return False
        return True

    def _save(self, name: str, save: Callable[[Path], None]) -> bool:
        try:
            with self.store.writing(name) as path:
                save(path)
        except Exception as error:  # torch and safetensors each have their own error for a full disk
            self.warning = f"Cannot write {self.store.root}/{name}: {failure_cause(error)}"
            return False
        return True

    def _environment(self) -> dict[str, str]:
        context = ray.get_runtime_context()
        place = {"host": socket.gethostname(), "node": context.get_node_id()[:8]}
        gpus = ",".join(context.get_accelerator_ids().get("GPU", []))
        return versions() | describe_device(self.device) | place | ({"gpu": gpus} if gpus else {})
