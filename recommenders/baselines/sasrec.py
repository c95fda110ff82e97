"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018, arXiv 1808.09781.

A causal Transformer predicts the next item at every position of a user's latest events.

Unlike the authors', the loss is cross-entropy over the catalogue (Klenitskiy and Vasilev, RecSys 2023), as DiffuRec's
is, so that the two can be compared. The blocks are the authors', of width 64, with the output projection that the usual
PyTorch port adds to attention.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dropout import Drop
from recommenders.layers.losses import catalogue_loss, pair_loss
from recommenders.layers.packing import Packing
from recommenders.layers.transformer import SASRecBlock, Transformer, layer_norm
from recommenders.sequential.base import SequenceRecommender
from recommenders.sequential.batches import NextItems, next_items
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder


class SASRecConfig(EncoderConfig):
    batch_size: PositiveInt = 128
    heads: PositiveInt = 1
    loss: Literal["cross-entropy", "pair"] = "cross-entropy"
    """``pair`` is the authors' loss, on one negative for each position."""
    network: Literal["bert", "authors"] = "authors"
    """Whose Transformer blocks it has, the authors' or BERT's."""

    earlier_values: ClassVar = {"network": "bert"}


class AuthorsEncoder(ItemEncoder):
    """Item vectors are scaled up instead of normalised, the blocks are SASRec's own, and a norm ends it."""

    def __init__(self, config: EncoderConfig, item_count: int, causal: bool) -> None:
        super().__init__(config, item_count, causal)
        self.entry = nn.Sequential(Drop(config.dropout))
        self.transformer = Transformer(SASRecBlock(each, config.dropout) for each in config.attentions(causal))
        self.last_norm = layer_norm(config.hidden)

    def encode(self, vectors: Tensor, packing: Packing, last_only: bool = False) -> Tensor:
        return self.last_norm.forward(super().encode(vectors * math.sqrt(vectors.shape[1]), packing, last_only))


class SASRec(SequenceRecommender[SASRecConfig]):
    """A causal Transformer, trained with cross-entropy."""

    config_class = SASRecConfig
    small_settings: ClassVar = {"hidden": 32, "layers": 1, "history": 10, "dropout": 0.1, "lr": 0.01}

    def __init__(self, config: SASRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        kind = AuthorsEncoder if config.network == "authors" else ItemEncoder
        self.encoder = kind(config, data.item_count, causal=True)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[NextItems]:
        return next_items(data, batch_size, self.config.history)

    def loss(self, batch: NextItems) -> Tensor:
        states = self.encoder.forward(batch)
        if self.config.loss == "pair":
            return pair_loss(states, self.encoder.vectors(batch.targets), self.encoder.vectors(batch.negatives)).mean()
        return catalogue_loss(states, self.candidates(), batch.targets)

    def states(self, queries: Queries) -> Tensor:
        return self.encoder.next_states(queries.histories)

    def candidates(self) -> Tensor:
        return self.encoder.catalogue
