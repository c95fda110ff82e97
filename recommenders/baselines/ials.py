"""iALS: Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008.

With r the binary training matrix, user vectors x and item vectors y minimise

    sum over all (u, i) of (1 + alpha r_ui) (r_ui - x_u . y_i)^2 + sum of p_u |x_u|^2 + sum of p_i |y_i|^2.

A vector's penalty p is l2 w^l2_exponent, where w is the total weight of its errors: for a user with n items, that is
alpha n + the number of all items. An exponent of 0 is the paper's flat penalty, and 1 is that of Rendle et al.,
"Revisiting the Performance of iALS on Item Recommendation Benchmarks", RecSys 2022.

An epoch solves exactly for every user, x_u = (Y'Y + alpha Y_u'Y_u + p_u I)^-1 (1 + alpha) Y_u' 1, where Y_u holds the
user's items, and then likewise for every item. A GPU factorises each system. A CPU takes conjugate gradient steps until
only rounding is left, and so finds the same vectors.

Unlike the paper's, the input is binary, and the number of epochs is chosen on validation.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.config import ModelConfig, Share
from recommenders.inputs import Histories, Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.hardware import waits_are_free
from recommenders.layers.loops import Array, Rows, compiled, in_parts
from recommenders.layers.neighbours import rows_per_block
from recommenders.layers.sparse import SparseMatrix
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import OnValidation, Scorer, Stage, Step

STEPS_PER_WIDTH = 20  # without rounding, 1 would solve any system; the limit only ends a solve that has underflowed


class IALSConfig(ModelConfig):
    earlier_values: ClassVar = {"l2_exponent": 0.0}

    hidden: PositiveInt = 100
    """The width of the user and item vectors."""
    alpha: NonNegativeFloat = 40.0
    """The extra weight of an observed pair."""
    l2: PositiveFloat = 100.0
    """The weight of the penalty, which the paper leaves to cross-validation. With ``l2_exponent=1`` it is Rendle et
    al.'s lambda, of about 0.002 to 0.02."""
    l2_exponent: Share = 0.0
    """How the penalty grows with a row's total weight."""


