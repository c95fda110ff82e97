"""The one rule for choosing the best of a row."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

LOW_32_BITS = 2**32 - 1
INT32 = torch.iinfo(torch.int32)


def top_items(scores: Tensor, count: int, row_keys: Tensor, columns: Tensor | None = None) -> Tensor:
    """Each row's ``count`` best columns, in order. Minus infinity is never chosen, and -1 pads.

    Equal scores are put in an order that looks random, and that depends on nothing but the row's whole number in
    ``row_keys``. So ties favour no column, and a row is ranked alike in every run and in every batch.

    If the scores are only some of each row's, ``columns`` says which, and ties fall as they would among all. There must
    then be more than ``count`` of them, and the result holds places among them.
    """
    if scores.shape[1] <= count:
        scores = F.pad(scores, (0, count + 1 - scores.shape[1]), value=-math.inf)
    if columns is None:
        columns = torch.arange(scores.shape[1], device=scores.device)
    column_keys = _mix(columns).int().expand_as(scores)
    values, items = scores.topk(count + 1)
    items, last = items[:, :count], values[:, count - 1 : count]
    # topk breaks ties arbitrarily. Where a tie crosses the cut, choose again: first all above it, then by lot.
    crossed = (last[:, 0] == values[:, count]).nonzero()[:, 0]
    if len(crossed):
        rows, last = scores[crossed], last[crossed]
        lots = _lots(row_keys[crossed], column_keys[crossed])
        items[crossed] = lots.masked_fill_(rows < last, INT32.min).masked_fill_(rows > last, INT32.max).topk(count)[1]
    items = items.gather(1, _lots(row_keys, column_keys.gather(1, items)).argsort(descending=True))
    values, order = scores.gather(1, items).sort(descending=True, stable=True)
    return items.gather(1, order).masked_fill(values == -math.inf, -1)


def _lots(row_keys: Tensor, column_keys: Tensor) -> Tensor:
    """A number for each row and column. No two of a row are equal, since multiplying by an odd number is one-to-one."""
    mask, odd = lot_factors(row_keys)
    return (column_keys ^ mask[:, None]).mul_(odd[:, None])


def lot_factors(row_keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's mask and odd number. A lot is (the column's key ^ mask) * odd in int32, and the larger lot wins."""
    mask = _mix(_mix(row_keys >> 32) + row_keys + 1)
    return mask.int(), (_mix(mask + 1) | 1).int()


def lot_keys(columns: Tensor) -> Tensor:
    return _mix(columns).int()


def _mix(numbers: Tensor) -> Tensor:
    """A one-to-one hash of the low 32 bits."""
    numbers = numbers & LOW_32_BITS
    for _ in range(2):
        numbers = ((numbers ^ (numbers >> 16)) * 0x45D9F3B) & LOW_32_BITS
    return numbers ^ (numbers >> 16)
