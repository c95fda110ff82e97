"""Sends float32 matrix products to NumPy's OpenBLAS where that is faster than PyTorch's own library.

PyTorch multiplies with MKL, which leaves AVX-512 unused on AMD's processors, and so runs there at half of their rate.
Replacing the kernels serves every model, forwards and backwards. The results differ only in their rounding.
MKL's tanh is held back too, so NumPy's takes its place.
"""

import ctypes
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

TORCH, OPENBLAS = "torch", "openblas"
AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")  # as OpenBLAS names them, on any vendor's processor
MOST_THREADS = 2  # a run with more keeps PyTorch's products
# Below these sizes the detour costs more than it saves. The first three count multiplications.
SMALL, SMALL_BATCH, SMALL_SHARE, SMALL_TANH = 2**19, 2**14, 2**23, 2**12
UNPACKED = 10**6  # up to so many multiplications, OpenBLAS works in place and does not copy its operands first
TILE_STEP = 48  # a tile's length is a multiple of this, which suits those kernels

Array = NDArray[np.float32]

_required: ContextVar[str | None] = ContextVar("required", default=None)


def product_path(device: torch.device) -> str:
    """The library that multiplies on ``device``."""
    if device.type != "cpu":
        return TORCH
    gains = torch.get_num_threads() <= MOST_THREADS and _openblas_is_faster()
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
            for kernel in (_mm, _bmm, _addmm, _addmm_, _baddbmm_, _tanh, _tanh_):
                name = kernel.__name__.removeprefix("_")
                kernels.impl(name, kernel, "CPU", allow_override=True)  # type: ignore[no-untyped-call]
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
    if beta == 1 and _pays(left, right, 2) and _holds_product(base, left, right):
        return base.add_(_product(left, right), alpha=alpha)
    return torch.addmm(base, left, right, beta=beta, alpha=alpha, out=base)


def _baddbmm_(base: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == 1 and _pays(left, right, 3) and _holds_product(base, left, right):
        return base.add_(_product(left, right), alpha=alpha)
    return torch.baddbmm(base, left, right, beta=beta, alpha=alpha, out=base)


def _holds_product(base: Tensor, left: Tensor, right: Tensor) -> bool:
    return base.dtype == left.dtype and base.shape == (*left.shape[:-1], right.shape[-1])


def _tanh(values: Tensor) -> Tensor:
    return _tanh_into(torch.empty_like(values, dtype=torch.result_type(values, 1.0)), values)


def _tanh_(values: Tensor) -> Tensor:
    return _tanh_into(values, values)


def _tanh_into(result: Tensor, values: Tensor) -> Tensor:
    if values.dtype != torch.float32 or values.numel() <= SMALL_TANH or not values.is_contiguous():
        return torch.tanh(values, out=result)
    np.tanh(values.numpy(force=True), out=result.numpy(force=True))
    return result


def _pays(left: Tensor, right: Tensor, dimensions: int) -> bool:
    if not (left.dtype == right.dtype == torch.float32 and left.dim() == right.dim() == dimensions):
        return False
    *batch, _, inner = left.shape
    columns, threads = right.shape[-1], torch.get_num_threads()
    small = SMALL_SHARE * threads if threads > 1 else SMALL_BATCH if batch else SMALL
    return right.shape == (*batch, inner, columns) and left.numel() * columns > small


def _product(left: Tensor, right: Tensor) -> Tensor:
    if left.shape[-1] == 1:  # NumPy would run a slow loop
        return (left * right).contiguous()
    result = left.new_empty((*left.shape[:-1], right.shape[-1]))
    arrays, threads = (_array(left), _array(right), result.numpy()), torch.get_num_threads()
    if threads == 1:
        _multiply(*arrays)
    else:
        _on_torch_threads([partial(_multiply, *share) for share in _shares(*arrays, threads)])
    return result


def _multiply(left: Array, right: Array, out: Array) -> None:
    """A product that is long in one direction alone is cut into tiles that are small enough to stay unpacked."""
    rows, inner, columns = *left.shape[-2:], right.shape[-1]
    length = max(rows, inner)
    tile = UNPACKED // max(1, min(rows, inner) * columns) // TILE_STEP * TILE_STEP
    if left.ndim > 2 or not 0 < tile < length:
        np.matmul(left, right, out=out)
        return
    tiled = length - length % tile
    if rows == length:
        right = np.ascontiguousarray(right)
        np.matmul(left[:tiled].reshape(-1, tile, inner), right, out=out[:tiled].reshape(-1, tile, columns))
        np.matmul(left[tiled:], right, out=out[tiled:])
    else:
        np.matmul(left[:, tiled:], right[tiled:], out=out)
        tiles = left.T[:tiled].reshape(-1, tile, rows).swapaxes(1, 2)
        out += (tiles @ right[:tiled].reshape(-1, tile, columns)).sum(0)


def _shares(left: Array, right: Array, out: Array, count: int) -> Iterator[tuple[Array, Array, Array]]:
    """The product as ``count`` smaller ones, each of which writes its own part of ``out``."""
    split = partial(np.array_split, indices_or_sections=count)
    if out.ndim > 2:
        return zip(split(left), split(right), split(out), strict=True)
    if len(out) >= out.shape[1]:
        return zip(split(left), [right] * count, split(out), strict=True)
    return zip([left] * count, split(right, axis=1), split(out, axis=1), strict=True)


def _on_torch_threads(jobs: list[Callable[[], None]]) -> None:
    """Run the jobs on PyTorch's OpenMP threads. Those spin while they wait, so a second pool would fight them."""
    errors: list[BaseException] = []
    waiting = iter(jobs)

    def work(_: object) -> None:
        try:
            with np.errstate(all="ignore"):
                for job in waiting:
                    job()
        except BaseException as error:  # it cannot pass through C
            errors.append(error)

    if in_parallel := getattr(_openmp(), "GOMP_parallel", None):
        in_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(work), None, len(jobs), 0)
    if errors:
        raise errors[0]
    for job in waiting:  # left only where PyTorch has other threads than GNU's
        job()


@cache
def _openmp() -> ctypes.CDLL:
    return ctypes.CDLL(torch._C.__file__)  # it finds the names of the libraries that PyTorch is linked to


def _array(matrix: Tensor) -> Array:
    """BLAS reads a matrix or its transpose in place. For any other layout NumPy would run a slow loop."""
    if not (matrix.is_contiguous() or matrix.mT.is_contiguous()):
        matrix = matrix.contiguous()
    return matrix.numpy(force=True)
