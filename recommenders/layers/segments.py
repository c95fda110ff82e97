"""Reductions over groups of rows. ``segments`` gives each row's group, out of ``count``."""

import math

from torch import Tensor


def segment_sum(values: Tensor, segments: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, segments, values)


def segment_minimum(values: Tensor, segments: Tensor, count: int) -> Tensor:
    """Infinite for an empty group."""
    index = segments.view(len(segments), *[1] * (values.ndim - 1)).expand_as(values)
    return values.new_full((count, *values.shape[1:]), math.inf).scatter_reduce_(0, index, values, "amin")


def segment_softmax(logits: Tensor, segments: Tensor, count: int) -> Tensor:
    odds = (logits + segment_minimum(-logits.detach(), segments, count).index_select(0, segments)).exp()
    return odds / segment_sum(odds, segments, count).index_select(0, segments)
