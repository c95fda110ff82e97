"""Losses. Those that autograd would make costly have their gradients written out."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from recommenders.layers.dense import Affine
from recommenders.layers.hardware import waits_are_free
from recommenders.layers.sparse import SparseMatrix

BITS_PER_NAT = math.log2(math.e)  # logits are taken in base 2, since a CPU's exp2 can be far faster than its exp
SAFE_BITS = 80  # logits within this of zero can neither overflow nor vanish, so the largest need not be subtracted
CPU_CHUNK_ROWS = 64  # keeps a chunk of logits in cache between its three products
WIDE_CPU_CHUNK_ROWS = 256  # from width 128, reading the keys for each chunk costs more
GRAM_SHARE = 0.8  # of the plain form's multiplications, above which its copies eat what a Gram matrix saves


def bpr(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """The mean of -log sigmoid(positive score - negative score), from (batch, width) vectors."""
    return F.softplus((users * (negatives - positives)).sum(-1)).mean()


def penalised_bpr(vectors: Tensor, l2: float) -> Tensor:
    """``bpr`` of the three thirds of ``vectors``, plus l2 / 2 times the mean of a triple's three squared norms."""
    return cast(Tensor, _PenalisedBPR.apply(vectors, l2))  # type: ignore[no-untyped-call]


def row_errors(estimate: Tensor, target: Tensor) -> Tensor:
    """Each row's mean squared error. The target gets no gradient."""
    return _mean_squares(estimate - target.detach())


def _mean_squares(rows: Tensor) -> Tensor:
    return cast(Tensor, _MeanSquares.apply(rows))  # type: ignore[no-untyped-call]


def decoded_errors(hidden: Tensor, decode: Affine, target: SparseMatrix) -> Tensor:
    """``row_errors(decode(hidden), target)``. A batch that is large beside the hidden width is never decoded."""
    (rows, items), width = target.shape, hidden.shape[1]
    decoded_cost, gram_cost = 6 * rows * items, 3 * width * items + 4 * rows * width  # for each hidden unit
    # The Gram form finds an error as a small difference of sums, for which bf16 has too few digits.
    if gram_cost > GRAM_SHARE * decoded_cost or torch.is_autocast_enabled(hidden.device.type):
        gaps = decode.forward(hidden).to(target.values.dtype)
        gaps.detach()[target.rows, target.columns] -= target.values  # a constant shift leaves the gradient as it is
        return _mean_squares(gaps)
    states, weight = F.pad(hidden, (0, 1), value=1), torch.cat([decode.weight, decode.bias[None]])
    return cast(Tensor, _GramErrors.apply(states, weight, target))  # type: ignore[no-untyped-call]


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


def _longest(rows: Tensor) -> float:
    return float(torch.linalg.vector_norm(rows, dim=1).max()) if len(rows) else 0.0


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


class _MeanSquares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gaps: Tensor) -> Tensor:
        ctx.save_for_backward(gaps)
        lengths: Tensor = torch.linalg.vector_norm(gaps, dim=1)
        return lengths.square_().div_(gaps.shape[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (gaps,) = ctx.saved_tensors
        return cast(Tensor, gaps * (gradient[:, None] * (2 / gaps.shape[1])))


class _GramErrors(torch.autograd.Function):
    """Each row's mean squared gap between ``states @ weight`` and a sparse target, from ``weight @ weight.T``."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, target: SparseMatrix) -> Tensor:
        wanted = target @ weight.T
        pulls = (states @ (weight @ weight.T)).sub_(wanted)  # gaps @ weight.T
        ctx.save_for_backward(states, weight, pulls)
        ctx.target = target
        target_squares = target.with_values(target.values.square()).row_sums()
        return ((states * (pulls - wanted)).sum(1) + target_squares) / weight.shape[1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        states, weight, pulls = ctx.saved_tensors
        slopes = gradient[:, None] * (2 / weight.shape[1])
        weighted = slopes * states
        wanted = (ctx.target.transposed @ weighted).T.contiguous()
        return slopes * pulls, ((weighted.T @ states) @ weight).sub_(wanted), None


class _CrossEntropy(torch.autograd.Function):
    """Weighted cross-entropy of ``queries @ keys.T``. Gradients are formed chunk by chunk, so no logits are kept."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        answers, weights = keys.index_select(0, targets), weights[:, None]
        scaled, weighted = queries * BITS_PER_NAT, weights * queries
        key_gradient = torch.zeros_like(keys).index_add_(0, targets, -weighted)
        peaks, totals, expected = torch.zeros_like(weights), torch.empty_like(weights), torch.empty_like(queries)
        bounded = waits_are_free(keys) and _longest(scaled) * _longest(keys) < SAFE_BITS
        cpu_rows = CPU_CHUNK_ROWS if keys.shape[1] < 128 else WIDE_CPU_CHUNK_ROWS
        size = cpu_rows if queries.is_cpu else len(queries)
        for start in range(0, len(queries), size):
            chunk = slice(start, start + size)
            logits = (keys @ scaled[chunk].T).to(keys.dtype)
            if not bounded:
                peaks[chunk, 0] = peak = logits.amax(0)
                logits.sub_(peak)
            odds = logits.exp2_()
            totals[chunk] = total = odds.sum(0)[:, None]
            expected[chunk] = odds.T @ keys
            key_gradient.addmm_(odds, weighted[chunk] / total)
        losses = peaks / BITS_PER_NAT + totals.log() - (queries * answers).sum(1, keepdim=True)
        query_gradient = weights * (expected / totals - answers)
        ctx.save_for_backward(query_gradient, key_gradient)
        ctx.mark_non_differentiable(each := losses[:, 0])
        return (weights * losses).sum(), each

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query_gradient, key_gradient = ctx.saved_tensors
        return gradient * query_gradient, gradient * key_gradient, None, None
