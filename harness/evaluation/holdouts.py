"""Turns a dataset's rows into tensors: training data for a model, and held-out queries for the evaluator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from harness.datasets.dataset import Dataset, Rows, SearchData
from harness.datasets.queries import asked, query_kind
from recommenders.inputs import Domain, Histories, Queries, TrainingData


@dataclass(frozen=True)
class Holdout:
    """Queries, with the answers that the model never sees. Every query has a relevant item, and none twice.

    Give a model its queries through ``batches``. Where a user has several, the answer to one is in the history of the
    next, so ``queries`` as a whole holds labels.
    """

    item_count: int
    queries: Queries
    relevant: Histories
    hidden: Histories | None
    revisits: Tensor | None = None  # for check-ins: whether the answer is in the query's history
    turns: Tensor | None = None  # where a query is one event: 0 for a user's first, 1 for the next, and so on
    cutoffs: tuple[int, ...] = ()  # the protocol's
    candidates: Tensor | None = None  # (items,): those that are ranked, if not all are
    part: Literal["validation", "test"] = "validation"

    def batches(self, size: int) -> Iterator[tuple[Tensor | slice, Queries]]:
        """Which queries are in each batch, and those queries. Neither it nor an earlier batch holds their answers."""
        if self.turns is None:
            for start in range(0, len(self.queries), size):
                yield slice(start, start + size), self.queries[start : start + size]
            return
        for turn in torch.split(self.turns.argsort(stable=True), self.turns.bincount().tolist()):
            for rows in torch.split(turn, size):
                queries = self.queries[rows]
                yield rows, replace(queries, histories=queries.histories.copied())


def training_data(data: SearchData, device: torch.device) -> TrainingData:
    source = data.source
    return TrainingData(
        item_count=data.item_count,
        histories=_histories([data.train], data.trained_users, device),
        features={name: torch.tensor(matrix, device=device) for name, matrix in data.features.items()},
        new_items=data.item_count - data.trained_items,
        coordinates=None if data.coordinates is None else torch.tensor(data.coordinates, device=device),
        source=None
        if source is None
        else Domain(data.source_item_count, _histories([source], data.user_count, device)),
    )


def validation_holdout(data: SearchData, hide_seen: bool, device: torch.device) -> Holdout:
    return _holdout(data, data.known, data.validation, hide_seen, device)


def final_holdout(dataset: Dataset, hide_seen: bool, device: torch.device) -> Holdout:
    """The test rows."""
    data = dataset.visible
    return replace(_holdout(data, [*data.known, data.validation], dataset.test, hide_seen, device), part="test")


def _holdout(data: SearchData, earlier: list[Rows], held: Rows, hide_seen: bool, device: torch.device) -> Holdout:
    seen, answers = (_histories(parts, data.user_count, device) for parts in (earlier, [held]))
    if query_kind(data) == "together":
        users = answers.lengths.nonzero()[:, 0]
        queries, hidden = Queries(users, _known(data, seen)[users]), seen[users] if hide_seen else None
        candidates = candidate_items(data, held, device)
        return Holdout(data.item_count, queries, answers[users], hidden, cutoffs=data.cutoffs, candidates=candidates)

    # A query is one event, and its history runs up to that event.
    rows = torch.tensor(np.flatnonzero(asked(data, earlier, held)), device=device)
    users, events = answers.pairs()[0][rows], _histories([*earlier, held], data.user_count, device)
    places = events.starts[users] + seen.lengths[users] + rows - answers.starts[users]
    histories, poi = replace(events[users], ends=places), data.scenario == "poi"
    return Holdout(
        data.item_count,
        Queries(users, histories, answers.times[rows] if poi and answers.times is not None else None),
        relevant=Histories(rows, rows + 1, answers.items),
        hidden=histories if hide_seen and not poi else None,
        revisits=_repeats(events, data.item_count)[places] if poi else None,
        turns=torch.arange(len(users), device=device) - torch.searchsorted(users, users),
        cutoffs=data.cutoffs,
    )


def candidate_items(data: SearchData, held: Rows, device: torch.device) -> Tensor | None:
    """Under a split by items, a part's queries rank that part's items."""
    if data.cold_start != "items":
        return None
    return torch.tensor(np.bincount(held.items, minlength=data.item_count) > 0, device=device)


def next_queries(
    data: SearchData, parts: Sequence[Rows], hide_seen: bool, device: torch.device
) -> tuple[Queries, Histories | None]:
    """A query for each user, after their rows in ``parts``, and what it hides. Its time is that of their last row."""
    seen, times = _histories(parts, data.user_count, device), None
    if data.scenario == "poi" and seen.times is not None:
        times = torch.where(seen.lengths > 0, seen.times[seen.ends - 1], seen.times.max())
    return Queries(torch.arange(data.user_count, device=device), _known(data, seen), times), seen if hide_seen else None


def _known(data: SearchData, seen: Histories) -> Histories:
    in_order = data.scenario in ("sequential", "poi")
    return seen if in_order else _histories(data.known, data.user_count, seen.items.device)


def _repeats(histories: Histories, width: int) -> Tensor:
    """For each event, whether its row has the same item earlier."""
    rows, items = histories.pairs()
    keys, order = (rows * width + items).sort(stable=True)
    repeated = torch.zeros_like(keys, dtype=torch.bool)
    repeated[order[1:]] = keys[1:] == keys[:-1]
    return repeated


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
