"""The one rule for choosing the best of a row."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def top_items(scores: Tensor, count: int) -> Tensor:
    """Each row's best columns, in order. Equal scores go to the lower column; -inf is never chosen, and -1 pads."""
    if scores.shape[1] <= count:
        scores = F.pad(scores, (0, count + 1 - scores.shape[1]), value=-math.inf)
    values, items = scores.topk(count + 1)
    items, last = items[:, :count], values[:, count - 1 : count]
    # topk breaks ties arbitrarily. Where a tie crosses the cut, choose again: first all above it, then by column.
    crossed = (last[:, 0] == values[:, count]).nonzero()[:, 0]
    if len(crossed):
        rows, last, width = scores[crossed], last[crossed], scores.shape[1]
        by_column = torch.arange(width, 0, -1, dtype=torch.int32, device=scores.device)
        items[crossed] = ((rows == last) * by_column).masked_fill_(rows > last, width + 1).topk(count).indices
    items = items.sort().values
    values, order = scores.gather(1, items).sort(descending=True, stable=True)
    return items.gather(1, order).masked_fill(values == -math.inf, -1)
