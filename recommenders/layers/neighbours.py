"""Item-to-item matrices, formed a block of rows at a time so that none is ever held whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recommenders.errors import InputError
from recommenders.layers.hardware import waits_are_free
from recommenders.layers.loops import Array, Rows, compiled, in_parts
from recommenders.layers.segments import segment_sum
from recommenders.layers.sparse import SparseMatrix
from recommenders.layers.top import lot_factors, lot_keys, top_items

if TYPE_CHECKING:
    from scipy.sparse import csr_array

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


class Divisor(NamedTuple):
    """Entry p at (i, j) is divided by ``row_factors[i] * column_factors[j] + row_terms[i] + share * p``."""

    row_factors: Array | float = 1.0
    column_factors: Array | float = 1.0
    row_terms: Array | float = 0.0
    share: float = 0.0


class Neighbours(nn.Module):
    """A square matrix that keeps the largest entries of each row. Equal ones are chosen by lot."""

    def __init__(self, size: int, count: int) -> None:
        super().__init__()
        self.size, self.count = size, min(count, size)
        self.lengths = nn.Buffer(torch.zeros(size, dtype=torch.long))
        self.columns = nn.Buffer(torch.zeros(0, dtype=torch.int32))  # row by row
        self.values = nn.Buffer(torch.zeros(0))

    @staticmethod
    def bytes_needed(size: int, count: int) -> int:
        return 80 * size * min(count, size)  # the buffers, and a sparse matrix while it is sorted

    def keep(self, dense_blocks: Iterable[Tensor]) -> None:
        """From all the rows, which come in order."""
        parts, start = [], 0
        for block in dense_blocks:
            columns = top_items(block, self.count, torch.arange(start, start + len(block), device=block.device))
            parts.append(_without_zeros(columns, block.gather(1, columns)))
            start += len(block)
        self._store(*map(torch.cat, zip(*parts, strict=True)))

    def keep_product(self, left: "csr_array[Any]", right: "csr_array[Any]", divisor: Divisor) -> None:
        """From ``left @ right`` over the divisor, without its diagonal. No entry may be negative.

        It visits only the entries that the product has, and runs on the CPU.
        """
        numbers, factors = torch.arange(self.size, device="cpu"), (Rows.of(left), Rows.of(right))
        terms = np.stack([np.broadcast_to(term, self.size) for term in divisor]).astype(left.dtype)
        lots = torch.stack([lot_keys(numbers), *lot_factors(numbers)]).numpy()
        parts = in_parts(lambda rows: _largest_of_product(rows, *factors, terms, lots, self.count), self.size)
        self._store(*(torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*parts, strict=True)))

    def normalise(self) -> None:
        """Scale each row to sum to one."""
        rows = torch.repeat_interleave(self.lengths)
        self.values.div_(segment_sum(self.values, rows, self.size)[rows])

    def matrix(self) -> SparseMatrix:
        rows = torch.repeat_interleave(self.lengths)
        return SparseMatrix(rows, self.columns.long(), self.values, (self.size, self.size))

    def _store(self, lengths: Tensor, columns: Tensor, values: Tensor) -> None:
        self.lengths.copy_(lengths)
        self.columns.resize_(len(columns)).copy_(columns)
        self.values.resize_(len(values)).copy_(values)

    def _require_whole(self, lengths: Tensor, columns: Tensor, values: Tensor) -> None:
        """The compiled loops check no index, so a damaged file must not reach them."""
        counts_agree = bool((lengths >= 0).all()) and int(lengths.sum()) == len(columns) == len(values)
        if not counts_agree or bool(((columns < 0) | (columns >= self.size)).any()):
            raise InputError("The stored neighbours are damaged, or belong to other data.")

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """The buffers take the stored size. Earlier releases stored no lengths, and padded each row with zeros."""
        lengths, columns, values = (prefix + name for name in ("lengths", "columns", "values"))
        if values in state:
            if lengths not in state:
                state[lengths], state[columns], state[values] = _without_zeros(state[columns], state[values])
            self._require_whole(state[lengths], state[columns], state[values])
            self._store(state[lengths], state[columns], state[values])
        super()._load_from_state_dict(state, prefix, *rest)


def _without_zeros(columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    is_entry = values != 0
    return is_entry.sum(1), columns[is_entry], values[is_entry]


@compiled(reorder_sums=False)
def _largest_of_product(
    rows: Array, left: Rows, right: Rows, terms: Array, lots: Array, count: int
) -> tuple[Array, Array, Array]:
    """How many entries each of these rows keeps, their columns and their values."""
    row_factors, column_factors, row_terms, shares = terms[0], terms[1], terms[2], terms[3]
    column_keys, masks, odds = lots[0], lots[1], lots[2]
    size, one = len(column_keys), np.uint64(1)
    sums, is_reached, reached = np.zeros(size, terms.dtype), np.zeros(size, np.uint8), np.empty(size + 1, np.uint32)
    quotients, ranks, pool = np.empty(size, terms.dtype), np.empty(size, np.int64), np.empty(size, np.int64)

    def rank_at(place: int, length: int) -> int:
        """The ``place``-th largest of the first ``length`` ranks, by quickselect. No two of them are equal."""
        source = ranks
        while True:
            pivot, above = source[length // 2], 0
            for rank in source[:length]:
                above += rank > pivot
            if above == place - 1:
                return int(pivot)
            is_higher, remaining = above >= place, np.uint64(0)
            for rank in source[:length]:
                pool[remaining] = rank
                remaining += np.uint64((rank > pivot) == is_higher and rank != pivot)
            source, length, place = pool, int(np.int64(remaining)), place if is_higher else place - above - 1

    lengths, kept = np.zeros(len(rows), np.int64), np.uint64(0)
    columns, values = np.empty(len(rows) * count + 1, np.int32), np.empty(len(rows) * count + 1, terms.dtype)
    for number, row in enumerate(rows):
        # A write that only a counter makes lasting is faster than an `if` that cannot be foreseen.
        found, is_reached[row] = np.uint64(0), 1
        for first in range(left.starts[row], left.starts[row + 1]):
            middle, weight = left.columns[first], left.values[first]
            for second in range(right.starts[middle], right.starts[middle + 1]):
                column = right.columns[second]
                sums[column] += weight * right.values[second]
                reached[found] = column
                found += one - is_reached[column]
                is_reached[column] = 1
        sums[row] = is_reached[row] = 0

        for entry in range(found):
            column = reached[entry]
            total = sums[column]
            sums[column] = is_reached[column] = 0
            divisor = row_factors[row] * column_factors[column] + row_terms[row] + shares[row] * total
            quotients[entry] = total / divisor if total > 0 else total
            lot = np.int32((column_keys[column] ^ masks[row]) * odds[row])
            # Read as whole numbers, floats that are not negative keep their order. So a lot decides only a tie.
            ranks[entry] = (np.int64(np.float32(quotients[entry]).view(np.int32)) << 32) + lot

        least, before = rank_at(count, int(np.int64(found))) if found > count else -(2**32), kept
        for entry in range(found):
            columns[kept], values[kept] = reached[entry], quotients[entry]
            kept += np.uint64((ranks[entry] >= least) & (quotients[entry] > 0))
        lengths[number] = kept - before
    return lengths, columns[:kept].copy(), values[:kept].copy()


def times(matrix: SparseMatrix) -> Callable[[SparseMatrix], Tensor]:
    """The function from sparse rows to ``rows @ matrix``, dense. On a CPU it reads only what those rows reach."""
    if not waits_are_free(matrix.values):
        return lambda rows: (matrix.transposed @ rows.dense().T).T
    right = Rows.of(matrix.to_scipy())

    def product(rows: SparseMatrix) -> Tensor:
        left, sums = Rows.of(rows.to_scipy()), matrix.values.new_zeros(rows.shape[0], matrix.shape[1])
        in_parts(lambda part: _add_product(part, left, right, sums.numpy()), len(sums), size=128)
        return sums

    return product


@compiled(reorder_sums=False)
def _add_product(rows: Array, left: Rows, right: Rows, sums: Array) -> None:
    for row in rows:
        for first in range(left.starts[row], left.starts[row + 1]):
            middle, weight = left.columns[first], left.values[first]
            for second in range(right.starts[middle], right.starts[middle + 1]):
                sums[row, right.columns[second]] += weight * right.values[second]
