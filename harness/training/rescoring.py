"""Validates a trained model again: from its stored weights, or under other values of its scoring settings."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import torch

from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import Holdout, validation_holdout
from harness.evaluation.ranking import CollapsedError, DivergedError
from harness.training.agreement import scores_agree
from harness.training.devices import describe_device, keep_freed_memory
from harness.training.loop import Training
from harness.training.models import Model, build_model, evaluate_model
from harness.training.precision import products_in
from harness.training.products import TORCH, requiring
from harness.training.runs import trained_model
from harness.training.seeds import stream
from harness.workspace.records.runs import EVALUATION_RULES, Metrics, Run, Scored
from harness.workspace.records.setups import Settings


class LostStateError(RuntimeError):
    """A model that was rebuilt from its state dict does not score as the trained one did."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"once its weights are loaded, the model {finding}. Something that it learns is not in its state dict, "
            "so keep all of it in the model's modules, parameters and buffers"
        )
        self.finding = finding


def rounding_as(run: Run) -> AbstractContextManager[None]:
    """Within the block, matrices are multiplied by the library that the run used, whatever the threads are now."""
    return requiring(run.environment.get("products", TORCH))


@contextmanager
def scoring_as(run: Run, device: torch.device) -> Iterator[None]:
    """For ranking with the run's model as its validations did: with their noise, their rounding and their speed."""
    keep_freed_memory()
    with rounding_as(run), stream(device, run.seed, "score"), torch.no_grad(), products_in("float32", device):
        yield


def verified_model(run: Run, weights: Path, data: SearchData, device: torch.device) -> Model:
    """The run's model from its ``weights``. Raises LostStateError unless it gives the recorded validation score."""
    model = trained_model(run, run.scored_config, weights, data, device)
    holdout = validation_holdout(data, run.setup.rules.hide_seen, device)
    elsewhere = run.environment.get("device") != describe_device(device)["device"]
    loosely = elsewhere or run.evaluation < EVALUATION_RULES
    with rounding_as(run):
        _validate_rebuilt(model, holdout, run.seed, run.setup.rules.metric, run.validation, loosely)
    return model


def score_variants(training: Training, variants: Sequence[Settings]) -> list[Scored]:
    """Leaves out a variant under which the scores collapse, and raises CollapsedError if they do under all.

    Each variant is a new model with the trained one's state dict, so LostStateError is raised if that is not all of it.
    """
    if not variants:
        return []
    metric, holdout, seed = training.rules.metric, training.validation, training.seed
    checks = [epoch.validation for epoch in training.curve if epoch.final_stage and epoch.validation]
    best = max(checks, key=lambda validation: validation[metric])
    as_watched = _validate_rebuilt(_rebuilt(training, {}), holdout, seed, metric, best)
    watched = training.model.config.model_dump(mode="json")
    scored = []
    for variant in variants:
        if variant.items() <= watched.items():
            scored.append(as_watched.model_copy(update={"settings": variant}))
            continue
        with suppress(CollapsedError):
            scored.append(timed_validation(_rebuilt(training, variant), variant, holdout, seed, metric))
    if not scored:
        raise CollapsedError
    return scored


def _rebuilt(training: Training, variant: Settings) -> Model:
    trained = training.model
    config = trained.config.from_layers(trained.config.model_dump(), variant)
    model = build_model(type(trained), config, trained.data, training.seed)  # a constructor may read the settings
    model.load_state_dict(trained.state_dict())
    return model


def _validate_rebuilt(
    model: Model, holdout: Holdout, seed: int, metric: str, recorded: Metrics, loosely: bool = False
) -> Scored:
    """Raises LostStateError unless the validation is the ``recorded`` one."""
    try:
        scored = timed_validation(model, {}, holdout, seed, metric)
    except CollapsedError:
        raise LostStateError("scores all items alike") from None
    if not scores_agree(scored.validation, recorded, len(holdout.queries), loosely):
        raise LostStateError(
            f"has a validation {metric} of {scored.validation[metric]:.2%}, not {recorded[metric]:.2%}"
        )
    return scored


def timed_validation(model: Model, variant: Settings, holdout: Holdout, seed: int, metric: str) -> Scored:
    started = time.perf_counter()
    try:
        validation = evaluate_model(model, holdout, seed, metric=metric).means
    except DivergedError as error:
        raise type(error)(f"with {variant}, {error}" if variant else str(error)) from None
    return Scored(settings=variant, validation=validation, seconds=time.perf_counter() - started)
