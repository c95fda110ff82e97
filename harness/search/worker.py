"""What runs in a Ray worker: one training at a time, an epoch for each of Tune's steps."""

import time
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from ray import tune

from harness.datasets.dataset import SearchData
from harness.search.resources import Resources
from harness.training.devices import describe_device
from harness.training.loop import Training
from harness.training.models import save_weights
from harness.training.runs import failure_cause, start_training
from harness.workspace.layout import RunFolder
from harness.workspace.records import Epoch, Run

CHECKPOINT_SECONDS = 30.0  # of training between checkpoints


class Job(BaseModel):
    run: Run
    folder: Path
    keep_weights: bool


class Report(BaseModel):
    """An epoch and its place in the curve, or the cause of a failure."""

    position: int = 0
    epoch: Epoch | None = None
    environment: dict[str, str] = {}
    failure: str | None = None


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], data: SearchData, resources: Resources) -> None:  # type: ignore[override]
        torch.set_num_threads(resources.threads)
        self.data = data
        self.device = torch.device("cuda" if resources.gpu else "cpu")
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.job = Job.model_validate_json(new_config["job"])
        self.training: Training | None = None
        self.saved_at = time.monotonic()
        return True

    def step(self) -> dict[str, Any]:
        try:
            report = self._advance()
        except Exception as error:  # whatever a model raises ends its run, not the sweep
            report = Report(failure=failure_cause(error))
        return {"report": report.model_dump_json()}

    def _advance(self) -> Report:
        folder = RunFolder(self.job.folder)
        if self.training is None:
            self.training = start_training(self.job.run, self.data, self.device)
            if folder.checkpoint.exists():
                self.training.load_checkpoint(folder.checkpoint)
        elif time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
            # Saved before an epoch rather than after one, a checkpoint is never ahead of the driver's record.
            self.training.save_checkpoint(folder.checkpoint)
            self.saved_at = time.monotonic()
        position = self.training.progress.total_epochs
        epoch = self.training.advance()
        if self.training.done and self.job.keep_weights:
            save_weights(self.training.model, folder.weights)
        return Report(position=position, epoch=epoch, environment=describe_device(self.device))
