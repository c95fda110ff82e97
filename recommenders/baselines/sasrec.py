"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018, arXiv 1808.09781.

A causal Transformer predicts the next item at every position of a user's latest events.

The loss is cross-entropy over the catalogue (Klenitskiy and Vasilev, RecSys 2023), as in DiffuRec, so that it is the
control for what diffusion adds. ``loss=pair`` is the authors' loss. The blocks are BERT's.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import Tensor

from recommenders.inputs import Queries, TrainingData
from recommenders.layers.losses import catalogue_loss, pair_loss
from recommenders.sequential.base import SequenceRecommender
from recommenders.sequential.batches import NextItems, next_items
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder


class SASRecConfig(EncoderConfig):
    batch_size: PositiveInt = 128
    heads: PositiveInt = 1
    loss: Literal["cross-entropy", "pair"] = "cross-entropy"


class SASRec(SequenceRecommender[SASRecConfig]):
    """A causal Transformer, trained with cross-entropy."""

    config_class = SASRecConfig
    small_settings: ClassVar = {"hidden": 32, "layers": 1, "history": 10, "dropout": 0.1, "lr": 0.01}

    def __init__(self, config: SASRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.encoder = ItemEncoder(config, data.item_count, causal=True)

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
