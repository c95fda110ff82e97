"""Ranking and contrastive losses."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

CPU_CHUNK_ROWS = 32  # keeps a chunk of logits in cache between its three products
WIDE_CPU_CHUNK_ROWS = 256  # from width 128, reading the keys for each chunk costs more


def bpr(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """The mean of -log sigmoid(positive score - negative score), from (batch, width) vectors."""
    return F.softplus((users * (negatives - positives)).sum(-1)).mean()


def pair_loss(states: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """Each state's binary cross-entropy with one positive and one negative vector."""
    return F.softplus(-(states * positives).sum(-1)) + F.softplus((states * negatives).sum(-1))


def catalogue_loss(states: Tensor, items: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy of ``states @ items.T``."""
    weights = states.new_full((len(states),), 1 / len(states))
    return cast(Tensor, _CrossEntropy.apply(states, items, targets, weights))  # type: ignore[no-untyped-call]


def info_nce(anchors: Tensor, candidates: Tensor, rows: Tensor, temperature: float) -> Tensor:
    """The mean over ``rows`` of the loss of picking ``candidates[row]``, out of all of them, for ``anchors[row]``.

    Both tables must have unit rows. A repeated row is computed once and weighted by its count.
    """
    distinct, counts = torch.unique(rows, return_counts=True)
    weights = counts.to(anchors.dtype) / len(rows)
    scaled = anchors.index_select(0, distinct) / temperature
    return cast(Tensor, _CrossEntropy.apply(scaled, candidates, distinct, weights))  # type: ignore[no-untyped-call]


class _CrossEntropy(torch.autograd.Function):
    """Weighted cross-entropy of ``queries @ keys.T``. Gradients are formed chunk by chunk, so no logits are kept."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        answers, weights = keys[targets], weights[:, None]
        losses = -(queries * answers).sum(1, keepdim=True)
        query_gradient = -weights * answers
        key_gradient = torch.zeros_like(keys).index_add_(0, targets, -weights * queries)
        cpu_rows = CPU_CHUNK_ROWS if keys.shape[1] < 128 else WIDE_CPU_CHUNK_ROWS
        size = cpu_rows if queries.is_cpu else len(queries)
        for start in range(0, len(queries), size):
            chunk = slice(start, start + size)
            logits = queries[chunk] @ keys.T
            peak = logits.amax(1, keepdim=True)
            odds = logits.sub_(peak).exp_()
            total = odds.sum(1, keepdim=True)
            losses[chunk] += peak + total.log()
            share = weights[chunk] / total
            query_gradient[chunk] += share * (odds @ keys)
            key_gradient.addmm_(odds.T, share * queries[chunk])
        ctx.save_for_backward(query_gradient, key_gradient)
        return (weights * losses).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query_gradient, key_gradient = ctx.saved_tensors
        return gradient * query_gradient, gradient * key_gradient, None, None
