"""The one rule for choosing the best of a row."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

LOW_32_BITS = 2**32 - 1
INT32 = torch.iinfo(torch.int32)
GROUPS, PLACES, SMALLEST_GROUP = 128, 32, 4  # so many groups of columns serve up to so many places


def top_items(scores: Tensor, count: int, row_keys: Tensor) -> Tensor:
    """Each row's ``count`` best columns, in order. Minus infinity is never chosen, and -1 pads.

    Equal scores are put in an order that looks random, and that depends on nothing but the row's whole number in
    ``row_keys``. So ties favour no column, and a row is ranked alike in every run and in every batch.
    """
    if scores.shape[1] <= count:
        scores = F.pad(scores, (0, count + 1 - scores.shape[1]), value=-math.inf)
    column_keys = lot_keys(torch.arange(scores.shape[1], device=scores.device)).expand_as(scores)
    values, items = largest(scores, count + 1)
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


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """``scores.topk(count)``, for scores without NaN. On a CPU it sorts only the few scores that can be among them.

    The columns are dealt into groups. If ``count`` groups have a maximum above some floor, so have ``count`` scores.
    """
    groups = GROUPS * math.ceil(count / PLACES)
    size = scores.shape[1] // groups
    if not (scores.is_cpu and scores.dtype in (torch.float32, torch.float64) and len(scores)) or size < SMALLEST_GROUP:
        return scores.topk(count)
    maxima = torch.unflatten(scores[:, : size * groups], 1, (size, groups)).amax(1).numpy(force=True)
    floors = np.partition(maxima, -count - 1, axis=1)[:, -count - 1, None]
    table = scores.numpy(force=True)
    rows, columns = np.divmod(np.flatnonzero(table > floors), scores.shape[1])
    found = np.bincount(rows, minlength=len(scores))
    places = np.arange(len(rows)) - (found.cumsum() - found)[rows]
    shape = len(scores), max(count, found.max())
    kept, kept_columns = np.full(shape, -np.inf, table.dtype), np.zeros(shape, np.int64)
    kept[rows, places], kept_columns[rows, places] = table[rows, columns], columns
    order = torch.from_numpy(np.argsort(-kept, axis=1)[:, :count])
    values, items = (torch.from_numpy(one).gather(1, order) for one in (kept, kept_columns))
    tied = torch.from_numpy(np.flatnonzero(found < count))  # with the floor
    values[tied], items[tied] = scores[tied].topk(count)
    return values, items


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
