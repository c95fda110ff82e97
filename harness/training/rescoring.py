"""Validates one trained model under several values of the settings that affect scoring alone."""

import time
from collections.abc import Sequence
from contextlib import suppress

from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import CollapsedError, DivergedError
from harness.training.loop import Training
from harness.training.models import Model, build_model, evaluate_model
from harness.workspace.records.runs import Scored
from harness.workspace.records.setups import Settings


def score_variants(training: Training, variants: Sequence[Settings]) -> list[Scored]:
    """Leaves out a variant under which the scores collapse, and raises CollapsedError if they do under all."""
    scored = []
    for variant in variants:
        with suppress(CollapsedError):
            scored.append(_score(training, variant))
    if variants and not scored:
        raise CollapsedError
    return scored


def _score(training: Training, variant: Settings) -> Scored:
    trained = training.model
    config = trained.config.from_layers(trained.config.model_dump(), variant)
    model = build_model(type(trained), config, trained.data, training.seed)  # a constructor may read the settings
    model.load_state_dict(trained.state_dict())
    return timed_validation(model, variant, training.validation, training.seed, training.rules.metric)


def timed_validation(model: Model, variant: Settings, holdout: Holdout, seed: int, metric: str) -> Scored:
    started = time.perf_counter()
    try:
        validation = evaluate_model(model, holdout, seed, metric=metric).means
    except DivergedError as error:
        raise type(error)(f"with {variant}, {error}" if variant else str(error)) from None
    return Scored(settings=variant, validation=validation, seconds=time.perf_counter() - started)
