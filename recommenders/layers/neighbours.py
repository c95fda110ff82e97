"""Item-to-item matrices, formed a block of rows at a time so that none is ever held whole."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from recommenders.layers.sparse import SparseMatrix
from recommenders.layers.top import top_items

BLOCK_ENTRIES = 2**22


def rows_per_block(width: int) -> int:
    return max(1, BLOCK_ENTRIES // width)


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices of ``count`` rows, each small enough to hold densely at this width."""
    size = rows_per_block(width)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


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

    def matrix(self) -> SparseMatrix:
        size = len(self.columns)
        rows, places = self.values.nonzero(as_tuple=True)
        return SparseMatrix(rows, self.columns[rows, places], self.values[rows, places], (size, size))
