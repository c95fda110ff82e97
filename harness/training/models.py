"""Builds a model, scores with it, and stores its weights."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import CollapsedError, Evaluation, evaluate
from harness.training.precision import products_in
from harness.training.seeds import stream
from harness.workspace.files import replacing
from harness.workspace.migrations import WEIGHTS
from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.programs import Program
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
    device = model.data.device
    if isinstance(model, Program):
        scorer = partial(model.scorer, holdout.part)
    with stream(device, seed, "score"), torch.no_grad(), products_in("float32", device):
        evaluation = evaluate((scorer or model.scorer)(), holdout, metric=metric)
    if evaluation.all_scores_equal and (dict(model.config) or model.state_dict()):
        raise CollapsedError
    return evaluation


def save_weights(model: Model, path: Path) -> None:
    with replacing(path) as partial_path:
        # Copies, since safetensors refuses views of one buffer, which is how cuDNN holds a recurrent layer's weights.
        state = {
            names[0]: tensor.detach().to("cpu", copy=True).contiguous() for tensor, names in _tensors(model).items()
        }
        save_file(state, partial_path, metadata={"harness_format": str(WEIGHTS.current)})


def load_weights(model: Model, path: Path) -> None:
    try:
        with safe_open(path, framework="pt") as file:
            WEIGHTS.upgrade({"format": int(file.metadata()["harness_format"])}, path)
        stored = load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}. Delete its folder, and run harness.final again.") from None
    for names in _tensors(model).values():
        stored |= {name: stored[known] for known in names if known in stored for name in names}
    model.load_state_dict(stored)


def _tensors(model: Model) -> dict[Tensor, list[str]]:
    """Each tensor of the state dict with its names. One that two layers share has two, and is stored once."""
    names: dict[Tensor, list[str]] = {}
    for name, tensor in sorted(model.state_dict(keep_vars=True).items()):
        names.setdefault(tensor, []).append(name)
    return names
