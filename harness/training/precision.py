"""The precision of training's matrix products. Weights, optimisers and scoring stay in float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import Tensor

from harness.training.products import fastest_products
from harness.workspace.records.setups import Precision

Loss = Callable[[Any], Tensor]


def forward_in(precision: Precision, device: torch.device, loss: Loss) -> Loss:
    """bf16 covers the forward pass, and the backward pass then follows its types."""
    return cast(Loss, torch.autocast(device.type, torch.bfloat16)(loss)) if precision == "bf16" else loss


@contextmanager
def products_in(precision: Precision, device: torch.device) -> Iterator[None]:
    """TF32 on a GPU if it was asked for, and otherwise not: left alone, cuDNN's layers would use it."""
    cudnn: Any = torch.backends.cudnn
    backends = (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn)
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee" if precision == "float32" else "tf32"
    try:
        with fastest_products(device):
            yield
    finally:
        for backend, earlier in zip(backends, before, strict=True):
            backend.fp32_precision = earlier
