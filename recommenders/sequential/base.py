"""What the sequential recommenders share: their settings, their checks, and scoring in pieces."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import ClassVar, Self, TypeVar

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from recommenders.base import ColdStart, Recommender
from recommenders.config import Dropout, GradientConfig
from recommenders.errors import InputError
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.hardware import waits_are_free
from recommenders.memory import TRAINED_WEIGHT_BYTES
from recommenders.sequential.batches import latest
from recommenders.stages import Objective, OnValidation, Pass, Stage

CPU_SCORED_TOKENS = 2**11  # at once: a block's activations then stay in cache
SCORED_CELLS = 2**18  # of the padded grid on an accelerator, and fewer for a network that is wider than USUAL_WIDTH
USUAL_WIDTH = 256
KEPT_VECTORS = 30  # about how many vectors a block keeps of each token for the backward pass


class HistoryConfig(GradientConfig):
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    batch_size: PositiveInt = 256
    hidden: PositiveInt = 64
    """The width of the item vectors and of the states."""
    history: PositiveInt = 50
    """The number of latest events that a query keeps. A slot for a mask or a target is extra."""

    def block_count(self) -> int:
        """About how many Transformer blocks the network amounts to, for the estimate of its memory."""
        return 1


class SequenceConfig(HistoryConfig):
    """The settings of a Transformer."""

    layers: PositiveInt = 2
    """The number of Transformer blocks."""
    heads: PositiveInt = 2
    """The number of attention heads, which must divide ``hidden``."""
    dropout: Dropout = 0.5
    """The dropout in the network."""

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        require_whole_heads(self.hidden, self.heads)
        return self

    def block_count(self) -> int:
        return self.layers


def require_whole_heads(hidden: int, heads: int) -> None:
    if hidden % heads:
        raise ValueError(f"heads ({heads}) must divide hidden ({hidden})")


ConfigT = TypeVar("ConfigT", bound=HistoryConfig)


class SequenceRecommender(Recommender[ConfigT]):
    """Cuts each history to the setting ``history``, and scores a query by the inner product of its state with each
    item's vector.

    A model writes ``examples``, ``loss``, ``states`` and ``candidates``.
    """

    scenarios = ("sequential",)
    cold_start: ClassVar[ColdStart] = ("users",)

    @classmethod
    def check(cls, config: ConfigT, data: TrainingData) -> None:
        if not (data.histories.lengths > 1).any():
            raise InputError(f"{cls.__name__} learns from order, and no user has two training events.")

    @classmethod
    def memory_needed(cls, config: ConfigT, data: TrainingData) -> int:
        weights = config.hidden * (data.item_count + config.history + 12 * config.block_count() * config.hidden)
        activations = batch_tokens(config, data) * config.block_count() * config.hidden * KEPT_VECTORS
        return weights * TRAINED_WEIGHT_BYTES + 4 * activations

    def states(self, queries: Queries) -> Tensor:
        """A vector for each query, whose history is already cut to ``history`` events."""
        raise NotImplementedError

    def candidates(self) -> Tensor:
        """A vector for each item. A score is its inner product with a state."""
        raise NotImplementedError

    def objective(self) -> Objective:
        config = self.config
        return Objective("train", self.loss, list(self.parameters()), config.lr, config.weight_decay, l2=config.l2)

    def stages(self) -> Sequence[Stage]:
        epoch = [Pass(self.examples, self.config.batch_size, [self.objective()])]
        return [Stage("train", epoch, OnValidation(self.config.check_every))]

    def score(self, queries: Queries) -> Tensor:
        parts = pieces(queries, self.config.history, self.config.hidden)
        return torch.cat([self.states(piece) for piece in parts]) @ self.candidates().T


def batch_tokens(config: HistoryConfig, data: TrainingData) -> int:
    """About how many tokens there are in a batch of users."""
    tokens = int(data.histories.lengths.clamp(max=config.history).sum())
    return tokens * min(config.batch_size, data.user_count) // data.user_count


def pieces(queries: Queries, history: int, width: int = USUAL_WIDTH, copies: int = 1) -> Iterator[Queries]:
    """The queries in order, cut to their latest events, and a bounded number at a time.

    ``width`` is the network's, and ``copies`` is how many times it holds each query.
    """
    recent = Queries(queries.users, latest(queries.histories, history))
    if waits_are_free(recent.users):
        return _by_tokens(recent, CPU_SCORED_TOKENS // copies)
    cells = SCORED_CELLS * USUAL_WIDTH // max(width, USUAL_WIDTH)
    return _by_cells(recent, cells // copies)


def _by_tokens(queries: Queries, limit: int) -> Iterator[Queries]:
    start = passed = 0
    for end, tokens in enumerate(accumulate(queries.histories.lengths.tolist()), start=1):
        if tokens - passed >= limit or end == len(queries):
            yield queries[start:end]
            start, passed = end, tokens


def _by_cells(queries: Queries, limit: int) -> Iterator[Queries]:
    """An accelerator pads every sequence to the longest, so one long history makes all the short ones as large."""
    slots = max(queries.histories.lengths.tolist(), default=0) + 1  # a mask or a target may follow the history
    size = max(1, limit // slots)
    for start in range(0, len(queries), size):
        yield queries[start : start + size]
