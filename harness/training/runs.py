"""From a run's record to its model and its training."""

from pathlib import Path

import torch

from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.training.loop import Training
from harness.training.models import Model, build_model, load_weights
from harness.workspace.records import Run, Settings
from recommenders.registry import model_class


def untrained_model(run: Run, config: Settings, data: SearchData, device: torch.device) -> Model:
    kind = model_class(run.setup.model)
    return build_model(kind, kind.config_class.from_stored(config), training_data(data, device), run.seed)


def trained_model(run: Run, config: Settings, weights: Path, data: SearchData, device: torch.device) -> Model:
    model = untrained_model(run, config, data, device)
    load_weights(model, weights)
    return model


def start_training(run: Run, data: SearchData, device: torch.device) -> Training:
    rules = run.setup.rules
    validation = validation_holdout(data, rules.hide_seen, device)
    model = untrained_model(run, run.config, data, device)
    return Training(model, validation, rules, run.seed, spaced_checks=run.spaced_checks)


def failure_cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
