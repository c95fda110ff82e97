"""SLIM: Ning and Karypis, "SLIM: Sparse Linear Methods for Top-N Recommender Systems", ICDM 2011.

The scores are X W, for the binary training matrix X. Column j of W minimises

    |X_j - X w|^2 / 2 + l1 |w|_1 + l2 |w|^2 / 2, with w >= 0 and w_j = 0,

and then keeps its ``neighbours`` largest entries. The solver is scikit-learn's, as in Ferrari Dacrema et al.'s code.
Theirs multiplies the penalties by the number of users, visits the items in a random order, and loses one entry of
every column that has too few.

So their alpha and rho correspond to l1 = users * alpha * rho and l2 = users * alpha * (1 - rho). They have no defaults
that suit this data, so these are this project's. It runs on the CPU, and needs 4 bytes for each pair of items.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.neighbours import Neighbours, blocks, product_blocks
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Scorer, Stage, Step

MOST_SWEEPS = 100
TOLERANCE = 1e-4

Array = NDArray[np.float32]


class SLIMConfig(ModelConfig):
    l1: PositiveFloat = 1.0
    """The weight of the penalty on absolute values."""
    l2: NonNegativeFloat = 300.0
    """The weight of the penalty on squares."""
    neighbours: PositiveInt = 1000
    """The number of entries that each column keeps."""


def item_weights(shared_users: Array, item: int, config: SLIMConfig) -> Array:
    """One column of W, from X'X alone."""
    from sklearn.exceptions import ConvergenceWarning  # only now, since scikit-learn takes a second to import
    from sklearn.linear_model import enet_path

    with_target: Array = shared_users[item].copy()
    with_target[item] = 0  # no weight can be negative, so this keeps the item's own at 0
    if with_target.max() <= config.l1:
        return np.zeros_like(with_target)
    # Given X'X and X'y, the solver reads only the shape of X and the norm of y. So one sample stands for them all.
    sample, target = np.zeros((1, len(with_target)), np.float32), np.sqrt(shared_users[item, item : item + 1])
    penalty = config.l1 + config.l2
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, weights, _ = enet_path(
            sample, target, l1_ratio=config.l1 / penalty, alphas=[penalty], precompute=shared_users, Xy=with_target,
            positive=True, max_iter=MOST_SWEEPS, tol=TOLERANCE, check_input=False,
        )  # fmt: skip
    column: Array = weights[:, 0]
    return column


class SLIM(Recommender[SLIMConfig]):
    """A sparse, non-negative item-to-item regression."""

    config_class = SLIMConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    deterministic = True

    def __init__(self, config: SLIMConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.kept = Neighbours(data.item_count, config.neighbours)  # row j is column j of W

    @classmethod
    def memory_needed(cls, config: SLIMConfig, data: TrainingData) -> int:
        return 4 * data.item_count**2 + Neighbours.bytes_needed(data.item_count, config.neighbours)

    def stages(self) -> Sequence[Stage]:
        return [Stage("solve", [Step(self.solve)], After(1))]

    def solve(self) -> None:
        """On the CPU, whatever the device."""
        count = self.data.item_count
        matrix, shared_users = binary_rows(self.data.histories, count), np.empty((count, count), np.float32)
        for items, block in product_blocks(matrix.transposed, matrix):
            shared_users[items] = block.cpu().numpy()
        for items in blocks(count, count):
            columns = [item_weights(shared_users, item, self.config) for item in range(items.start, items.stop)]
            self.kept.keep(items, torch.from_numpy(np.stack(columns)).to(self.kept.values))

    def scorer(self) -> Scorer:
        weights = self.kept.matrix()

        def score(queries: Queries) -> Tensor:
            return (weights @ queries.histories.dense(self.data.item_count).T).T

        return score
