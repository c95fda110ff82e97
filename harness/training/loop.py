"""The training loop. Its caller advances it an epoch at a time, and so can report, prune or save in between."""

import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from harness.evaluation.holdouts import Holdout
from harness.training.epochs import StageRunner
from harness.training.models import Model, evaluate_model
from harness.training.seeds import stream
from harness.training.stopping import Progress
from harness.workspace.files import replacing, require_format
from harness.workspace.records import Epoch, Metrics, Rules
from recommenders.stages import OnLoss, OnValidation

CHECKPOINT_FORMAT = 1


class Training:
    """Trains a model through its stages. When it is done, the model holds the weights of its best check."""

    def __init__(self, model: Model, validation: Holdout, rules: Rules, seed: int) -> None:
        self.model = model
        self.validation = validation
        self.rules = rules
        self.seed = seed
        self.stages = model.stages()
        if isinstance(self.stages[-1].stop, OnLoss):
            raise ValueError("the last stage is judged on validation, so it cannot stop on its training loss")
        self.progress = Progress()
        self._best: dict[str, Tensor] = {}
        self._runner = StageRunner(model, self.stages[0])

    @property
    def done(self) -> bool:
        return self.progress.stage == len(self.stages)

    def advance(self) -> Epoch:
        """Run one epoch, and validate if that is due."""
        progress, stage, device = self.progress, self._runner.stage, self.model.data.device
        final_stage = progress.stage == len(self.stages) - 1
        progress.epoch += 1
        progress.total_epochs += 1

        started = time.perf_counter()
        figures = self._runner.run_epoch(partial(stream, device, self.seed, stage.name, progress.epoch))
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        seconds = time.perf_counter() - started
        progress.seconds += seconds
        if isinstance(stage.stop, OnLoss):
            self._judge(-sum(figures[f"{name}_loss"] for name in self._runner.updaters))

        stop = progress.stop(stage, self.rules)
        if isinstance(stage.stop, OnValidation):
            due = stop is not None or progress.epoch % stage.stop.check_every == 0
        else:
            due = stop is not None and final_stage
        validation, validation_seconds = self._check() if due else (None, None)
        if due:  # an epoch without a check must not end the stage, or its work would go unjudged
            stop = progress.stop(stage, self.rules)
        if stop:
            self._end_stage()
        return Epoch(
            stage=stage.name,
            final_stage=final_stage,
            number=progress.epoch,
            figures=figures,
            validation=validation,
            seconds=seconds,
            validation_seconds=validation_seconds,
            ended_at=time.time(),
            stop=stop,
        )

    def _check(self) -> tuple[Metrics, float]:
        started = time.perf_counter()
        rule = self._runner.stage.stop
        scorer = rule.scorer if isinstance(rule, OnValidation) else None
        metrics = evaluate_model(self.model, self.validation, self.seed, scorer).means
        seconds = time.perf_counter() - started
        self.progress.seconds += seconds
        if isinstance(rule, OnValidation):
            self._judge(metrics[self.rules.metric])
        return metrics, seconds

    def _judge(self, score: float) -> None:
        if self.progress.record_check(score):
            self._best.clear()  # first, so that two copies are never held
            self._best.update((name, value.to("cpu", copy=True)) for name, value in self.model.state_dict().items())

    def _end_stage(self) -> None:
        if self._best:
            self.model.load_state_dict(self._best)
        self._best = {}
        self.progress = self.progress.next_stage()
        if not self.done:
            self._runner = StageRunner(self.model, self.stages[self.progress.stage])

    def save_checkpoint(self, path: Path) -> None:
        """Everything needed to go on exactly as if there had been no break."""
        state = {
            "format": CHECKPOINT_FORMAT,
            "progress": asdict(self.progress),
            "model": self.model.state_dict(),
            "best": self._best,
            "optimisers": self._runner.state_dict(),
        }
        with replacing(path) as partial_path, partial_path.open("wb") as file:
            torch.save(state, file)

    def load_checkpoint(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        require_format(state["format"], CHECKPOINT_FORMAT, path)
        self.progress = Progress(**state["progress"])
        self.model.load_state_dict(state["model"])
        self._best = state["best"]
        self._runner = StageRunner(self.model, self.stages[self.progress.stage])
        self._runner.load_state_dict(state["optimisers"])
