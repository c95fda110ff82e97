"""The training loop. Its caller advances it an epoch at a time, and so can report, prune or save in between."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import CollapsedError
from harness.patience import last_epoch
from harness.training.epochs import StageRunner
from harness.training.models import Model, evaluate_model
from harness.training.seeds import stream
from harness.training.stopping import Progress, turns_to_next_check
from harness.workspace.files import replacing
from harness.workspace.migrations import CHECKPOINTS, SHARED_STAGES, Format
from harness.workspace.records.runs import Epoch, Metrics, Stop
from harness.workspace.records.setups import Rules
from recommenders.stages import OnLoss, OnValidation, Stage


class Training:
    """Trains a model through its stages. When it is done, the model holds the weights of its best check."""

    def __init__(
        self, model: Model, validation: Holdout, rules: Rules, seed: int, stages: Sequence[Stage] = (),
        spaced_checks: bool = False, validates: bool = True,
    ) -> None:  # fmt: skip
        """With ``spaced_checks``, the last stage skips some of its turns to validate.

        A training that never ``validates``, as a refit must not, needs stages that stop by themselves.
        """
        self.spaced_checks, self.validates = spaced_checks, validates
        self.model = model
        self.validation = validation
        self.rules = rules
        self.seed = seed
        self.stages = stages or model.stages()
        if isinstance(self.stages[-1].stop, OnLoss):
            raise ValueError("the last stage is judged on validation, so it cannot stop on its training loss")
        self.progress = Progress()
        self.curve: list[Epoch] = []
        self._best: dict[str, Tensor] = {}
        self._runner = StageRunner(model, self.stages[0], rules)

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
            self._judge(-self._runner.total_loss(figures))

        stop = progress.stop(stage, self.rules)
        if isinstance(stage.stop, OnValidation):
            every, turns = stage.stop.check_every, 1
            last_check = max(
                (one.number for one in self._stage_curve() if one.validation_seconds is not None), default=0
            )
            if self.spaced_checks and final_stage:
                turns = turns_to_next_check(last_check // every, self.rules)
            due = stop is not None or progress.epoch >= last_check + turns * every
        else:
            due = stop is not None and final_stage and self.validates
        validation, validation_seconds = self._check() if due else (None, None)
        if due:  # an epoch without a check must not end the stage, or its work would go unjudged
            stop = self._stop_after_check(validation)
        if stop and due and validation is None and not self._best:
            raise CollapsedError  # there is no better check to go back to
        if stop:
            self._end_stage()
        epoch = Epoch(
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
        self.curve.append(epoch)
        return epoch

    def _stage_curve(self) -> list[Epoch]:
        """The present stage's epochs, before the one that is under way."""
        return self.curve[len(self.curve) - (self.progress.epoch - 1) :]

    def _stop_after_check(self, validation: Metrics | None) -> Stop | None:
        stage = self._runner.stage
        rule = stage.stop
        if isinstance(rule, OnValidation):
            results = [(one.number, one.validation) for one in self._stage_curve()]
            results.append((self.progress.epoch, validation))
            checks = [(number, metrics[self.rules.metric]) for number, metrics in results if metrics]
            if self.progress.epoch >= last_epoch(checks, self.rules.patience, rule.check_every, rule.warm_up):
                return "patience"
        return self.progress.stop(stage, self.rules)

    def _check(self) -> tuple[Metrics | None, float]:
        """Validate. A check at which the scores have collapsed has no metrics, and counts as no improvement."""
        started = time.perf_counter()
        rule = self._runner.stage.stop
        scorer = rule.scorer if isinstance(rule, OnValidation) else None
        try:
            metrics = evaluate_model(self.model, self.validation, self.seed, scorer, self.rules.metric).means
        except CollapsedError:
            metrics = None
        seconds = time.perf_counter() - started
        self.progress.seconds += seconds
        if metrics is not None and isinstance(rule, OnValidation):
            self._judge(metrics[self.rules.metric])
        return metrics, seconds

    def _judge(self, score: float) -> None:
        if self.progress.record_score(score):
            self._best.clear()  # first, so that two copies are never held
            self._best.update((name, value.to("cpu", copy=True)) for name, value in self.model.state_dict().items())

    def _end_stage(self) -> None:
        if self._best:
            self.model.load_state_dict(self._best)
        self._best = {}
        self.progress = self.progress.next_stage()
        if self.done:
            self._runner.updaters.clear()  # frees the optimisers' memory
        else:
            self._runner = StageRunner(self.model, self.stages[self.progress.stage], self.rules)

    def save_checkpoint(self, path: Path) -> None:
        """Everything needed to go on exactly as if there had been no break."""
        state = {
            "progress": asdict(self.progress),
            "model": self.model.state_dict(),
            "best": self._best,
            "optimisers": self._runner.state_dict(),
        }
        _write(path, CHECKPOINTS, self.curve, state)

    def load_checkpoint(self, path: Path) -> None:
        self.curve, state = _read(path, CHECKPOINTS)
        self.progress = Progress(**state["progress"])
        self.model.load_state_dict(state["model"])
        self._best = state["best"]
        self._runner = StageRunner(self.model, self.stages[self.progress.stage], self.rules)
        self._runner.load_state_dict(state["optimisers"])

    def save_stage(self, position: int, path: Path) -> None:
        """The product of the stage that has just ended, and its epochs."""
        stage = self.stages[position]
        assert stage.product is not None
        epochs = [epoch for epoch in self.curve if epoch.stage == stage.name]
        _write(path, SHARED_STAGES, epochs, {"product": stage.product.state_dict()})

    def take_stage(self, path: Path) -> None:
        """End the present stage with what another training made of it."""
        stage = self._runner.stage
        assert stage.product is not None
        epochs, state = _read(path, SHARED_STAGES)
        stage.product.load_state_dict(state["product"])
        self.curve = [epoch for epoch in self.curve if epoch.stage != stage.name]
        self.curve += [epoch.model_copy(update={"shared": True}) for epoch in epochs]
        seconds = sum(epoch.seconds + (epoch.validation_seconds or 0) for epoch in self.curve)
        self.progress, self._best = Progress(len(self.curve), seconds, self.progress.stage), {}
        self._end_stage()


def _write(path: Path, kind: Format, curve: list[Epoch], state: dict[str, Any]) -> None:
    with replacing(path) as partial_path, partial_path.open("wb") as file:
        torch.save({"format": kind.current, "curve": [epoch.model_dump_json() for epoch in curve], **state}, file)


def _read(path: Path, kind: Format) -> tuple[list[Epoch], dict[str, Any]]:
    state = kind.upgrade(torch.load(path, map_location="cpu", weights_only=True), path)
    return list(map(Epoch.model_validate_json, state["curve"])), state
