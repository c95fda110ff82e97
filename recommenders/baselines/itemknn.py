"""ItemKNN: Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", ACM TOIS 2004.

With n_i the users of item i and n_ij those of both, the similarity of two different items is

    cosine:   s(i, j) = n_ij / (n_i^asymmetry n_j^(1 - asymmetry) + shrink)
    tversky:  s(i, j) = n_ij / (n_ij + a (n_i - n_ij) + b (n_j - n_ij) + shrink).

Jaccard's is Tversky's with a = b = 1, and Dice's with a = b = 1/2. The cosine can weight each user of an item, and
n_ij and n_i are then the inner product and the squared length of the weighted columns.

Each item i keeps its ``neighbours`` most similar items, and with ``normalise`` their similarities are scaled to sum to
one. Item j scores the sum of s(i, j) over the history's items i. The defaults give the paper's method. The other
choices are those that Ferrari Dacrema et al. search.

Unlike in their code, it is each item of the history that keeps its neighbours, and a history is never weighted. On very
sparse data it reaches fewer than K items for some users, and the rest of such a list is drawn by lot.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.loops import Array
from recommenders.layers.neighbours import Divisor, Neighbours, times
from recommenders.layers.sparse import SparseMatrix
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import After, Scorer, Stage, Step

BM25_SATURATION, BM25_LENGTH_SHARE = 1.2, 0.75  # the usual k1 and b


class ItemKNNConfig(ModelConfig):
    earlier_values: ClassVar = {
        "similarity": "cosine",
        "asymmetry": 0.5,
        "weighting": "binary",
        "tversky_a": 1.0,
        "tversky_b": 1.0,
    }

    neighbours: PositiveInt = 20
    """The number of most similar items that each item keeps."""
    shrink: NonNegativeFloat = 0.0
    """Added to the denominator, which lowers similarities that rest on few users."""
    normalise: bool = True
    """Whether each item's kept similarities are scaled to sum to one."""
    similarity: Literal["cosine", "jaccard", "dice", "tversky"] = "cosine"
    """The measure of similarity."""
    asymmetry: NonNegativeFloat = 0.5
    """The cosine's exponent on the first item's count."""
    weighting: Literal["binary", "tf-idf", "bm25"] = "binary"
    """How the cosine weights each user of an item."""
    tversky_a: NonNegativeFloat = 1.0
    """Tversky's weight on the users of the first item alone."""
    tversky_b: NonNegativeFloat = 1.0
    """Tversky's weight on the users of the second item alone."""

    @model_validator(mode="after")
    def _settings_suit_the_similarity(self) -> Self:
        if self.similarity != "cosine" and (self.weighting != "binary" or self.asymmetry != 0.5):
            raise ValueError("weighting and asymmetry need similarity=cosine")
        if self.similarity != "tversky" and not self.tversky_a == self.tversky_b == 1:
            raise ValueError("tversky_a and tversky_b need similarity=tversky")
        return self


class ItemKNN(Recommender[ItemKNNConfig]):
    """The items most similar to those in the history."""

    config_class = ItemKNNConfig
    scenarios = (*COLLABORATIVE, "sequential")
    cold_start = ("users",)
    deterministic = True

    def __init__(self, config: ItemKNNConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.similar = Neighbours(data.item_count, config.neighbours)

    @classmethod
    def memory_needed(cls, config: ItemKNNConfig, data: TrainingData) -> int:
        return Neighbours.bytes_needed(data.item_count, config.neighbours)

    def stages(self) -> Sequence[Stage]:
        return [Stage("compare", [Step(self.compare)], After(1))]

    def weighted(self, matrix: SparseMatrix) -> SparseMatrix:
        """As in text search, with items for documents and users for words: a user who has many items says less."""
        if self.config.weighting == "binary":
            return matrix
        weights = (matrix.shape[1] / (1 + matrix.row_sums())).log().clamp(min=0)[matrix.rows]
        if self.config.weighting == "bm25":
            counts = matrix.transposed.row_sums()
            lengths = 1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * counts / counts.mean()
            weights *= (BM25_SATURATION + 1) / (BM25_SATURATION * lengths[matrix.columns] + 1)
        return matrix.with_values(weights)

    def divisor(self, sizes: Array) -> Divisor:
        """What n_ij is divided by, given each n_i."""
        config = self.config
        if config.similarity == "cosine":
            return Divisor(sizes**config.asymmetry, sizes ** (1 - config.asymmetry), config.shrink)
        a, b = (0.5, 0.5) if config.similarity == "dice" else (config.tversky_a, config.tversky_b)
        return Divisor(b, sizes, a * sizes + config.shrink, share=1 - a - b)

    def compare(self) -> None:
        matrix = self.weighted(binary_rows(self.data.histories, self.data.item_count)).to_scipy()
        sizes = matrix.power(2).sum(0)
        sizes[sizes == 0] = 1  # such an item shares no user, whatever its divisor
        self.similar.keep_product(matrix.T.tocsr(), matrix, self.divisor(sizes))
        if self.config.normalise:
            self.similar.normalise()

    def scorer(self) -> Scorer:
        summed = times(self.similar.matrix())
        return lambda queries: summed(binary_rows(queries.histories, self.data.item_count))
