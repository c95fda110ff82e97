"""A second view of each sequence: cropped, partly masked or partly shuffled (Xie et al., ICDE 2022)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from recommenders.sequential.batches import Sequences, Windows, batch_packings

Augmentation = Literal["crop", "mask", "shuffle"]
STRETCH = 0.6  # the share that a crop keeps, or a shuffle moves
MASKED = 0.3


@dataclass(frozen=True)
class View(Sequences):
    sources: Tensor  # (tokens,): the token of the original batch whose place, and so whose target, each has


def augmented(windows: Windows, spare: int, kinds: Sequence[Augmentation]) -> Iterator[View]:
    """A view for each batch. Every sequence draws one of ``kinds``."""
    whole, device = windows.whole, windows.users.device
    drawn = whole.spread(torch.randint(len(kinds), (len(whole),), device=device))

    def uses(kind: Augmentation) -> Tensor:
        return torch.tensor([each == kind for each in kinds], device=device)[drawn]

    def uniform(count: int) -> Tensor:
        return torch.rand(count, dtype=torch.float64, device=device)

    lengths = whole.lengths.double()
    spans = (STRETCH * lengths).floor().clamp(min=1)
    newest = whole.spread((uniform(len(whole)) * (lengths - spans + 1)).floor())  # the age at which the stretch ends
    inside = (whole.ages >= newest) & (whole.ages < newest + whole.spread(spans))

    ages = torch.where(uses("shuffle") & inside, newest + uniform(whole.tokens) * whole.spread(spans - 1), whole.ages)
    items = windows.items()[(whole.spread(whole.last) - ages).argsort()]
    items[uses("mask") & (windows.random_ranks() < whole.spread((MASKED * lengths).floor()))] = spare
    kept = inside | ~uses("crop")
    packings = batch_packings(torch.bincount(whole.rows[kept]), windows.batch_size)
    sizes = [packing.tokens for packing in packings]
    return map(View, packings, items[kept].split_with_sizes(sizes), windows.places(kept))
