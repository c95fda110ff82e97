"""Item-to-item matrices, formed a block of rows at a time so that none is ever held whole."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommenders.layers.hardware import waits_are_free
from recommenders.layers.sparse import SparseMatrix
from recommenders.layers.top import top_items

BLOCK_ENTRIES = 2**22


def rows_per_block(width: int) -> int:
    return max(1, BLOCK_ENTRIES // width)


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices of ``count`` rows, each small enough to hold densely at this width."""
    size = rows_per_block(width)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def like_lengths(lengths: Tensor, width: int = 1) -> Iterator[tuple[Tensor, int]]:
    """Blocks of the rows that are not empty, each with its longest length. None is padded by more than a quarter."""
    ascending, order = lengths.sort(stable=True)
    sizes = ascending.tolist()
    end = len(sizes)
    while end and sizes[end - 1]:
        longest = sizes[end - 1]
        start = max(bisect_left(sizes, 0.8 * longest), end - rows_per_block(width * longest))
        yield order[start:end], longest
        end = start


def product_entries(left: SparseMatrix, right: SparseMatrix) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Some rows of ``left @ right`` at a time, with the columns and the values of their entries.

    Zeros pad the rows. If they are whole, one row of columns stands for all.
    """
    first, second, device = left.to_scipy(), right.to_scipy(), left.values.device
    width = right.shape[1]
    steps = torch.bincount(right.rows, minlength=right.shape[0])[left.columns]
    paths = steps.new_zeros(left.shape[0]).index_add_(0, left.rows, steps)  # a row has at most so many entries
    for rows, longest in like_lengths(paths.masked_fill(paths >= width, max(right.shape))):
        part = first[rows.numpy(force=True)]
        if longest >= width:  # such rows are mostly full, and come faster from a dense product
            product = right.transposed @ torch.from_numpy(part.T.toarray()).to(device)
            yield rows, torch.arange(width, device=device)[None], product.T.contiguous()
        else:
            columns, values = _padded(part @ second)
            yield rows, columns.to(device), values.to(device)


def _padded(block: Any) -> tuple[Tensor, Tensor]:
    """The columns and the values in each row of a CSR array."""
    lengths = np.diff(block.indptr)
    filled = np.arange(lengths.max()) < lengths[:, None]
    columns, values = np.zeros(filled.shape, np.int64), np.zeros(filled.shape, block.dtype)
    columns[filled] = block.indices
    values[filled] = block.data
    return torch.from_numpy(columns), torch.from_numpy(values)


def product_blocks(left: SparseMatrix, right: SparseMatrix) -> Iterator[tuple[slice, Tensor]]:
    """The rows of ``left @ right``, dense."""
    width = max(right.shape)
    for rows, block in zip(blocks(left.shape[0], width), left.row_blocks(rows_per_block(width)), strict=True):
        yield rows, (right.transposed @ block.dense().T).T


class Neighbours(nn.Module):
    """A square matrix that keeps the largest entries of each row. Equal ones are chosen by lot."""

    def __init__(self, size: int, count: int) -> None:
        super().__init__()
        self.columns = nn.Buffer(torch.zeros(size, min(count, size), dtype=torch.long))
        self.values = nn.Buffer(torch.zeros(size, min(count, size)))

    @staticmethod
    def bytes_needed(size: int, count: int) -> int:
        return 80 * size * min(count, size)  # the buffers, and a sparse matrix while it is sorted

    def keep(self, rows: slice, block: Tensor) -> None:
        numbers = torch.arange(rows.start, rows.stop, device=block.device)
        columns = self.columns[rows] = top_items(block, self.columns.shape[1], numbers)
        self.values[rows] = block.gather(1, columns)

    def keep_entries(self, rows: Tensor, columns: Tensor, values: Tensor) -> None:
        """Like ``keep``, for rows from ``product_entries``. No item is its own neighbour."""
        values = values.masked_fill(columns == rows[:, None], 0)
        if values.shape[1] > self.values.shape[1]:
            places = top_items(values, self.values.shape[1], rows, columns)
            columns, values = columns.expand_as(values).gather(1, places), values.gather(1, places)
        self.columns[rows, : values.shape[1]] = columns
        self.values[rows] = F.pad(values, (0, self.values.shape[1] - values.shape[1]))

    def matrix(self) -> SparseMatrix:
        size = len(self.columns)
        rows, places = self.values.nonzero(as_tuple=True)
        return SparseMatrix(rows, self.columns[rows, places], self.values[rows, places], (size, size))


def times(matrix: SparseMatrix) -> Callable[[SparseMatrix], Tensor]:
    """The function from sparse rows to ``rows @ matrix``, dense. On a CPU it reads only what those rows reach."""
    if not waits_are_free(matrix.values):
        return lambda rows: (matrix.transposed @ rows.dense().T).T
    right = matrix.to_scipy()
    return lambda rows: torch.from_numpy((rows.to_scipy() @ right).toarray())