class IALS(Recommender[IALSConfig]):
    """Weighted matrix factorisation by alternating least squares."""

    config_class = IALSConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    small_settings: ClassVar = {"hidden": 16, "alpha": 5, "l2": 10}

    def __init__(self, config: IALSConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.interactions = binary_rows(data.histories, data.item_count)
        self.users = nn.Buffer(torch.zeros(data.user_count, config.hidden))
        self.items = nn.Buffer(torch.randn(data.item_count, config.hidden) * 0.1)

    def stages(self) -> Sequence[Stage]:
        return [Stage("alternate", [Step(self.alternate)], OnValidation())]

    def alternate(self) -> None:
        self.users.copy_(self.solve(self.interactions, self.items))
        self.items.copy_(self.solve(self.interactions.transposed, self.users))

    def solve(self, links: SparseMatrix, fixed: Tensor) -> Tensor:
        """The best vector for each row of ``links``."""
        alpha = self.config.alpha
        penalties = self.config.l2 * (alpha * links.row_sums() + len(fixed)) ** self.config.l2_exponent
        # In the eigenvectors of Y'Y, all of a row's system is diagonal but the part from its own items.
        eigenvalues, basis = torch.linalg.eigh((fixed.T @ fixed).double())
        eigenvalues, basis = eigenvalues.clamp(min=0).to(fixed), basis.to(fixed)
        solver = _by_gradients if waits_are_free(fixed) else _by_factorising
        return torch.mm(solver(links, fixed @ basis, eigenvalues, penalties, alpha), basis.T).mul_(1 + alpha)

    def scorer(self) -> Scorer:
        def score(queries: Queries) -> Tensor:
            """A user who was not trained on is folded in: one more solve, against the items as they stand."""
            new = queries.users >= len(self.users)
            vectors = self.users[queries.users.masked_fill(new, 0)]
            if new.any():
                vectors[new] = self.solve(binary_rows(queries.histories[new], len(self.items)), self.items)
            return vectors @ self.items.T

        return score


def _by_gradients(links: SparseMatrix, fixed: Tensor, eigenvalues: Tensor, penalties: Tensor, alpha: float) -> Tensor:
    """For each row, (eigenvalues + penalty + alpha V'V)^-1 V' 1, where V holds the ``fixed`` vectors that it links."""
    solved, lists = fixed.new_zeros(links.shape[0], fixed.shape[1]), Rows.of(links.to_scipy())
    arrays = solved.numpy(), fixed.numpy(), eigenvalues.numpy(), penalties.numpy()
    rounding = 4 * torch.finfo(fixed.dtype).eps
    in_parts(lambda rows: _conjugate_gradients(rows, lists, *arrays, alpha, rounding), len(solved))
    return solved


@compiled(reorder_sums=True)
def _conjugate_gradients(
    rows: Array, links: Rows, solved: Array, fixed: Array, eigenvalues: Array, penalties: Array,
    alpha: float, rounding: float,
) -> None:  # fmt: skip
    """Divided by its diagonal part, a system has eigenvalues from 1 to 1 + alpha, so few steps reach any precision."""
    width, number = fixed.shape[1], fixed.dtype.type
    work = np.empty((4, width), fixed.dtype)
    diagonal, residual, direction, product = work[0], work[1], work[2], work[3]
    for row in rows:
        linked = links.columns[links.starts[row] : links.starts[row + 1]]
        work[:] = 0
        for other in linked:
            for k in range(width):
                residual[k] += fixed[other, k]
        error = 0.0  # in float64, whose squares do not underflow when a large penalty has shrunk the vectors
        for k in range(width):
            diagonal[k] = eigenvalues[k] + penalties[row]
            direction[k] = residual[k] / diagonal[k]
            error += np.float64(residual[k]) * direction[k]
        goal = rounding**2 * error
        for _ in range(STEPS_PER_WIDTH * width):
            if error <= goal:
                break
            product[:] = 0
            for other in linked:
                along = number(0)
                for k in range(width):
                    along += fixed[other, k] * direction[k]
                for k in range(width):
                    product[k] += along * fixed[other, k]
            curvature = 0.0
            for k in range(width):
                product[k] = number(alpha) * product[k] + diagonal[k] * direction[k]
                curvature += np.float64(product[k]) * direction[k]
            step, before, error = number(error / curvature), error, 0.0
            for k in range(width):
                solved[row, k] += step * direction[k]
                residual[k] -= step * product[k]
                product[k] = residual[k] / diagonal[k]
                error += np.float64(residual[k]) * product[k]
            kept = number(error / before)
            for k in range(width):
                direction[k] = product[k] + kept * direction[k]


def _by_factorising(links: SparseMatrix, fixed: Tensor, eigenvalues: Tensor, penalties: Tensor, alpha: float) -> Tensor:
    """The same vectors as ``_by_gradients`` finds. Rows of like length are solved together."""
    width, padded = fixed.shape[1], F.pad(fixed, (0, 0, 0, 1))
    lists = Histories.from_sorted(links.rows, links.columns, links.shape[0])
    solved = fixed.new_zeros(links.shape[0], width)
    for rows, longest in _like_lengths(lists.lengths, width):
        places = lists.starts[rows, None] + torch.arange(longest, device=fixed.device)
        linked = lists.items[places.clamp(max=len(lists.items) - 1)]
        linked.masked_fill_(places >= lists.ends[rows, None], len(fixed))
        scales = (eigenvalues + penalties[rows, None]).rsqrt()  # (rows, width)
        vectors = F.embedding(linked, padded).mul_(scales[:, None])  # (rows, longest, width)
        solved[rows] = _ridge(vectors, alpha) * scales
    return solved


def _like_lengths(lengths: Tensor, width: int) -> Iterator[tuple[Tensor, int]]:
    """Blocks of the rows that are not empty, each with its longest length. None is padded by more than a quarter."""
    ascending, order = lengths.sort(stable=True)
    sizes = ascending.tolist()
    end = len(sizes)
    while end and sizes[end - 1]:
        longest = sizes[end - 1]
        start = max(bisect_left(sizes, 0.8 * longest), end - rows_per_block(width * longest))
        yield order[start:end], longest
        end = start


def _ridge(vectors: Tensor, alpha: float) -> Tensor:
    """(I + alpha V'V)^-1 V' 1 for each matrix V. That equals V' (I + alpha V V')^-1 1, so the smaller system serves."""
    count, length, width = vectors.shape
    is_short = length < width
    systems = (vectors @ vectors.mT if is_short else vectors.mT @ vectors).mul_(alpha)
    systems.diagonal(dim1=1, dim2=2).add_(1)
    factors = torch.linalg.cholesky(systems)
    if is_short:
        return (torch.cholesky_solve(vectors.new_ones(count, length, 1), factors).mT @ vectors)[:, 0]
    return torch.cholesky_solve(vectors.sum(1)[..., None], factors)[..., 0]
