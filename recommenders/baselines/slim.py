"""SLIM: Ning and Karypis, "SLIM: Sparse Linear Methods for Top-N Recommender Systems", ICDM 2011.

The scores are X W, for the binary training matrix X. Column j of W minimises

    |X_j - X w|^2 / 2 + l1 |w|_1 + l2 |w|^2 / 2, with w >= 0 and w_j = 0,

and then keeps its ``neighbours`` largest entries. The solver is coordinate descent, as in Ferrari Dacrema et al.'s
code. Theirs multiplies the penalties by the number of users, and loses one entry of every column that has too few.

So their alpha and rho correspond to l1 = users * alpha * rho and l2 = users * alpha * (1 - rho). They have no defaults
that suit this data, so these are this project's. It runs on the CPU.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.loops import Array, Rows, compiled, in_parts
from recommenders.layers.neighbours import Divisor, Neighbours, times
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Scorer, Stage, Step

MOST_SWEEPS = 100
TOLERANCE = 5e-4  # a column is solved when no weight moves by more than this share of its largest
REVIEW_EVERY = 4  # sweeps; those between visit only the items that have a weight


class SLIMConfig(ModelConfig):
    l1: PositiveFloat = 1.0
    """The weight of the penalty on absolute values."""
    l2: NonNegativeFloat = 300.0
    """The weight of the penalty on squares."""
    neighbours: PositiveInt = 1000
    """The number of entries that each column keeps."""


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
        return Neighbours.bytes_needed(data.item_count, config.neighbours)

    def stages(self) -> Sequence[Stage]:
        return [Stage("solve", [Step(self.solve)], After(1))]

    def solve(self) -> None:
        from scipy.sparse import coo_array, eye_array  # only now, since SciPy is slow to import

        config, count = self.config, self.data.item_count
        matrix = binary_rows(self.data.histories, count).to_scipy()
        items, users = Rows.of(matrix), Rows.of(matrix.T.tocsr())
        parts = in_parts(lambda part: _descend(part, items, users, config.l1, config.l2), count, size=64)
        targets, sources, weights = map(np.concatenate, zip(*parts, strict=True))
        columns = coo_array((weights.astype(matrix.dtype), (targets, sources)), shape=(count, count)).tocsr()
        self.kept.keep_product(columns, eye_array(count, dtype=matrix.dtype, format="csr"), Divisor())

    def scorer(self) -> Scorer:
        summed = times(self.kept.matrix().transposed)
        return lambda queries: summed(binary_rows(queries.histories, self.data.item_count))


@compiled(reorder_sums=True)
def _descend(targets: Array, items: Rows, users: Rows, l1: float, l2: float) -> tuple[Array, Array, Array]:
    """The column, the row and the value of each weight in these columns of W, from users' items and items' users."""
    user_count, item_count = len(items.starts) - 1, len(users.starts) - 1
    errors = np.zeros(user_count, items.values.dtype)  # X_j - X w
    shared, weights = np.zeros(item_count, np.int32), np.zeros(item_count)
    columns, rows, values = [], [], []
    np.random.seed(targets[0])  # Numba's own generator, of which each thread has one
    for target in targets:
        # No weight is negative, so no error rises. An item that shares at most l1 users therefore stays at 0.
        errors[:] = shared[:] = 0
        candidates = []
        for user in users.columns[users.starts[target] : users.starts[target + 1]]:
            errors[user] = 1
            for item in items.columns[items.starts[user] : items.starts[user + 1]]:
                shared[item] += 1
                if shared[item] == int(l1) + 1 and item != target:
                    candidates.append(item)
        sources = visited = np.array(candidates)
        is_settled = False
        for sweep in range(MOST_SWEEPS):
            is_review = is_settled or sweep % REVIEW_EVERY == 0
            visited = sources if is_review else visited[weights[visited] > 0]
            np.random.shuffle(visited)  # in a fixed order it takes twice the sweeps
            largest = largest_move = 0.0
            for source in visited:
                own = users.columns[users.starts[source] : users.starts[source + 1]]
                total = errors.dtype.type(0)
                for user in own:
                    total += errors[user]
                best = max(0.0, (total + len(own) * weights[source] - l1) / (len(own) + l2))
                move, weights[source] = errors.dtype.type(best - weights[source]), best
                if move != 0:
                    for user in own:
                        errors[user] -= move
                largest, largest_move = max(largest, best), max(largest_move, abs(move))
            is_settled = largest_move <= TOLERANCE * largest
            if is_settled and is_review:
                break
        for source in sources[weights[sources] > 0]:
            columns.append(target)
            rows.append(source)
            values.append(weights[source])
            weights[source] = 0
    return np.array(columns), np.array(rows), np.array(values)
