"""Runs one job, an epoch at a time, from its start or its checkpoint. It needs no Ray."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from harness.datasets.dataset import SearchData
from harness.execution.jobs import Job, Paused, Trained, Unsaved, WantsStage
from harness.training.devices import describe_device, peak_bytes, repeatably
from harness.training.environment import versions
from harness.training.models import save_weights
from harness.training.rescoring import score_variants
from harness.training.runs import start_training
from harness.training.sharing import shared_name, stage_key
from harness.training.slips import failure_cause
from harness.workspace.folders import CHECKPOINT, WEIGHTS
from harness.workspace.stores import Store


class JobRunner:
    def __init__(self, job: Job, data: SearchData, device: torch.device) -> None:
        """Build the job's model from ``data`` on ``device``, and load its checkpoint if it has one."""
        self.job, self.device, self.store = job, device, Store(job.store)
        self.checkpoint = f"{job.place}/{CHECKPOINT}"
        self.warning: str | None = None
        if job.run.setup.rules.compile:  # a worker's compiler would give up after eight shapes of earlier jobs
            torch.compiler.reset()
        with repeatably(job.repeatable):
            self.training = start_training(job.run, data, device)
            if self.store.has(self.checkpoint) and not self._load(self.checkpoint, self.training.load_checkpoint):
                self.training = start_training(job.run, data, device)  # the first may be half loaded
        self.saved_at = time.monotonic()
        self.reported = 0
        self.asked_for: str | None = None

    def step(self) -> Trained | WantsStage | Unsaved:
        """Train an epoch, or take a whole stage that another run has trained. Raises whatever the model raises."""
        with repeatably(self.job.repeatable):
            return self._step()

    def _step(self) -> Trained | WantsStage | Unsaved:
        job, training = self.job, self.training
        key = stage_key(training, job.run.setup) if job.share_stages else None
        if key is None:
            self._train()
        elif not self._load(shared_name(key), training.take_stage):
            if key != self.asked_for:
                self.asked_for = key
                return WantsStage(key=key)
            position = training.progress.stage
            self._train()
            if training.progress.stage > position:
                self._save(shared_name(key), partial(training.save_stage, position))

        event = Trained(position=self.reported, epochs=training.curve[self.reported :])
        if not self.reported:
            event.environment = versions() | describe_device(self.device) | {"repeatable": str(job.repeatable)}
        if training.done:
            event.scored, event.peak_bytes = score_variants(training, job.run.variants), peak_bytes(self.device)
            if job.keep_weights and not self._save(f"{job.place}/{WEIGHTS}", partial(save_weights, training.model)):
                return Unsaved(reason=str(self.warning))
        self.reported, event.warning, self.warning = len(training.curve), self.warning, None
        return event

    def pause(self) -> Paused:
        """Write a checkpoint, for a later job to go on from. If that fails, it trains these epochs again."""
        saved = self._save(self.checkpoint, self.training.save_checkpoint)
        return Paused(checkpoint_bytes=self.store.size(self.checkpoint) if saved else 0, warning=self.warning)

    def _train(self) -> None:
        # Saved before an epoch rather than after one, a checkpoint is never of a run that has ended.
        interval = self.job.checkpoint_seconds
        if self.reported and interval and time.monotonic() - self.saved_at >= interval:
            self._save(self.checkpoint, self.training.save_checkpoint)
            self.saved_at = time.monotonic()
        self.training.advance()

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
