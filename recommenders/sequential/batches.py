"""Batches of packed sequences. Each function makes one shuffled pass.

Whatever needs a size from the device is worked out before the first batch, so that no step waits for it. The id
``item_count`` is the spare token: a mask, a placeholder, or the negative of a user who has seen every item.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from recommenders.batches import unseen_items
from recommenders.inputs import Histories, TrainingData
from recommenders.layers.packing import Packing


@dataclass(frozen=True)
class Sequences:
    """Sequences that are stored end to end, with no padding. Each event is a token."""

    packing: Packing
    items: Tensor
    """The item of each token."""


@dataclass(frozen=True)
class Prefixes(Sequences):
    """Sequences with one target for each."""

    targets: Tensor
    """The item that follows each sequence, (sequences,)."""


@dataclass(frozen=True)
class NextItems(Sequences):
    """Sequences with a target and a negative for each token."""

    targets: Tensor
    """The item that follows each token, (tokens,)."""
    negatives: Tensor
    """For each token, an item that its user has not trained on."""


@dataclass(frozen=True)
class Masked(Sequences):
    """Sequences with the spare token at some places."""

    places: Tensor
    targets: Tensor  # (places,): what was there
    negatives: Tensor  # (places,)


class Windows:
    """One pass over stretches of users' histories. It shuffles them, and cuts them into batches."""

    def __init__(self, users: Tensor, windows: Histories, batch_size: int) -> None:
        self.order = torch.randperm(len(users), device=users.device)
        self.users, self.windows, self.batch_size = users[self.order], windows[self.order], batch_size
        self._packings = batch_packings(self.windows.lengths, batch_size)
        self.sizes = [packing.tokens for packing in self._packings]

    def packings(self) -> Iterator[Packing]:
        """Each batch's. They are copies, so that the indices which a step caches on one are freed with its batch."""
        return (replace(packing) for packing in self._packings)

    @cached_property
    def whole(self) -> Packing:
        """All of the pass's tokens."""
        return Packing(self.windows.lengths, sum(self.sizes), max(packing.longest for packing in self._packings))

    def items(self, ahead: int = 0) -> Tensor:
        return event_items(self.windows, self.whole, ahead)

    def next_items(self, data: TrainingData) -> Iterator[NextItems]:
        columns = self.items(), self.items(ahead=1), unseen_items(data, self.whole.spread(self.users))
        return map(NextItems, self.packings(), *(column.split_with_sizes(self.sizes) for column in columns))

    def random_ranks(self) -> Tensor:
        """For each sequence of n tokens, the numbers 0 to n - 1 in a random order."""
        draws = torch.rand(self.whole.tokens, dtype=torch.float64, device=self.users.device)
        return self.whole.ages[(self.whole.rows + draws / 2).argsort()]

    def places(self, flags: Tensor) -> Sequence[Tensor]:
        """For each batch, which of its tokens are flagged."""
        found, sizes = flags.nonzero()[:, 0], torch.tensor(self.sizes, device=flags.device)
        batches = self.whole.rows[found] // self.batch_size
        counts = torch.bincount(batches, minlength=len(sizes)).tolist()
        return (found - (sizes.cumsum(0) - sizes)[batches]).split_with_sizes(counts)


def batch_packings(lengths: Tensor, batch_size: int) -> list[Packing]:
    sizes = lengths.tolist()
    batches = [slice(start, start + batch_size) for start in range(0, len(sizes), batch_size)]
    return [Packing(lengths[batch], sum(sizes[batch]), max(sizes[batch])) for batch in batches]


def latest(histories: Histories, count: int) -> Histories:
    return replace(histories, starts=histories.starts.maximum(histories.ends - count))


def user_windows(data: TrainingData, batch_size: int, history: int) -> Windows:
    """For each user, the latest ``history`` events that have a next one."""
    users = (data.histories.lengths > 1).nonzero()[:, 0]
    histories = data.histories[users]
    return Windows(users, latest(replace(histories, ends=histories.ends - 1), history), batch_size)


def next_items(data: TrainingData, batch_size: int, history: int) -> Iterator[NextItems]:
    """Each user's latest ``history`` events, with the item that follows each."""
    return user_windows(data, batch_size, history).next_items(data)


def prefix_count(data: TrainingData) -> int:
    return int((data.histories.lengths - 1).clamp(min=0).sum())


def prefixes(data: TrainingData, batch_size: int, history: int, with_target: bool = False) -> Iterator[Prefixes]:
    """Every event but a user's first, with up to ``history`` before it. ``with_target`` puts it in a last slot too."""
    each = Packing.of((data.histories.lengths - 1).clamp(min=0))
    histories = data.histories[each.rows]
    before = latest(replace(histories, ends=histories.ends - 1 - each.ages), history)
    shuffled = Windows(each.rows, replace(before, ends=before.ends + with_target), batch_size)
    targets = torch.split(data.histories.items[before.ends[shuffled.order]], batch_size)
    for number, packing in enumerate(shuffled.packings()):
        # A pass can hold ``history`` times as many tokens as the data has events, so they are read batch by batch.
        windows = shuffled.windows[number * batch_size : (number + 1) * batch_size]
        yield Prefixes(packing, event_items(windows, packing), targets[number])


def masked_windows(
    data: TrainingData, histories: Histories, batch_size: int, slots: int, stride: int | None, rate: float, copies: int
) -> Iterator[Masked]:
    """Each window ``copies`` times with a random share of it masked, and once with only its last item masked.

    Windows of ``slots`` items slide back through a history by ``stride``. With no stride there is only the latest.
    """
    extra = (histories.lengths - slots).clamp(min=0)
    slides = (extra + stride - 1) // stride if stride else 0
    each = Packing.of((histories.lengths > 0) * (1 + slides))
    ends = each.spread(histories.ends) - each.spread(extra).minimum(each.ages * (stride or 0))
    windows = latest(replace(histories[each.rows], ends=ends), slots)
    sources = torch.arange(len(windows), device=data.device).repeat(copies + 1)
    shuffled = Windows(each.rows[sources], windows[sources], batch_size)

    whole, items = shuffled.whole, shuffled.items()
    counts = (whole.lengths.double() * rate).round().clamp(min=1)
    last_only = whole.spread(shuffled.order < len(windows))
    hidden = torch.where(last_only, whole.ages == 0, shuffled.random_ranks() < whole.spread(counts))
    places = shuffled.places(hidden)
    answers = items[hidden], unseen_items(data, whole.spread(shuffled.users)[hidden])
    inputs = items.masked_fill(hidden, data.item_count).split_with_sizes(shuffled.sizes)
    sizes = [len(batch) for batch in places]
    return map(Masked, shuffled.packings(), inputs, places, *(column.split_with_sizes(sizes) for column in answers))


def query_sequences(histories: Histories, spare: int, with_slot: bool = False) -> Sequences:
    """Histories to be scored. ``with_slot`` ends each in the spare token; otherwise an empty one is that token."""
    packing = Packing.of((histories.lengths + with_slot).clamp(min=1))
    events = packing.spread(histories.ends + with_slot - 1) - packing.ages
    real = (events >= packing.spread(histories.starts)) & (events < packing.spread(histories.ends))
    return Sequences(packing, F.pad(histories.items, (0, 1), value=spare)[torch.where(real, events, -1)])


def event_items(windows: Histories, packing: Packing, ahead: int = 0) -> Tensor:
    return windows.items.index_select(0, packing.spread(windows.ends + (ahead - 1)) - packing.ages)
