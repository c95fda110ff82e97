"""Rows of unit length."""

from typing import Any, cast

import torch
from torch import Tensor

SHORTEST = 1e-12


def unit_rows(rows: Tensor) -> Tensor:
    """``F.normalize``, whose own backward pass goes over the whole table three times as often."""
    return cast(Tensor, _UnitRows.apply(rows))  # type: ignore[no-untyped-call]


class _UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        scales = torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_(min=SHORTEST).reciprocal_()
        unit: Tensor = rows * scales
        ctx.save_for_backward(unit, scales)
        return unit

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        unit, scales = ctx.saved_tensors
        products = gradient * unit
        return torch.addcmul(gradient, unit, products.sum(1, keepdim=True), value=-1, out=products).mul_(scales)
