"""iALS: Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", ICDM 2008.

With r the binary training matrix, user vectors x and item vectors y minimise

    sum over all (u, i) of (1 + alpha r_ui) (r_ui - x_u . y_i)^2 + sum of p_u |x_u|^2 + sum of p_i |y_i|^2.

A vector's penalty p is l2 w^l2_exponent, where w is the total weight of its errors: for a user with n items, that is
alpha n + the number of all items. An exponent of 0 is the paper's flat penalty, and 1 is that of Rendle et al.,
"Revisiting the Performance of iALS on Item Recommendation Benchmarks", RecSys 2022.

An epoch solves exactly for every user, x_u = (Y'Y + alpha Y_u'Y_u + p_u I)^-1 (1 + alpha) Y_u' 1, where Y_u holds the
user's items, and then likewise for every item.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.config import ModelConfig, Share
from recommenders.inputs import Histories, Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.neighbours import rows_per_block
from recommenders.layers.sparse import SparseMatrix
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import OnValidation, Scorer, Stage, Step


class IALSConfig(ModelConfig):
    earlier_values: ClassVar = {"l2_exponent": 0.0}

    hidden: PositiveInt = 100
    alpha: NonNegativeFloat = 40.0
    l2: PositiveFloat = 100.0  # the paper leaves it to cross-validation
    l2_exponent: Share = 0.0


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
        """The best vector for each row of ``links``. Rows of like length are solved together."""
        alpha, width = self.config.alpha, self.config.hidden
        shared = fixed.T @ fixed
        penalties = self.config.l2 * (alpha * links.row_sums() + len(fixed)) ** self.config.l2_exponent
        solved = (1 + alpha) * (links @ fixed)
        lists, padded = Histories.from_sorted(links.rows, links.columns, links.shape[0]), F.pad(fixed, (0, 0, 0, 1))
        lengths, order = lists.lengths.sort(descending=True, stable=True)
        longest, start = lengths.tolist(), 0
        while start < len(order) and longest[start]:
            rows = order[start : start + rows_per_block(width * max(width, longest[start]))]
            places = lists.starts[rows, None] + torch.arange(longest[start], device=fixed.device)
            linked = lists.items[places.clamp(max=len(lists.items) - 1)]
            vectors = padded[linked.masked_fill_(places >= lists.ends[rows, None], -1)]  # (rows, longest, width)
            systems = torch.baddbmm(shared, vectors.mT, vectors, alpha=alpha)
            systems.diagonal(dim1=1, dim2=2).add_(penalties[rows, None])
            solved[rows] = torch.cholesky_solve(solved[rows, :, None], torch.linalg.cholesky(systems))[..., 0]
            start += len(rows)
        return solved

    def scorer(self) -> Scorer:
        def score(queries: Queries) -> Tensor:
            """A user who was not trained on is folded in: one more solve, against the items as they stand."""
            new = queries.users >= len(self.users)
            vectors = self.users[queries.users.masked_fill(new, 0)]
            if new.any():
                vectors[new] = self.solve(binary_rows(queries.histories[new], len(self.items)), self.items)
            return vectors @ self.items.T

        return score
