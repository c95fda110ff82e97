"""Sequences of different lengths, stored end to end with no padding.

A tensor of tokens is (tokens, ...). Nothing here reads a value back from an accelerator, except ``Packing.of``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from recommenders.layers.hardware import waits_are_free

SHORTEST_GROUP = 4

# (sequences, width, ...) and which of those cells are real, (sequences, width) -> (sequences, width or 1, ...)
Mixer = Callable[[Tensor, Tensor], Tensor]


class _Grids(NamedTuple):
    real: list[Tensor]  # for each group, (sequences, width)
    tokens: Tensor  # the token in each cell, group after group
    cells: Tensor  # the cell of each token
    places: Tensor  # the place of each sequence among the groups' sequences


@dataclass(frozen=True)
class Packing:
    """Where each sequence lies among the tokens. ``mix`` and ``last`` need at least one token in each."""

    lengths: Tensor
    """The number of tokens in each sequence."""
    tokens: int
    longest: int

    @classmethod
    def of(cls, lengths: Tensor) -> "Packing":
        sizes = lengths.tolist()
        return cls(lengths, sum(sizes), max(sizes))

    def __len__(self) -> int:
        return len(self.lengths)

    def __add__(self, other: "Packing") -> "Packing":
        lengths = torch.cat([self.lengths, other.lengths])
        return Packing(lengths, self.tokens + other.tokens, max(self.longest, other.longest))

    def __mul__(self, copies: int) -> "Packing":
        return Packing(self.lengths.repeat(copies), self.tokens * copies, self.longest)

    @cached_property
    def rows(self) -> Tensor:
        """The sequence of each token."""
        return torch.repeat_interleave(self.lengths, output_size=self.tokens)

    @cached_property
    def last(self) -> Tensor:
        """The last token of each sequence."""
        return self.lengths.cumsum(0) - 1

    @cached_property
    def ages(self) -> Tensor:
        """How many tokens follow each in its sequence. As a position, it is what padding on the left would give."""
        return self.spread(self.last) - self._count(self.tokens)

    def spread(self, values: Tensor) -> Tensor:
        """Each sequence's value at each of its tokens."""
        return values.index_select(0, self.rows)

    def mix(self, values: Tensor, mixer: Mixer, last_only: bool = False) -> Tensor:
        """Apply a function that needs each sequence as a row of a grid, as attention does.

        A sequence's last token is repeated to the end of its row. With ``last_only``, the mixer returns one column, and
        the result has a row for each sequence instead of each token.
        """
        grids = self._grids
        cells = values.index_select(0, grids.tokens)
        parts = cells.split_with_sizes([real.numel() for real in grids.real]) if len(grids.real) > 1 else [cells]
        mixed = [
            mixer(part.view(*real.shape, *part.shape[1:]), real).flatten(0, 1)
            for part, real in zip(parts, grids.real, strict=True)
        ]
        return _joined(mixed).index_select(0, grids.places if last_only else grids.cells)

    def newest_first(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Grids whose columns are ages. For each: its sequences, the token in each cell, and which cells are real."""
        for members, width in self._groups():
            ages, oldest = self._count(width), self.lengths[members, None] - 1
            yield members, self.last[members, None] - ages.minimum(oldest), ages <= oldest

    @cached_property
    def _grids(self) -> _Grids:
        real, tokens, last_cells, filled = [], [], [], 0
        groups = self._groups()
        for members, width in groups:
            lengths, last = self.lengths[members], self.last[members]
            ages = (lengths - 1)[:, None] - self._count(width)
            real.append(ages >= 0)
            tokens.append((last[:, None] - ages.clamp(min=0)).flatten())
            last_cells.append(lengths.add(self._count(len(members)), alpha=width) + (filled - 1))
            filled += len(members) * width
        order = _joined([members for members, _ in groups])
        places = order.index_copy(0, order, self._count(len(self)))
        return _Grids(real, _joined(tokens), self.spread(_joined(last_cells)[places]) - self.ages, places)

    def _groups(self) -> list[tuple[Tensor, int]]:
        """The sequences that share a grid, and its width. Lengths in a group are within a factor of two."""
        if not waits_are_free(self.lengths):
            return [(self._count(len(self)), self.longest)]
        sizes = self.lengths.clamp(min=SHORTEST_GROUP).log2().ceil()
        groups = [(sizes == size).nonzero()[:, 0] for size in torch.unique(sizes)]
        return [(members, int(self.lengths[members].max())) for members in groups]

    def _count(self, size: int) -> Tensor:
        return torch.arange(size, device=self.lengths.device)


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]
