"""Short trainings of a model at its small settings, on the demo data."""

import tempfile
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.evaluation.ranking import evaluate
from harness.requests import DataRequest
from harness.training.loop import Training
from harness.training.models import build_model
from harness.workspace.records import Metrics, Rules
from recommenders.errors import InputError
from recommenders.inputs import Histories, Queries
from recommenders.registry import model_class
from recommenders.stages import SCORING, Pass, Stage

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
    **settings: Any,
) -> Training:
    """Unless it is ``whole``, each pass ends after a few batches: enough for all but the question of learning."""
    kind = model_class(name)
    data = demo(scenario or kind.scenarios[0]).visible
    config = kind.config_class.from_layers(kind.small_settings, settings)
    model = build_model(kind, config, training_data(data, device), seed)
    stages = model.stages() if whole else [_shortened(stage) for stage in model.stages()]
    return Training(model, validation_holdout(data, True, device), Rules(max_epochs=epochs, patience=5), seed, stages)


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


def followed_by(queries: Queries, item: int) -> Queries:
    """The same queries, but the tensors of their histories hold a later event with this item after each one's end."""
    histories = queries.histories
    times = None if histories.times is None else F.pad(histories.times, (0, 1))
    longer = Histories(histories.starts, histories.ends + 1, F.pad(histories.items, (0, 1)), times).copied()
    ends = longer.ends - 1
    longer.items[ends] = item
    if longer.times is not None:
        longer.times[ends] = longer.times.max() + 86_400 * (1 + item)
    return replace(queries, histories=replace(longer, ends=ends))


def ndcg(training: Training) -> float:
    with torch.no_grad():
        return evaluate(training.model.eval().scorer(), training.validation).means["ndcg@20"]


def another_value(name: str, setting: str) -> dict[str, Any]:
    kind = model_class(name)
    config = kind.config_class.from_layers(kind.small_settings)
    now, annotation = getattr(config, setting), kind.config_class.model_fields[setting].annotation
    words = [
        word for one in [annotation, *get_args(annotation)] if get_origin(one) is Literal for word in get_args(one)
    ]
    for value in [*words, *([now / 2, now * 2] if isinstance(now, int | float) else []), 2, 1, 0, 0.5]:
        try:
            changed = kind.config_class.from_layers(kind.small_settings, {setting: value})
        except InputError:
            continue
        if changed != config:
            return {setting: getattr(changed, setting)}
    raise AssertionError(f"found no other value of {setting}")


def leaves_alone(name: str, setting: str, before: str) -> bool:
    """Whether changing the setting changes nothing until the stage ``before``."""
    (losses, state), (other_losses, other_state) = (
        _made(name, before),
        _made(name, before, **another_value(name, setting)),
    )
    return losses == other_losses and all(torch.equal(*pair) for pair in zip(state, other_state, strict=True))


@cache
def _made(name: str, before: str, **settings: Any) -> tuple[list[Metrics], list[Tensor]]:
    """The losses and the state when training reaches the stage ``before``.

    For SCORING that is two epochs into the last stage, which is before it returns to its best check: that choice may
    depend on how it scores. Otherwise the state is that of the products, since later parts may differ from the start.
    """
    training = start(name, epochs=3 if before == SCORING else 2, **settings)
    names = [stage.name for stage in training.stages]
    end = (len(names) - 1, 2) if before == SCORING else (names.index(before), 0)
    while (training.progress.stage, training.progress.epoch) < end:
        training.advance()
    parts = [training.model] if before == SCORING else [stage.product for stage in training.stages[: end[0]]]
    state = [tensor for part in parts if part is not None for tensor in part.state_dict().values()]
    return [epoch.figures for epoch in training.curve], state
