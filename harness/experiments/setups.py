"""Checks a request before anything trains, and starts the records of its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from uuid import uuid4

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.loading import DataRequest, open_dataset
from harness.evaluation.holdouts import training_data
from harness.evaluation.metrics import check_metric
from harness.search.spaces import configure
from harness.training.environment import versions
from harness.workspace.layout import Workspace
from harness.workspace.records import Rules, Run, Settings, Setup
from recommenders import plugins
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.registry import model_class, model_name


@dataclass(frozen=True)
class ResolvedRun:
    setup: Setup
    config: ModelConfig
    dataset: Dataset
    data: TrainingData  # on the CPU
    prepared: str  # the name of the dataset's folder

    def require_fit(self, trains_here: bool = True) -> None:
        """Refuse a config that cannot train on this data or, if it is to train here, in this machine's memory."""
        kind = model_class(self.setup.model)
        kind.check(self.config, self.data)
        if trains_here:
            kind.check_memory(self.config, self.data)


def resolve_run(
    workspace: Workspace, model: str, request: DataRequest, rules: Rules, *settings: Mapping[str, object]
) -> ResolvedRun:
    """The setup and its dataset, if the model and the settings suit it."""
    name = model_name(model)
    kind = model_class(name)
    for layer in settings:  # a misspelt setting need not wait for a download
        for setting in layer:
            kind.config_class.setting_name(setting)
    check_metric(rules.metric)
    opened = open_dataset(request, workspace.prepared, name, kind.scenarios)
    dataset = opened.dataset
    for part, rows in {"validation": dataset.visible.validation, "test": dataset.test}.items():
        if not len(rows):
            raise InputError(
                f"{dataset.info.label} has no {part} rows, and a comparison needs them. A folder that is already split "
                f"must have a {part} file. `python -m harness.prepare` shows the split."
            )
    config, data = configure(name, dataset.info.name, *settings), training_data(dataset.visible, torch.device("cpu"))
    rules = rules.model_copy(update={"hide_seen": rules.hide_seen and dataset.info.scenario != "poi"})
    code = plugins.digests([name, rules.metric, *dict(config).values()])
    setup = Setup(model=name, model_version=kind.version, data=dataset.info, rules=rules, code=code)
    return ResolvedRun(setup, config, dataset, data, opened.folder.name)


def changed_code(setup: Setup, home: Path | None) -> list[str]:
    """Load the code that a record names, and list what is no longer as it was then."""
    changed = []
    for key, digest in setup.code.items():
        kind, _, name = key.partition(" ")
        plugins.load(cast(plugins.Kind, kind), name, home)
        if plugins.digests([name])[key] != digest:
            changed.append(name)
    return changed or ([setup.model] if setup.model_version != model_class(setup.model).version else [])


def new_run(
    setup: Setup, config: Settings, seed: int, trial: int | None = None, variants: Sequence[Settings] = ()
) -> Run:
    return Run(
        key=uuid4().hex,
        setup=setup,
        config=config,
        variants=list(variants),
        seed=seed,
        trial=trial,
        environment=versions(),
    )
