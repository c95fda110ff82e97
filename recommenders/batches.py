"""The kinds of batch that a model can ask for. Each function makes one shuffled pass over the training data.

Whatever needs a size from the device is worked out before the first batch, so that no step waits for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recommenders.inputs import Histories, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.sparse import SparseMatrix

BatchKind = Callable[[TrainingData, int], Iterator[Any]]


@dataclass(frozen=True)
class UserRows:
    """A batch of users, with their rows of the interaction matrix."""

    users: Tensor
    """Their numbers, (batch,)."""
    rows: Tensor
    """Their binary rows, (batch, items)."""


@dataclass(frozen=True)
class Pairs:
    """A batch of training pairs."""

    users: Tensor
    items: Tensor


@dataclass(frozen=True)
class Triples:
    """A batch of training pairs, each with an item that its user has not trained on."""

    users: Tensor
    positives: Tensor
    negatives: Tensor

    def nodes(self, user_count: int) -> Tensor:
        """The users, the positives and the negatives, as rows of a table in which items follow users."""
        return torch.cat([self.users, self.positives + user_count, self.negatives + user_count])


def shuffled_users(data: TrainingData, batch_size: int) -> Iterator[Tensor]:
    """Every user's number."""
    yield from torch.split(torch.randperm(data.user_count, device=data.device), batch_size)


def user_rows(data: TrainingData, batch_size: int) -> Iterator[UserRows]:
    """Every user's row of the interaction matrix."""
    for users, rows in sparse_user_rows(data, batch_size):
        yield UserRows(users, rows.dense())


def sparse_user_rows(
    data: TrainingData, batch_size: int, rows: Callable[[Histories, int], SparseMatrix] = binary_rows
) -> Iterator[tuple[Tensor, SparseMatrix]]:
    """Every user's number and row, as ``rows`` makes it from their history and the number of items."""
    order = torch.randperm(data.user_count, device=data.device)
    blocks = rows(data.histories[order], data.item_count).row_blocks(batch_size)
    return zip(torch.split(order, batch_size), blocks, strict=True)


def sparse_rows(
    data: TrainingData, batch_size: int, rows: Callable[[Histories, int], SparseMatrix] = binary_rows
) -> Iterator[SparseMatrix]:
    """The same, without the users' numbers."""
    return (block for _, block in sparse_user_rows(data, batch_size, rows))


def pairs(data: TrainingData, batch_size: int) -> Iterator[Pairs]:
    """Every training pair."""
    users, items = data.edges
    for batch in torch.split(torch.randperm(len(users), device=data.device), batch_size):
        yield Pairs(users[batch], items[batch])


def triples(data: TrainingData, batch_size: int) -> Iterator[Triples]:
    """Every training pair, with one item drawn uniformly from those that its user has not trained on."""
    users, items = data.edges
    negatives = unseen_items(data, users)
    yield from _batches(data, users, items, negatives, torch.randperm(len(users), device=data.device), batch_size)


def triples_by_user(data: TrainingData, batch_size: int) -> Iterator[Triples]:
    """As many triples as there are training pairs, each of a uniform user and a uniform item of theirs."""
    count = len(data.edges[0])
    degrees, first_edge = _edge_ranges(data)
    active = degrees.nonzero()[:, 0]
    users = active[torch.randint(len(active), (count,), device=data.device)]
    items = data.edges[1][first_edge[users] + _below(degrees[users])]
    yield from _batches(
        data, users, items, unseen_items(data, users), torch.arange(count, device=data.device), batch_size
    )


def unseen_items(data: TrainingData, users: Tensor) -> Tensor:
    """For each entry, a uniform item that the user has not trained on, or ``item_count`` if there is none."""
    owners, items = data.edges
    degrees, first_edge = _edge_ranges(data)
    # No rejection loop: a user's r-th unseen item is r plus the number of seen items with at most r unseen below them.
    choices = data.item_count - data.new_items - degrees[users]
    rank = _below(choices)
    unseen_below = items - (torch.arange(len(items), device=data.device) - first_edge[owners])
    passed = torch.searchsorted(owners * data.item_count + unseen_below, users * data.item_count + rank, right=True)
    return (rank + passed - first_edge[users]).masked_fill_(choices == 0, data.item_count)


def _edge_ranges(data: TrainingData) -> tuple[Tensor, Tensor]:
    degrees = torch.bincount(data.edges[0], minlength=data.user_count)
    return degrees, degrees.cumsum(0) - degrees


def _below(bounds: Tensor) -> Tensor:
    return (torch.rand(len(bounds), dtype=torch.float64, device=bounds.device) * bounds).long()


def _batches(
    data: TrainingData, users: Tensor, positives: Tensor, negatives: Tensor, order: Tensor, batch_size: int
) -> Iterator[Triples]:
    for batch in torch.split(order[negatives[order] < data.item_count], batch_size):
        yield Triples(users[batch], positives[batch], negatives[batch])
