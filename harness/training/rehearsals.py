"""Short trainings of a model at its small settings, on the demo data.

They serve the contract and the GPU check, and show which settings a control has no use for.
"""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.evaluation.ranking import evaluate
from harness.requests import DataRequest
from harness.training.devices import using_threads
from harness.training.loop import Training
from harness.training.models import build_model
from harness.workspace.records.setups import Precision, Rules
from recommenders.registry import model_class
from recommenders.stages import Pass, Stage

CPU = torch.device("cpu")
FEW_BATCHES = 3


@cache
def demo(scenario: str) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        return open_dataset(DataRequest("demo", scenario=scenario), Path(folder)).dataset


def start(
    name: str,
    scenario: str | None = None,
    *,
    epochs: int = 2,
    whole: bool = False,
    seed: int = 0,
    device: torch.device = CPU,
    precision: Precision = "float32",
    **settings: Any,
) -> Training:
    """Unless it is ``whole``, each pass ends after a few batches: enough for all but the question of learning."""
    rules = Rules(max_epochs=epochs, patience=5, precision=precision)
    return _start(name, settings, rules, scenario, whole, seed, device)


def _start(
    name: str,
    settings: Mapping[str, object],
    rules: Rules,
    scenario: str | None = None,
    whole: bool = False,
    seed: int = 0,
    device: torch.device = CPU,
) -> Training:
    kind = model_class(name)
    data = demo(scenario or kind.scenarios[0]).visible
    config = kind.config_class.from_layers(kind.small_settings, settings)
    model = build_model(kind, config, training_data(data, device), seed)
    stages = model.stages() if whole else [_shortened(stage) for stage in model.stages()]
    return Training(model, validation_holdout(data, True, device), rules, seed, stages)


def _shortened(stage: Stage) -> Stage:
    def few(part: Pass) -> Pass:
        return replace(part, batches=lambda data, size: islice(part.batches(data, size), FEW_BATCHES))

    return replace(stage, epoch=[few(part) if isinstance(part, Pass) else part for part in stage.epoch])


def finish(training: Training) -> Training:
    while not training.done:
        training.advance()
    return training


def trained(name: str, scenario: str | None = None, **options: Any) -> Training:
    """Made once, so leave it as it is."""
    return _trained(name, scenario or model_class(name).scenarios[0], **options)


@cache
def _trained(name: str, scenario: str, **options: Any) -> Training:
    return finish(start(name, scenario, **options))


def scores(training: Training, rows: Tensor | slice = slice(None)) -> Tensor:
    with torch.no_grad():
        return training.model.eval().scorer()(training.validation.queries[rows])


def outcome(name: str, settings: Mapping[str, object]) -> str | None:
    """A digest of a rehearsal's losses and scores, or None if the model cannot train so on the demo data."""
    try:
        with using_threads(1):  # more threads may add in another order each time
            training = finish(_start(name, settings, Rules(max_epochs=2)))
            found = scores(training)
    except Exception:  # a user's model may need its own data, and a real fault will show in its trials
        return None
    figures = [epoch.figures for epoch in training.curve]
    return hashlib.sha256(repr(figures).encode() + found.double().numpy().tobytes()).hexdigest()


def ndcg(training: Training) -> float:
    with torch.no_grad():
        return evaluate(training.model.eval().scorer(), training.validation).means["ndcg@20"]
