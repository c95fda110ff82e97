"""Tells when two trainings would make the very same product of a stage."""

import hashlib
import json
from collections.abc import Mapping

from harness.training.devices import describe_device
from harness.training.loop import Training
from harness.training.models import Model
from harness.workspace.identity import settings_identity, setup_identity
from harness.workspace.records.setups import Setup
from recommenders.stages import SCORING, OnValidation


def settings_behind(model: Model, position: int) -> set[str]:
    """The settings that can change what the stages up to this one make."""
    stages = model.stages()
    later = {stage.name for stage in stages[position + 1 :]}
    stops = [stage.stop for stage in stages[: position + 1]]
    if not any(isinstance(stop, OnValidation) and stop.scorer is None for stop in stops):
        later.add(SCORING)  # otherwise the model's own scores choose the stage's best epoch
    return {name for name in type(model.config).model_fields if model.affects.get(name) not in later}


def shared_name(key: str) -> str:
    """That of a shared stage's file in its sweep's store."""
    return f"shared/{key}.pt"


def stage_key(training: Training, setup: Setup, environment: Mapping[str, str] | None = None) -> str | None:
    """The name of the present stage's product, if it can be shared: here, or in a run's recorded ``environment``."""
    model, position = training.model, training.progress.stage
    if position >= len(training.stages) - 1 or training.stages[position].product is None:
        return None
    behind = settings_behind(model, position)
    settings = {name: value for name, value in settings_identity(model.config).items() if name in behind}
    # Rounding differs between devices and thread counts.
    place = describe_device(model.data.device) | dict(environment or {})
    hardware = {name: place[name] for name in ("device", "threads")}
    facts = [setup_identity(setup), training.seed, position, settings, hardware]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
