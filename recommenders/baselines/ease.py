"""EASE: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019, arXiv 1905.03375.

B minimises |X - X B|^2 + l2 |B|^2 with a zero diagonal, for the binary training matrix X. With P = (X'X + l2 I)^-1,

    B[i, j] = -P[i, j] / P[j, j] for i != j,

and a history x scores x B. The inverse is taken in float64. Among strangers, which are items that share no user, the
matrix is diagonal. They are eliminated first, which on sparse data can save two thirds of the work.

It needs up to 20 bytes for each pair of items: 2 GB at 10,000 items, and 50 GB at 50,000.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.hardware import waits_are_free
from recommenders.layers.neighbours import blocks, product_blocks
from recommenders.layers.sparse import SparseMatrix
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Stage, Step

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STRANGER_REACH = 1 / 32  # an item whose users reach more than this share of all items costs more to eliminate


class EaseConfig(ModelConfig):
    l2: PositiveFloat = 500.0
    """The weight of the penalty on B."""


class Ease(Recommender[EaseConfig]):
    """A linear item-to-item autoencoder, solved in closed form."""

    config_class = EaseConfig
    scenarios = (*COLLABORATIVE, "sequential")
    cold_start = ("users",)
    deterministic = True

    def __init__(self, config: EaseConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.weights = nn.Buffer(torch.zeros(data.item_count, data.item_count))

    @classmethod
    def memory_needed(cls, config: EaseConfig, data: TrainingData) -> int:
        return (4 + 2 * 8) * data.item_count**2  # the weights, and two float64 matrices at a time

    def stages(self) -> Sequence[Stage]:
        return [Stage("solve", [Step(self.solve)], After(1))]

    def solve(self) -> None:
        """With G = X'X + l2 I, and D its diagonal on the strangers, P = E (E'G E)^-1 E' + D^-1.

        E has a column for each other item. It holds 1 for that item, and -G[s, item] / D[s] for each stranger s.
        """
        from scipy.sparse import diags_array, eye_array  # only now, since SciPy is slow to import

        count, l2 = self.data.item_count, self.config.l2
        links = binary_rows(self.data.histories, count)
        by_item = links.to_scipy().astype(np.float64).T.tocsr()
        is_stranger = _strangers(by_item)
        others, reciprocals = np.flatnonzero(~is_stranger), is_stranger / (by_item.sum(1) + l2)
        shared = diags_array(is_stranger * 1.0) @ by_item @ by_item[others].T  # G[s, item], and 0 in other rows
        eliminated = diags_array(-reciprocals) @ shared
        spread = eye_array(count, format="csr")[:, others] + eliminated  # E

        square = torch.empty(len(others), len(others), dtype=torch.float64, device="cpu")  # E'G E
        by_other, to_strangers = _on_device(by_item[others], self.weights), shared.T.tocsr()
        for rows, counts in product_blocks(by_other, by_other.transposed):
            (to_strangers[rows] @ eliminated).toarray(out=square[rows].numpy())
            square[rows] += counts.cpu()
        square.diagonal().add_(l2)
        _invert(square, self.weights)

        for items in blocks(count, 16 * count):  # narrow enough for the cache
            columns = torch.from_numpy(spread @ (spread[items] @ square.numpy()).T)  # P[:, items]
            diagonal = columns[items].diagonal().add_(torch.from_numpy(reciprocals[items]))
            self.weights[:, items] = columns.div_(-diagonal)
        self.weights.fill_diagonal_(0)

    def score(self, queries: Queries) -> Tensor:
        return binary_rows(queries.histories, self.data.item_count) @ self.weights


def _strangers(by_item: "csr_array[Any]") -> NDArray[np.bool_]:
    """Marks items of which no two share a user. Those that reach few items are tried first, so that there are many."""
    is_stranger, is_taken = np.zeros(by_item.shape[0], bool), np.zeros(by_item.shape[1], bool)
    reach = by_item @ by_item.sum(0)
    order = reach.argsort(kind="stable")[:-1]  # one is left, so that there is something to invert
    for item in order[reach[order] <= STRANGER_REACH * len(reach)]:
        users = by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
        if not is_taken[users].any():
            is_stranger[item] = is_taken[users] = True
    return is_stranger


def _on_device(matrix: "csr_array[Any]", weights: Tensor) -> SparseMatrix:
    rows, columns = (torch.from_numpy(part).to(weights.device, torch.long) for part in matrix.nonzero())
    return SparseMatrix(rows, columns, weights.new_ones(len(rows)), matrix.shape, in_order=True)


def _invert(square: Tensor, weights: Tensor) -> None:
    """Overwrite a positive definite matrix with its inverse. The work is done where the ``weights`` are."""
    if not waits_are_free(weights) or torch.get_num_threads() > 1:
        placed = square.to(weights.device)
        placed.copy_(torch.linalg.cholesky(placed))  # so that no more than two such matrices are held at a time
        square.copy_(torch.cholesky_inverse(placed))
        return

    from scipy.linalg import lapack  # on AMD's processors it is twice as fast as PyTorch's
    from threadpoolctl import threadpool_limits

    array = square.numpy()
    with threadpool_limits(1, "blas"):
        if lapack.dpotrf(array.T, overwrite_a=True, clean=False)[1]:
            raise np.linalg.LinAlgError("X'X + l2 I is singular up to rounding, so l2 must be larger")
        lapack.dpotri(array.T, overwrite_c=True)
    for row in range(len(array)):  # LAPACK has filled only the lower triangle
        array[row, row:] = array[row:, row]
