"""Batches of check-ins. Whatever needs a size from the device is worked out before the first, so no step waits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from recommenders.inputs import Histories, Queries, TrainingData
from recommenders.layers.packing import Packing
from recommenders.sequential.base import pieces
from recommenders.sequential.batches import Windows, batch_packings, latest


@dataclass(frozen=True)
class CheckIns:
    """The latest visits of some queries, at least one of each."""

    users: Tensor
    now: Tensor | None  # (queries,): the time of the visit that is to be predicted
    visits: Packing
    items: Tensor  # (visits,)
    times: Tensor  # (visits,)
    venues: Packing  # each query's distinct venues

    @classmethod
    def of(cls, queries: Queries, visits: Packing, venues: Packing) -> "CheckIns":
        histories = queries.histories
        assert histories.times is not None
        events = visits.spread(histories.ends - 1) - visits.ages
        return cls(queries.users, queries.times, visits, histories.items[events], histories.times[events], venues)

    @cached_property
    def venue_of_visit(self) -> Tensor:
        """(visits,): a place among ``venues``."""
        keys, order = (self.visits.rows * (self.items.max() + 1) + self.items).sort()
        return torch.empty_like(order).scatter_(0, order, (keys.diff(prepend=keys[:1]) != 0).cumsum(0))

    @cached_property
    def venue_items(self) -> Tensor:
        """(venues,)"""
        return self.items.new_empty(self.venues.tokens).scatter_(0, self.venue_of_visit, self.items)


@dataclass(frozen=True)
class NextVisits:
    before: CheckIns
    targets: Tensor


def next_visits(data: TrainingData, batch_size: int, history: int) -> Iterator[NextVisits]:
    """One shuffled pass over every check-in but a user's first, with up to ``history`` before it."""
    assert data.histories.times is not None
    each = Packing.of((data.histories.lengths - 1).clamp(min=0))
    histories = data.histories[each.rows]
    shuffled = Windows(each.rows, latest(replace(histories, ends=histories.ends - 1 - each.ages), history), batch_size)
    queries = Queries(shuffled.users, shuffled.windows, data.histories.times[shuffled.windows.ends])
    venues = batch_packings(_venues_before(data.histories, data.item_count, history)[shuffled.order], batch_size)
    for number, visits in enumerate(shuffled.packings()):
        batch = queries[number * batch_size : (number + 1) * batch_size]
        yield NextVisits(CheckIns.of(batch, visits, replace(venues[number])), histories.items[batch.histories.ends])


def query_check_ins(queries: Queries, item_count: int, history: int) -> Iterator[tuple[Tensor, CheckIns]]:
    """The queries that have a history, a bounded number of visits at a time, and which rows they are."""
    rows, start = (queries.histories.lengths > 0).nonzero()[:, 0], 0
    for piece in pieces(queries[rows], history):
        own, start = rows[start : start + len(piece)], start + len(piece)
        visits = Packing.of(piece.histories.lengths)
        venues = Packing.of(torch.bincount(piece.histories.distinct_pairs(item_count)[0]))
        yield own, CheckIns.of(replace(queries[own], histories=piece.histories), visits, venues)


def _venues_before(histories: Histories, item_count: int, history: int) -> Tensor:
    """For every event but a user's first, the number of distinct items among the ``history`` before it."""
    rows, items = histories.pairs()
    events = torch.arange(len(rows), device=rows.device)
    # An event stands for its item up to the next visit there, for ``history`` events at most, and for its own user.
    until = (events + history).minimum(histories.lengths.cumsum(0)[rows] - 1)
    keys, order = (rows * item_count + items).sort(stable=True)
    repeated = (keys[1:] == keys[:-1]).nonzero()[:, 0]
    until[order[repeated]] = until[order[repeated]].minimum(order[repeated + 1])
    counts = events - torch.searchsorted(until.sort().values, events)
    return counts[counts > 0]
