"""Checks a request before anything trains, and starts the records of its runs."""

from collections.abc import Mapping
from uuid import uuid4

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.loading import DataRequest, open_dataset
from harness.evaluation.holdouts import training_data
from harness.evaluation.names import metric_name
from harness.experiments.environment import versions
from harness.search.spaces import configure
from harness.workspace.layout import Workspace
from harness.workspace.records import Rules, Run, Settings, Setup
from recommenders.errors import InputError
from recommenders.registry import model_class, model_name


def checked_setup(
    workspace: Workspace, model: str, request: DataRequest, rules: Rules, *settings: Mapping[str, object]
) -> tuple[Setup, Dataset, str]:
    """The setup, its dataset and the name of that dataset's folder, if this model can train on it."""
    name = model_name(model)
    kind = model_class(name)
    for layer in settings:  # a misspelt setting need not wait for a download
        for setting in layer:
            kind.config_class.setting_name(setting)
    opened = open_dataset(request, workspace.prepared, name, kind.scenarios)
    dataset = opened.dataset
    for part, rows in {"validation": dataset.visible.validation, "test": dataset.test}.items():
        if not len(rows):
            raise InputError(
                f"{dataset.info.label} has no {part} rows, and a comparison needs them. A folder that is already split "
                f"must have a {part} file. `python -m harness.prepare` shows the split."
            )
    config, data = configure(name, dataset.info.name, *settings), training_data(dataset.visible, torch.device("cpu"))
    kind.check(config, data)
    kind.check_memory(config, data)
    hide_seen = rules.hide_seen and dataset.info.scenario != "poi"
    rules = rules.model_copy(update={"metric": metric_name(rules.metric), "hide_seen": hide_seen})
    return Setup(model=name, model_version=kind.version, data=dataset.info, rules=rules), dataset, opened.folder.name


def new_run(setup: Setup, config: Settings, seed: int, trial: int | None = None) -> Run:
    return Run(key=uuid4().hex, setup=setup, config=config, seed=seed, trial=trial, environment=versions())
