"""Losses. Those that autograd would make costly have their gradients written out."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from recommenders.layers.hardware import waits_are_free

BITS_PER_NAT = math.log2(math.e)  # logits are taken in base 2, since a CPU's exp2 can be far faster than its exp
CPU_CHUNK_ROWS = 64  # keeps a chunk of logits in cache between its three products
WIDE_CPU_CHUNK_ROWS = 256  # from width 128, reading the keys for each chunk costs more


def bpr(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """The mean of -log sigmoid(positive score - negative score), from (batch, width) vectors."""
    return F.softplus((users * (negatives - positives)).sum(-1)).mean()


def penalised_bpr(vectors: Tensor, l2: float) -> Tensor:
    """``bpr`` of the three thirds of ``vectors``, plus l2 / 2 times the mean of a triple's three squared norms."""
    return cast(Tensor, _PenalisedBPR.apply(vectors, l2))  # type: ignore[no-untyped-call]


def row_errors(estimate: Tensor, target: Tensor) -> Tensor:
    """Each row's mean squared error. The target gets no gradient."""
    return cast(Tensor, _RowErrors.apply(estimate, target))  # type: ignore[no-untyped-call]


def pair_loss(states: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """Each state's binary cross-entropy with one positive and one negative vector."""
    return F.softplus(-(states * positives).sum(-1)) + F.softplus((states * negatives).sum(-1))


def catalogue_loss(states: Tensor, items: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy of ``states @ items.T``."""
    return weighted_catalogue_loss(states, items, targets, states.new_full((len(states),), 1 / len(states)))[0]


def weighted_catalogue_loss(states: Tensor, items: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted sum of the rows' cross-entropies, and each row's own without a gradient."""
    found = _CrossEntropy.apply(states.to(items.dtype), items, targets, weights.to(items.dtype))  # type: ignore[no-untyped-call]
    return cast(tuple[Tensor, Tensor], found)


def with_bias(states: Tensor, items: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """States and items with one more column, whose product is ``states @ items.T + bias``."""
    return F.pad(states, (0, 1), value=1), torch.cat([items, bias[:, None]], dim=1)


def info_nce(anchors: Tensor, candidates: Tensor, rows: Tensor, temperature: float) -> Tensor:
    """The mean over ``rows`` of the loss of picking ``candidates[row]``, out of all of them, for ``anchors[row]``.

    Both tables must have unit rows. On a CPU a repeated row is computed once and weighted by its count. Elsewhere,
    finding the repeats would wait for the device.
    """
    distinct, counts = torch.unique(rows, return_counts=True) if waits_are_free(rows) else (rows, torch.ones_like(rows))
    weights = counts.to(anchors.dtype) / len(rows)
    scaled = anchors.index_select(0, distinct) / temperature
    return weighted_catalogue_loss(scaled, candidates, distinct, weights)[0]


class _PenalisedBPR(torch.autograd.Function):
    """The gradient is written into one tensor, where autograd would make a dozen."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, l2: float) -> Tensor:
        users, positives, negatives = vectors.chunk(3)
        gaps = negatives - positives
        margins = (users * gaps).sum(1, keepdim=True)
        ctx.save_for_backward(vectors, gaps, margins)
        ctx.l2 = l2
        return F.softplus(margins).mean() + vectors.flatten().dot(vectors.flatten()) * (l2 / 2 / len(users))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        vectors, gaps, margins = ctx.saved_tensors
        users, share = vectors[: len(gaps)], gradient / len(gaps)
        slopes, result = margins.sigmoid() * share, vectors * (share * ctx.l2)
        for_users, for_positives, for_negatives = result.chunk(3)
        for_users.addcmul_(gaps, slopes)
        for_positives.addcmul_(users, slopes, value=-1)
        for_negatives.addcmul_(users, slopes)
        return result, None


class _RowErrors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, estimate: Tensor, target: Tensor) -> Tensor:
        ctx.save_for_backward(gaps := estimate - target)
        lengths: Tensor = torch.linalg.vector_norm(gaps, dim=1)
        return lengths.square_().div_(gaps.shape[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (gaps,) = ctx.saved_tensors
        return gaps * (gradient[:, None] * (2 / gaps.shape[1])), None


class _CrossEntropy(torch.autograd.Function):
    """Weighted cross-entropy of ``queries @ keys.T``. Gradients are formed chunk by chunk, so no logits are kept."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        answers, weights = keys[targets], weights[:, None]
        losses = -(queries * answers).sum(1, keepdim=True)
        query_gradient = -weights * answers
        key_gradient = torch.zeros_like(keys).index_add_(0, targets, -weights * queries)
        cpu_rows = CPU_CHUNK_ROWS if keys.shape[1] < 128 else WIDE_CPU_CHUNK_ROWS
        size = cpu_rows if queries.is_cpu else len(queries)
        for start in range(0, len(queries), size):
            chunk = slice(start, start + size)
            logits = (keys @ (queries[chunk] * BITS_PER_NAT).T).to(keys.dtype)
            peak = logits.amax(0)
            odds = logits.sub_(peak).exp2_()
            total = odds.sum(0)[:, None]
            losses[chunk] += peak[:, None] / BITS_PER_NAT + total.log()
            share = weights[chunk] / total
            query_gradient[chunk] += share * (odds.T @ keys)
            key_gradient.addmm_(odds, share * queries[chunk])
        ctx.save_for_backward(query_gradient, key_gradient)
        ctx.mark_non_differentiable(each := losses[:, 0])
        return (weights * losses).sum(), each

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query_gradient, key_gradient = ctx.saved_tensors
        return gradient * query_gradient, gradient * key_gradient, None, None
