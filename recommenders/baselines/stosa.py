"""STOSA: Fan et al., "Sequential Recommendation via Stochastic Self-Attention", WWW 2022, arXiv 2201.06035.

Every item and state is a diagonal Gaussian. Attention, the loss and the scores all use the squared 2-Wasserstein
distance, which is the squared Euclidean distance between the points [mean; standard deviation].

Means and variances both pass through every block, as in the paper. The authors' code (zfan20/STOSA at 1f00ecb) assigns
a block's means to a misspelt name, so only its variances do. Otherwise this follows that code, except that negatives
avoid training items only, and the loss uses softplus where their form can overflow.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dropout import Drop
from recommenders.layers.packing import Packing
from recommenders.layers.transformer import initialise, layer_norm, small_table
from recommenders.sequential.base import SequenceConfig, SequenceRecommender
from recommenders.sequential.batches import NextItems, Sequences, query_sequences, user_windows

INITIAL_MEAN = 0.01
LEAST_VARIANCE = 1e-24


class STOSAConfig(SequenceConfig):
    """``hidden`` is the width of each of two streams, so the tables are as large as a SASRec's of twice the width."""

    history: PositiveInt = 100
    layers: PositiveInt = 1
    heads: PositiveInt = 4
    dropout: Dropout = 0.3
    attention_dropout: Dropout = 0.0
    """The dropout on attention weights."""
    margin_weight: NonNegativeFloat = 0.005
    """The weight of the term that keeps a target nearer the state than the negative."""


class Gaussians(NamedTuple):
    means: Tensor
    variances: Tensor

    def points(self) -> Tensor:
        """Deviations start near 1. Taking that off changes no distance, and keeps inner products precise."""
        return torch.cat([self.means, self.variances.clamp(min=LEAST_VARIANCE).sqrt() - 1], dim=-1)


def positive(values: Tensor) -> Tensor:
    return F.elu(values) + 1


def distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(-1)


class WassersteinBlock(nn.Module):
    """Causal attention and a feed-forward layer. Each pair of modules is for the means, then the variances."""

    def __init__(self, config: STOSAConfig) -> None:
        super().__init__()
        width, self.heads = config.hidden, config.heads
        self.project = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(2))
        self.output = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.attention_norm = layer_norm(width)
        self.feed_forward = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 4 * width), nn.ELU(), nn.Linear(4 * width, width)) for _ in range(2)
        )
        self.feed_forward_norm = nn.ModuleList(layer_norm(width) for _ in range(2))
        self.drop, self.drop_weights = Drop(config.dropout), Drop(config.attention_dropout)
        initialise(self, INITIAL_MEAN)

    def forward(self, states: Gaussians, packing: Packing) -> Gaussians:
        shape = (packing.tokens, 3, self.heads, -1)
        means, variances = (project(stream).view(shape) for project, stream in zip(self.project, states, strict=True))
        variances = positive(variances)
        queries_and_keys = Gaussians(means[:, :2], variances[:, :2]).points()
        values = torch.cat([means[:, 2:], variances[:, 2:]], dim=-1)
        attended = packing.mix(torch.cat([queries_and_keys, values], dim=1), self.attend).chunk(2, dim=-1)
        means, variances = (self._finish(side, states[side], attended[side].flatten(1)) for side in range(2))
        return Gaussians(means, positive(variances))

    def attend(self, grid: Tensor, real: Tensor) -> Tensor:
        query, key, value = (part.transpose(1, 2) for part in grid.unbind(2))  # (sequences, heads, length, 2 * width)
        length, width = query.shape[2], query.shape[3] // 2
        # Minus the distance, but for the query's own norm, which the softmax cancels.
        logits = (2 * query @ key.mT - key.square().sum(3)[:, :, None]) / math.sqrt(width)
        weights = self.drop_weights((logits + logits.new_full((length, length), -math.inf).triu(1)).softmax(3))
        means, variances = value.chunk(2, dim=3)
        return torch.cat([weights @ means, weights.square() @ variances], dim=3).transpose(1, 2)

    def _finish(self, side: int, before: Tensor, attended: Tensor) -> Tensor:
        stream = self.attention_norm(before + self.drop(self.output[side](attended)))
        finished: Tensor = self.feed_forward_norm[side](stream + self.drop(self.feed_forward[side](stream)))
        return finished


class STOSA(SequenceRecommender[STOSAConfig]):
    """Self-attention between Gaussians, by Wasserstein distance."""

    config_class = STOSAConfig
    small_settings: ClassVar = {"hidden": 16, "heads": 2, "history": 10, "dropout": 0.1, "lr": 0.01, "batch_size": 100}

    def __init__(self, config: STOSAConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.table = small_table(data.item_count + 1, 2 * config.hidden, INITIAL_MEAN)  # both streams, side by side
        self.positions = small_table(config.history, 2 * config.hidden, INITIAL_MEAN)
        self.entry = nn.Sequential(layer_norm(config.hidden), Drop(config.dropout), nn.ELU())
        self.blocks = nn.ModuleList(WassersteinBlock(config) for _ in range(config.layers))

    @classmethod
    def memory_needed(cls, config: STOSAConfig, data: TrainingData) -> int:
        return 2 * super().memory_needed(config, data)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[NextItems]:
        return user_windows(data, batch_size, self.config.history).next_items(data)

    def encode(self, sequences: Sequences) -> Tensor:
        """The point of each token's state."""
        inputs = self.table.index_select(0, sequences.items) + self.positions.index_select(0, sequences.packing.ages)
        means, variances = self.entry(inputs.view(len(inputs), 2, -1)).unbind(1)
        states = Gaussians(means, variances + 1)
        for block in self.blocks:
            states = block(states, sequences.packing)
        return states.points()

    def loss(self, batch: NextItems) -> Tensor:
        states = self.encode(batch)
        targets, negatives = _points(self.table.index_select(0, torch.cat([batch.targets, batch.negatives]))).chunk(2)
        to_target = distance(states, targets)
        ranking = F.softplus(to_target - distance(states, negatives))
        return (ranking + self.config.margin_weight * F.relu(to_target - distance(targets, negatives))).mean()

    # Minus the distance is 2 s.j - |s|^2 - |j|^2: one inner product, with two more columns.
    def states(self, queries: Queries) -> Tensor:
        sequences = query_sequences(queries.histories, self.data.item_count)
        points = self.encode(sequences).index_select(0, sequences.packing.last)
        norms = points.square().sum(1, keepdim=True)
        return torch.cat([2 * points, -norms, -torch.ones_like(norms)], dim=1)

    def candidates(self) -> Tensor:
        points = _points(self.table[:-1])
        norms = points.square().sum(1, keepdim=True)
        return torch.cat([points, torch.ones_like(norms), norms], dim=1)


def _points(rows: Tensor) -> Tensor:
    means, variances = rows.chunk(2, dim=1)
    return Gaussians(means, positive(variances)).points()
