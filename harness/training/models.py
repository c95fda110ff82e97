"""Builds a model, scores with it, and stores its weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_model, save_model

from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import CollapsedError, Evaluation, evaluate
from harness.training.seeds import stream
from harness.workspace.files import replacing
from harness.workspace.migrations import WEIGHTS
from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.stages import Scorer

Model = Recommender[Any]


def build_model(kind: type[Model], config: ModelConfig, data: TrainingData, seed: int) -> Model:
    with stream(data.device, seed, "initialise"), data.device:
        return kind(config, data)


def evaluate_model(
    model: Model, holdout: Holdout, seed: int, scorer: Callable[[], Scorer] | None = None, metric: str | None = None
) -> Evaluation:
    """Rank for the holdout's queries, with ``scorer`` if given and otherwise with the model's own.

    Raises CollapsedError if all scores are equal, unless the model has neither settings nor weights. Such a model is
    constant by design, and serves to show what chance scores.
    """
    model.eval()
    with stream(model.data.device, seed, "score"), torch.no_grad():
        evaluation = evaluate((scorer or model.scorer)(), holdout, metric=metric)
    if evaluation.all_scores_equal and (dict(model.config) or model.state_dict()):
        raise CollapsedError
    return evaluation


def save_weights(model: Model, path: Path) -> None:
    with replacing(path) as partial:
        save_model(model, str(partial), metadata={"harness_format": str(WEIGHTS.current)})


def load_weights(model: Model, path: Path) -> None:
    try:
        with safe_open(path, framework="pt") as file:
            WEIGHTS.upgrade({"format": int(file.metadata()["harness_format"])}, path)
        load_model(model, path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}. Delete its folder, and run harness.final again.") from None
