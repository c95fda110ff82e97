"""From a run's record to its model and its training."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.training.loop import Training
from harness.training.models import Model, build_model, load_weights
from harness.training.programs import make_lists
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings
from recommenders.programs import Program
from recommenders.registry import model_class
from recommenders.stages import After, OnValidation


def untrained_model(run: Run, config: Settings, data: SearchData, device: torch.device) -> Model:
    kind, data = model_class(run.setup.model), data if run.refit is None else data.refitted()
    model = build_model(kind, kind.config_class.from_stored(config), training_data(data, device), run.seed)
    if isinstance(model, Program):
        model.make_lists = partial(make_lists, model, run, data)
    return model


def trained_model(run: Run, config: Settings, weights: Path, data: SearchData, device: torch.device) -> Model:
    model = untrained_model(run, config, data, device)
    load_weights(model, weights)
    return model


def start_training(run: Run, data: SearchData, device: torch.device) -> Training:
    rules = run.setup.rules
    model = untrained_model(run, run.config, data, device)
    validation = validation_holdout(data, rules.hide_seen, device)
    if run.refit is None:
        return Training(model, validation, rules, run.seed, spaced_checks=run.spaced_checks)
    stages = [
        replace(stage, stop=After(run.refit[stage.name])) if isinstance(stage.stop, OnValidation) else stage
        for stage in model.stages()
    ]
    return Training(model, validation, rules.model_copy(update={"time_limit": None}), run.seed, stages, validates=False)


def refit_run(run: Run) -> Run:
    """The complete ``run`` again, on the training and validation rows, for as many epochs as it took to do best."""
    return Run(setup=run.setup, config=run.scored_config, seed=run.seed, trial=run.trial, refit=run.best_epochs)
