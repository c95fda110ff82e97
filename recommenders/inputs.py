"""What a model is given: training data to learn from, and queries to score. Neither holds a label."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from recommenders.layers.sorting import distinct


@dataclass(frozen=True)
class Histories:
    """Lists of events, oldest first. Row r is ``items[starts[r]:ends[r]]``; rows may share events."""

    starts: Tensor
    ends: Tensor
    items: Tensor
    times: Tensor | None = None
    """Each event's time in float64 Unix seconds, if the data has times."""

    @classmethod
    def from_sorted(cls, rows: Tensor, items: Tensor, count: int, times: Tensor | None = None) -> Self:
        """``count`` histories from events that are already grouped by ascending row."""
        lengths = torch.bincount(rows, minlength=count)
        ends = lengths.cumsum(0)
        return cls(ends - lengths, ends, items, times)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, starts=self.starts[rows], ends=self.ends[rows])

    @property
    def lengths(self) -> Tensor:
        """The number of events in each row."""
        return self.ends - self.starts

    def pairs(self, events: int | None = None) -> tuple[Tensor, Tensor]:
        """The row and the item of every event, row by row. Their number, if known, saves a wait for the device."""
        lengths = self.lengths
        rows = torch.repeat_interleave(lengths, output_size=events)
        shift = self.ends - lengths.cumsum(0)
        return rows, self.items[torch.arange(len(rows), device=rows.device) + shift[rows]]

    def copied(self) -> Self:
        """The same rows in tensors of their own, which hold no event outside these rows."""
        lengths = self.lengths
        ends = lengths.cumsum(0)
        shifts = torch.repeat_interleave(self.ends - ends, lengths)
        events = torch.arange(len(shifts), device=shifts.device) + shifts
        return type(self)(ends - lengths, ends, self.items[events], None if self.times is None else self.times[events])

    def distinct_pairs(self, width: int) -> tuple[Tensor, Tensor]:
        """Each row's items once, sorted by row and then by item."""
        rows, items = self.pairs()
        keys = distinct(rows * width + items)
        return keys // width, keys % width

    def dense(self, width: int, dtype: torch.dtype | None = None, events: int | None = None) -> Tensor:
        """Binary rows, (rows, width), usually as wide as data.item_count. Meant for one batch, not for all users."""
        matrix = torch.zeros(len(self), width, dtype=dtype, device=self.items.device)
        return matrix.index_put_(self.pairs(events), matrix.new_ones(()))


@dataclass(frozen=True)
class Domain:
    """The source domain of a cross-domain task: the same users, with items of its own."""

    item_count: int
    histories: Histories


@dataclass(frozen=True)
class TrainingData:
    """The training rows, with one history for each user, and what is known about the items."""

    item_count: int
    histories: Histories
    features: Mapping[str, Tensor] = field(default_factory=dict)
    """A tensor (items, width) for each modality."""
    coordinates: Tensor | None = None
    """Each venue's latitude and longitude in degrees, (items, 2)."""
    source: Domain | None = None
    """In the cross-domain scenario, the source domain's ``item_count`` and ``histories``."""
    new_items: int = 0
    """The last so many items are held out. They have features but no rows, and are never drawn as negatives."""

    @property
    def user_count(self) -> int:
        """The number of users."""
        return len(self.histories)

    @property
    def device(self) -> torch.device:
        """Where the data is, and so where new tensors belong."""
        return self.histories.items.device

    @cached_property
    def edges(self) -> tuple[Tensor, Tensor]:
        """The distinct (user, item) pairs, sorted by user and then by item."""
        return self.histories.distinct_pairs(self.item_count)


@dataclass(frozen=True)
class Queries:
    """Requests for a ranking: who asks, what they did before, and (for a check-in) when."""

    users: Tensor
    histories: Histories
    times: Tensor | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Tensor | slice) -> "Queries":
        return Queries(self.users[rows], self.histories[rows], None if self.times is None else self.times[rows])


@dataclass(frozen=True)
class Ranking:
    """What a metric is given, and a model never."""

    items: Tensor
    """The listed items, (queries, cutoff), best first. It holds -1 where fewer items can be shown."""
    hits: Tensor
    """Whether the item at each rank is relevant, (queries, cutoff)."""
    relevant_counts: Tensor
    """The number of relevant items of each query."""
