"""Loops over sparse rows, which no tensor operation does at speed. Numba compiles them for the CPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Array = NDArray[Any]


class Rows(NamedTuple):
    """A sparse matrix as a compiled loop reads it. Row r holds the entries from ``starts[r]`` to ``starts[r + 1]``."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: "csr_array[Any]") -> Self:
        """An unsigned index spares each lookup the test for a negative one."""
        return cls(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data)


def compiled(*, reorder_sums: bool) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Compiles a function at its first call, and keeps the machine code on disk for later processes.

    ``reorder_sums`` allows vector instructions for a sum. That changes its rounding, in the same way on every run.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @cache
        def machine_code() -> Any:
            import numba  # only now, since it is slow to import and most models never need it

            liberties = {"reassoc", "contract"} if reorder_sums else set()
            options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": liberties}
            try:
                return numba.njit(cache=True, **options)(function)
            except RuntimeError:  # neither the package's folder nor the user's cache can be written
                return numba.njit(**options)(function)

        return wraps(function)(lambda *arguments, **named: machine_code()(*arguments, **named))

    return decorate


def in_parts(work: Callable[[Array], Result], count: int, size: int = 1024) -> list[Result]:
    """The results for the numbers below ``count``, ``size`` at a time, on as many threads as PyTorch has."""
    parts = [np.arange(start, min(start + size, count)) for start in range(0, count, size)]
    if torch.get_num_threads() == 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, parts))
