"""Sends float32 matrix products to NumPy's OpenBLAS where that is faster than PyTorch's own library.

PyTorch multiplies with MKL, which leaves AVX-512 unused on AMD's processors, and so runs there at half of their rate.
Replacing the kernels serves every model, forwards and backwards. The results differ only in their rounding.
"""

import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

TORCH, OPENBLAS = "torch", "openblas"
AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")  # as OpenBLAS names them, on any vendor's processor
SMALL = 2**19  # multiplications in one product; below this, the detour costs more than it saves

_required: ContextVar[str | None] = ContextVar("required", default=None)


def product_path(device: torch.device) -> str:
    """The library that multiplies on ``device``. With several threads it is PyTorch's, which has one pool for all."""
    if device.type != "cpu":
        return TORCH
    gains = torch.get_num_threads() == 1 and _openblas_is_faster()
    return _required.get() or (OPENBLAS if gains else TORCH)


@contextmanager
def requiring(path: str) -> Iterator[None]:
    """Within the block this path is taken, however slow. A replay then rounds as its run did."""
    token = _required.set(path)
    try:
        yield
    finally:
        _required.reset(token)


@contextmanager
def fastest_products(device: torch.device) -> Iterator[None]:
    """Afterwards PyTorch and NumPy are as they were."""
    if product_path(device) == TORCH:
        yield
        return
    kernels = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    try:
        with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
            for name, kernel in {"mm": _mm, "bmm": _bmm, "addmm": _addmm, "addmm_": _addmm_}.items():
                kernels.impl(name, kernel, "CPU")  # type: ignore[no-untyped-call]
        with _blas().limit(limits=1), np.errstate(all="ignore"):  # like PyTorch, it is silent about an overflow
            yield
    finally:
        kernels._destroy()  # type: ignore[no-untyped-call]


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController  # only now, so that a check of a GPU needs no more packages

    return ThreadpoolController().select(internal_api="openblas")


@cache
def _openblas_is_faster() -> bool:
    on_amd = platform.system() == "Linux" and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return on_amd and any(library["architecture"] in AVX512_KERNELS for library in _blas().info())


# PyTorch's forms with `out` are not replaced. They take whatever is too small, of another type, or wrong.


def _mm(left: Tensor, right: Tensor) -> Tensor:
    return _product(left, right) if _pays(left, right, 2) else torch.mm(left, right, out=left.new_empty(0))


def _bmm(left: Tensor, right: Tensor) -> Tensor:
    return _product(left, right) if _pays(left, right, 3) else torch.bmm(left, right, out=left.new_empty(0))


def _addmm(base: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and base.dtype == left.dtype and _pays(left, right, 2):
        return _product(left, right).add_(base)
    return torch.addmm(base, left, right, beta=beta, alpha=alpha, out=left.new_empty(0))


def _addmm_(base: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == 1 and base.dtype == left.dtype and _pays(left, right, 2) and base.shape == (len(left), right.shape[1]):
        return base.add_(_product(left, right), alpha=alpha)
    return torch.addmm(base, left, right, beta=beta, alpha=alpha, out=base)


def _pays(left: Tensor, right: Tensor, dimensions: int) -> bool:
    if not (left.dtype == right.dtype == torch.float32 and left.dim() == right.dim() == dimensions):
        return False
    *batch, rows, inner = left.shape
    columns = right.shape[-1]
    return right.shape == (*batch, inner, columns) and rows * inner * columns > SMALL


def _product(left: Tensor, right: Tensor) -> Tensor:
    result = left.new_empty((*left.shape[:-1], right.shape[-1]))
    np.matmul(_array(left), _array(right), out=result.numpy())
    return result


def _array(matrix: Tensor) -> NDArray[np.float32]:
    """BLAS reads a matrix or its transpose in place. For any other layout NumPy would run a slow loop."""
    if not (matrix.is_contiguous() or matrix.mT.is_contiguous()):
        matrix = matrix.contiguous()
    return matrix.numpy(force=True)
