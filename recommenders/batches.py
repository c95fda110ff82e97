"""The kinds of batch that a model can ask for. Each function makes one shuffled pass over the training data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recommenders.inputs import TrainingData

BatchKind = Callable[[TrainingData, int], Iterator[Any]]


@dataclass(frozen=True)
class UserRows:
    users: Tensor  # (batch,)
    rows: Tensor  # (batch, items), binary


@dataclass(frozen=True)
class Triples:
    users: Tensor
    positives: Tensor
    negatives: Tensor


def user_rows(data: TrainingData, batch_size: int) -> Iterator[UserRows]:
    """Every user's row of the interaction matrix."""
    for users in torch.split(torch.randperm(data.user_count, device=data.device), batch_size):
        yield UserRows(users, data.histories[users].dense(data.item_count))


def triples(data: TrainingData, batch_size: int) -> Iterator[Triples]:
    """Every training pair, with one item drawn uniformly from those that its user has not trained on."""
    users, items = data.edges
    degrees = torch.bincount(users, minlength=data.user_count)
    first_edge = (degrees.cumsum(0) - degrees)[users]
    unseen = (data.item_count - degrees)[users]

    # No rejection loop: a user's r-th unseen item is r plus the number of seen items with at most r unseen below them.
    rank = (torch.rand(len(users), dtype=torch.float64, device=data.device) * unseen).long()
    unseen_below = items - (torch.arange(len(users), device=data.device) - first_edge)
    offset = users * data.item_count
    negatives = rank + torch.searchsorted(offset + unseen_below, offset + rank, right=True) - first_edge

    order = torch.randperm(len(users), device=data.device)
    for batch in torch.split(order[unseen[order] > 0], batch_size):
        yield Triples(users[batch], items[batch], negatives[batch])
