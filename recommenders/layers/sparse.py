"""Products with a constant sparse matrix."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise, starmap
from typing import TYPE_CHECKING, Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from recommenders.layers.sorting import ascending_order

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SparseMatrix:
    """A fixed sparse matrix that multiplies dense ones, with gradients for the dense side.

    The product is an embedding bag, which on a CPU is several times as fast as ``torch.sparse.mm``. The backward pass
    uses a transpose that is built once.
    """

    def __init__(
        self, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int], *, in_order: bool = False
    ) -> None:
        """``in_order`` promises that the entries come by row and then by column."""
        order: slice | Tensor = slice(None) if in_order else ascending_order(rows * shape[1] + columns)
        self.rows, self.columns, self.values = rows[order], columns[order], values[order]
        self.shape = shape
        index = torch.int32 if max(len(rows), shape[1]) < 2**31 else torch.int64  # a product reads all the indices
        self._indices = self.columns.to(index)
        self._offsets = torch.searchsorted(self.rows, torch.arange(shape[0] + 1, device=rows.device)).to(index)

    @cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.columns, self.rows, self.values, (self.shape[1], self.shape[0]))

    def with_values(self, values: Tensor) -> "SparseMatrix":
        """The same entries with other values, given in the order of ``rows`` and ``columns``."""
        other = copy(self)
        other.values = values
        vars(other).pop("transposed", None)
        return other

    def row_blocks(self, size: int) -> Iterator["SparseMatrix"]:
        """``size`` rows at a time. Only the first block waits for the device."""
        bounds = [*self._offsets[:-1:size].tolist(), len(self.rows)]
        for first, entries in zip(range(0, self.shape[0], size), starmap(slice, pairwise(bounds)), strict=True):
            shape = (min(size, self.shape[0] - first), self.shape[1])
            yield SparseMatrix(
                self.rows[entries] - first, self.columns[entries], self.values[entries], shape, in_order=True
            )

    def row_sums(self) -> Tensor:
        return self.values.new_zeros(self.shape[0]).index_add_(0, self.rows, self.values)

    def dense(self) -> Tensor:
        """Meant for one batch. No entry may be given twice."""
        return self.values.new_zeros(self.shape).index_put_((self.rows, self.columns), self.values)

    def to_scipy(self) -> "csr_array[Any]":
        """A copy on the CPU, for a product with another sparse matrix."""
        from scipy.sparse import csr_array  # only now, since most models never need it

        parts = self.values, self.columns, self._offsets.long()
        values, columns, offsets = (part.numpy(force=True) for part in parts)
        return csr_array((values, columns, offsets), shape=self.shape)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return cast(Tensor, _Product.apply(self, dense.to(self.values.dtype)))  # type: ignore[no-untyped-call]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        table = dense.detach().contiguous()  # detached, the bag takes its forward-only kernel
        return F.embedding_bag(
            matrix._indices,
            table,
            matrix._offsets,
            mode="sum",
            per_sample_weights=matrix.values,
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.transposed @ gradient
