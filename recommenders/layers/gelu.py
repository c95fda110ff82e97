"""GELU in its tanh form. On a CPU, PyTorch's own spends most of its time in tanh, forwards and again backwards."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


class TanhGELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dtype == torch.bfloat16:
            return F.gelu(x, approximate="tanh")
        return cast(Tensor, _Gated.apply(x))  # type: ignore[no-untyped-call]


class _Gated(torch.autograd.Function):
    """x * sigmoid(LINEAR * x + CUBIC * x^3), which is the same since 1 + tanh(u) = 2 * sigmoid(2 * u)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        gates = torch.addcmul(x.new_full((), LINEAR), x, x, value=CUBIC).mul_(x).sigmoid_()
        ctx.save_for_backward(x, gates)
        return gates * x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        x, gates = ctx.saved_tensors
        slopes = torch.addcmul(x.new_full((), LINEAR), x, x, value=3 * CUBIC).mul_(x)
        slopes.addcmul_(slopes, gates, value=-1)
        return torch.addcmul(gates, slopes, gates, out=slopes).mul_(gradient)
