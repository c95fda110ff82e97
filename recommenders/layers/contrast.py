"""Symmetric InfoNCE between two views: each vector must pick its partner out of all the others of both."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from recommenders.layers.losses import BITS_PER_NAT

CPU_SIMILARITIES = 2**20  # held at once
SIMILARITIES = 2**27


def view_contrast(views: Tensor) -> Tensor:
    """The mean loss on raw inner products. ``views`` is (2 * pairs, width): one view and then the other."""
    logits = views @ views.T + views.new_full((len(views),), -math.inf).diag()
    return F.cross_entropy(logits, torch.arange(len(views), device=views.device).roll(len(views) // 2))


def cosine_contrasts(first: Tensor, second: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """The weighted sum of that loss, on cosines, over separate problems. Each view is (problems, pairs, width)."""
    views = F.normalize(torch.cat([first, second], dim=1), dim=2) / math.sqrt(temperature)
    return cast(Tensor, _Contrasts.apply(views.to(weights.dtype), weights))  # type: ignore[no-untyped-call]


class _Contrasts(torch.autograd.Function):
    """Keeps no similarities. They are symmetric, so the gradient costs one product, and bounded, so exp is safe."""

    @staticmethod
    def forward(ctx: Any, views: Tensor, weights: Tensor) -> Tensor:
        count = views.shape[1]
        partners = views.roll(count // 2, dims=1)
        losses, gradient = -(views * partners).sum(2), partners.mul_(-2)
        size = max(1, (CPU_SIMILARITIES if views.is_cpu else SIMILARITIES) // count**2)
        for chunk, loss, slope in zip(*(torch.split(each, size) for each in (views, losses, gradient)), strict=True):
            odds = ((chunk * BITS_PER_NAT) @ chunk.mT).to(views.dtype).exp2_()
            odds.diagonal(dim1=1, dim2=2).zero_()
            totals = odds.sum(2)
            loss.add_(totals.log())
            shares = totals.reciprocal()
            slope.baddbmm_(odds.mul_(shares[:, :, None] + shares[:, None]), chunk)
        ctx.save_for_backward(gradient.mul_(weights[:, None, None] / count))
        return (weights * losses.mean(1)).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.saved_tensors[0], None
