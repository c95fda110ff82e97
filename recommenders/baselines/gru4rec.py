"""GRU4Rec with cross-entropy over the catalogue, as in Gusak et al., "Time to Split", RecSys 2025.

A GRU reads a user's latest items, and each state predicts the next item through the same table of item vectors.

This is the model that sequential benchmarks call GRU4Rec, and it follows monkey0head/time-to-split at 5a33f9f. It is
not that of Hidasi et al. (ICLR 2016), which samples negatives and passes no gradient back through time.
"""

from collections.abc import Iterator
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dropout import Drop
from recommenders.layers.losses import catalogue_loss
from recommenders.layers.transformer import small_table
from recommenders.sequential.base import HistoryConfig, SequenceRecommender
from recommenders.sequential.batches import NextItems, Sequences, next_items, query_sequences


class GRU4RecConfig(HistoryConfig):
    hidden: PositiveInt = 96
    history: PositiveInt = 128
    layers: PositiveInt = 1
    """The number of GRU layers."""
    dropout: Dropout = 0.1
    """The dropout between layers, so one layer has none."""
    item_dropout: Dropout = 0.0
    """The dropout on the item vectors."""

    def block_count(self) -> int:
        return self.layers


class GRU4Rec(SequenceRecommender[GRU4RecConfig]):
    """A recurrent network, trained with cross-entropy."""

    config_class = GRU4RecConfig
    small_settings: ClassVar = {"hidden": 32, "history": 10, "batch_size": 100, "lr": 0.02}

    def __init__(self, config: GRU4RecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.table = small_table(data.item_count + 1, config.hidden)
        self.drop = Drop(config.item_dropout)
        between = config.dropout if config.layers > 1 else 0
        self.gru = nn.GRU(config.hidden, config.hidden, config.layers, batch_first=True, dropout=between)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[NextItems]:
        return next_items(data, batch_size, self.config.history)

    def encode(self, sequences: Sequences) -> Tensor:
        """A state for each token. A grid's empty cells come after the real ones, so they reach none of these."""
        vectors = self.drop(self.table.index_select(0, sequences.items))
        # Under any autocast cuDNN runs a recurrent layer in float16, where small gradients would round to zero.
        with torch.autocast(vectors.device.type, enabled=False):
            return sequences.packing.mix(vectors, lambda grid, _: self.gru(grid)[0])

    def loss(self, batch: NextItems) -> Tensor:
        return catalogue_loss(self.encode(batch), self.candidates(), batch.targets)

    def states(self, queries: Queries) -> Tensor:
        sequences = query_sequences(queries.histories, self.data.item_count)
        return self.encode(sequences).index_select(0, sequences.packing.last)

    def candidates(self) -> Tensor:
        return self.table[:-1]
