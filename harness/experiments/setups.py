"""Checks one model, its settings and its data against each other, before anything trains."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data
from harness.evaluation.metrics import check_metric
from harness.requests import DataRequest
from harness.search.spaces import configure
from harness.training.programs import require_runnable
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Rules, Setup
from harness.workspace.sources import recognise_sources
from recommenders import plugins
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.memory import capacity, require_memory
from recommenders.programs import Program
from recommenders.registry import model_class, model_name

COLD_START_NEEDS = {
    "users": "A held-out user has no vector of their own, so a model must score them from their history alone. One of "
    'your own says that it does with `cold_start = ("users",)`.',
    "items": "A held-out item has no training rows, so a model must score it from its features alone. One of your own "
    'says that it does with `cold_start = ("items",)`.',
}


@dataclass(frozen=True)
class ResolvedRun:
    setup: Setup
    config: ModelConfig
    dataset: Dataset
    data: TrainingData  # on the CPU
    prepared: str  # the name of the dataset's folder
    data_flags: list[str]

    def require_fit(self, device: torch.device | None) -> None:
        """Refuse a config that cannot train on this data, or in the memory of ``device``."""
        model_class(self.setup.model).check(self.config, self.data)
        self.require_memory([self.config], device)

    def require_memory(self, configs: Iterable[ModelConfig], device: torch.device | None) -> None:
        """Refuse if not even the smallest of ``configs`` fits. The memory of a cluster, given as None, is unknown."""
        if device is None:
            return
        kind, data = model_class(self.setup.model), self.data
        needed = min((kind.memory_needed(config, data) for config in configs), default=0)
        room = capacity(device) if device.type == "cuda" else None  # asking a GPU what is free would take some of it
        who = f"With {data.user_count:,} users, {data.item_count:,} items and these settings, {kind.__name__}"
        require_memory(needed, device, who, room)


def resolve_run(
    workspace: Workspace, model: str, request: DataRequest, rules: Rules, *settings: Mapping[str, object]
) -> ResolvedRun:
    """Prepare the requested data, if ``model`` suits it. Each of ``settings`` is laid over the dataset's preset."""
    name = model_name(model)
    kind = model_class(name)
    for layer in settings:  # a misspelt setting need not wait for a download
        for setting in layer:
            kind.config_class.setting_name(setting)
    check_metric(rules.metric)
    opened = open_dataset(request, workspace.prepared, name, kind.scenarios)
    dataset = opened.dataset
    if dataset.info.cold_start not in (None, *kind.cold_start):
        raise InputError(f"{name} cannot run on {dataset.info.label}. {COLD_START_NEEDS[str(dataset.info.cold_start)]}")
    for part, rows in {"validation": dataset.visible.validation, "test": dataset.test}.items():
        if not len(rows):
            raise InputError(
                f"{dataset.info.label} has no {part} rows, and a comparison needs them. "
                "`python -m harness.prepare` shows the split."
            )
    if issubclass(kind, Program):
        require_runnable(kind, dataset)
    config, data = configure(name, dataset.info.name, *settings), training_data(dataset.visible, torch.device("cpu"))
    rules = rules.model_copy(update={"hide_seen": rules.hide_seen and dataset.info.hides})
    recognise_sources(workspace)
    code = plugins.digests([name, rules.metric, *dict(config).values()])
    setup = Setup(model=name, model_version=kind.version, data=dataset.info, rules=rules, code=code)
    return ResolvedRun(setup, config, dataset, data, opened.folder.name, opened.flags)
