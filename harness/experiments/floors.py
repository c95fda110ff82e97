"""The score that a model must pass on validation to have learnt anything of its users: that of popularity."""

import torch

from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import validation_holdout
from harness.evaluation.ranking import evaluate
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from recommenders.registry import model_class


def popularity_score(workspace: Workspace, sweep: SweepFolder, data: SearchData, device: torch.device) -> float | None:
    """In the sweep's metric, or None if its model is not personalised. It is ranked once for each split."""
    setup = sweep.record.setup
    if not model_class(setup.model).personalised:
        return None
    metric = setup.rules.metric
    for other in workspace.sweeps():
        final = other.final() if _task(other.record.setup) == _task(setup) else None
        if final and final.popularity is not None:
            return final.popularity
    counts = torch.bincount(torch.tensor(data.train.items, device=device), minlength=data.item_count).float()
    holdout = validation_holdout(data, setup.rules.hide_seen, device)
    return evaluate(lambda queries: counts.expand(len(queries), -1), holdout, metric=metric).means[metric]


def _task(setup: Setup) -> tuple[object, ...]:
    """The split and the metric, with the hash of its source if it is a user's own."""
    return setup.split, setup.rules.metric, setup.code.get(f"metric {setup.rules.metric}")
