"""The interaction matrix scaled by its degrees, and its leading singular vectors."""

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import svds
from torch import Tensor

from recommenders.inputs import TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.sparse import SparseMatrix

NEGLIGIBLE = 1e-6  # a singular value below this share of the largest is zero but for rounding


def scaled_interactions(data: TrainingData, user_power: float, item_power: float) -> SparseMatrix:
    """Each entry is 1 / (its user's degree ** user_power * its item's degree ** item_power)."""
    matrix = binary_rows(data.histories, data.item_count)
    users, items = matrix.row_sums()[matrix.rows], matrix.transposed.row_sums()[matrix.columns]
    return matrix.with_values(users**-user_power * items**-item_power)


def leading_spectrum(matrix: SparseMatrix, count: int) -> tuple[Tensor, Tensor]:
    """The ``count`` largest singular values, and their right vectors as columns. No seed changes them.

    Beyond the matrix's rank both are zero, since such vectors would be arbitrary.
    """
    rows, columns, entries = (part.cpu().numpy() for part in (matrix.rows, matrix.columns, matrix.values.double()))
    stored = scipy.sparse.csr_array((entries, (rows, columns)), shape=matrix.shape)
    if 2 * count < min(matrix.shape):
        start = np.random.default_rng(0).normal(size=min(matrix.shape))
        _, values, vectors = svds(stored, count, v0=start)
    else:  # an iterative solver saves nothing here, and cannot find every vector
        _, values, vectors = np.linalg.svd(stored.toarray(), full_matrices=False)
    order = np.argsort(-values)[:count]
    order = order[values[order] > NEGLIGIBLE * values.max()]
    missing = count - len(order)
    padded = np.pad(values[order], (0, missing)), np.pad(vectors[order].T, ((0, 0), (0, missing)))
    return torch.from_numpy(padded[0]).to(matrix.values), torch.from_numpy(padded[1]).to(matrix.values).contiguous()


def times_gram(rows: Tensor, matrix: SparseMatrix) -> Tensor:
    """``rows @ matrix.T @ matrix``, without forming the square."""
    return (matrix.transposed @ (matrix @ rows.T)).T
