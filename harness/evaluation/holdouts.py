"""Turns a dataset's rows into tensors: training data for a model, and held-out queries for the evaluator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from harness.datasets.dataset import Dataset, Rows, SearchData
from recommenders.inputs import Domain, Histories, Queries, TrainingData


@dataclass(frozen=True)
class Holdout:
    """Queries, with the answers that the model never sees. Every query has a relevant item, and none twice."""

    item_count: int
    queries: Queries
    relevant: Histories
    hidden: Histories | None


def training_data(data: SearchData, device: torch.device) -> TrainingData:
    source = data.source
    return TrainingData(
        item_count=data.item_count,
        histories=_histories([data.train], data.user_count, device),
        features={name: torch.tensor(matrix, device=device) for name, matrix in data.features.items()},
        coordinates=None if data.coordinates is None else torch.tensor(data.coordinates, device=device),
        source=None
        if source is None
        else Domain(data.source_item_count, _histories([source], data.user_count, device)),
    )


def validation_holdout(data: SearchData, hide_seen: bool, device: torch.device) -> Holdout:
    return _holdout(data, [data.train], data.validation, hide_seen, device)


def final_holdout(dataset: Dataset, hide_seen: bool, device: torch.device) -> Holdout:
    """The test rows."""
    data = dataset.visible
    return _holdout(data, [data.train, data.validation], dataset.test, hide_seen, device)


def _holdout(data: SearchData, earlier: list[Rows], held: Rows, hide_seen: bool, device: torch.device) -> Holdout:
    seen = _histories(earlier, data.user_count, device)
    answers = _histories([held], data.user_count, device)
    if data.scenario == "poi":
        # Each check-in is a query, whose history runs up to it. Nothing is hidden, since most are revisits.
        users, _ = answers.pairs()
        index = torch.arange(len(users), device=device)
        events = _histories([*earlier, held], data.user_count, device)[users]
        histories = replace(events, ends=events.starts + seen.lengths[users] + index - answers.starts[users])
        queries = Queries(users, histories, answers.times)
        return Holdout(data.item_count, queries, Histories(index, index + 1, answers.items), hidden=None)
    users = answers.lengths.nonzero()[:, 0]
    known = seen if data.scenario == "sequential" else _histories([data.train], data.user_count, device)
    return Holdout(data.item_count, Queries(users, known[users]), answers[users], seen[users] if hide_seen else None)


def _histories(parts: Sequence[Rows], user_count: int, device: torch.device) -> Histories:
    """Each user's rows from every part, in the order of the parts."""
    users = np.concatenate([part.users for part in parts])
    order = np.argsort(users, kind="stable")
    items = np.concatenate([part.items for part in parts])[order]
    timed = [part.times for part in parts if part.times is not None]
    times = torch.tensor(np.concatenate(timed)[order], device=device) if timed else None
    return Histories.from_sorted(
        torch.tensor(users[order], device=device), torch.tensor(items, device=device), user_count, times
    )
