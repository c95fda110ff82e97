"""BERT4Rec: Sun et al., "BERT4Rec: Sequential Recommendation with Bidirectional Encoder Representations from
Transformer", CIKM 2019, arXiv 1904.06690.

A bidirectional Transformer fills in masked items. To recommend, it fills in a mask placed after the history.

Unlike the authors' code (FeiSun/BERT4Rec at 615eaf2), it never trains on the validation item, draws its masks afresh
each epoch, and decays all of its weights alike, biases and norms too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.losses import catalogue_loss
from recommenders.layers.transformer import initialise, layer_norm
from recommenders.sequential.base import SequenceRecommender
from recommenders.sequential.batches import Masked, masked_windows
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder
from recommenders.stages import Objective

CLIP_NORM = 5.0


class BERT4RecConfig(EncoderConfig):
    lr: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.01
    history: PositiveInt = 49
    """The number of latest events that a query keeps. The authors' 50 slots include the mask."""
    attention_dropout: Dropout | None = 0.2
    mask_rate: Annotated[float, Field(gt=0, le=1)] = 0.6
    """The share of a window that is masked."""
    maskings: PositiveInt = 10
    """An epoch has each window this many times, and once more with only its last item masked."""
    window_step: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The stride between two windows, as a share of a window."""
    warmup_updates: NonNegativeInt = 100
    """The updates over which ``lr`` rises."""
    total_updates: PositiveInt = 400_000
    """The update by which ``lr`` has fallen evenly to 0."""


class BERT4Rec(SequenceRecommender[BERT4RecConfig]):
    """A bidirectional Transformer, trained to fill in masked items."""

    config_class = BERT4RecConfig
    small_settings: ClassVar = {
        "hidden": 32,
        "layers": 1,
        "history": 5,
        "dropout": 0.1,
        "lr": 0.01,
        "mask_rate": 0.3,
        "maskings": 1,
        "window_step": 1,
        "warmup_updates": 5,
    }

    def __init__(self, config: BERT4RecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = config.hidden
        self.encoder = ItemEncoder(config, data.item_count, causal=False)
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), layer_norm(width))
        initialise(self.head)
        self.item_bias = nn.Parameter(torch.zeros(data.item_count, 1))

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Masked]:
        config, slots = self.config, self.config.history + 1
        stride = max(1, round(config.window_step * slots))
        return masked_windows(data, data.histories, batch_size, slots, stride, config.mask_rate, config.maskings)

    def objective(self) -> Objective:
        return replace(super().objective(), clip_norm=CLIP_NORM, lr_factor=self.lr_factor)

    def lr_factor(self, updates: int) -> float:
        if updates < self.config.warmup_updates:
            return updates / self.config.warmup_updates
        return max(0.0, 1 - updates / self.config.total_updates)

    def loss(self, batch: Masked) -> Tensor:
        states = self.encoder.forward(batch).index_select(0, batch.places)
        return catalogue_loss(self._through_head(states), self.candidates(), batch.targets)

    def states(self, queries: Queries) -> Tensor:
        return self._through_head(self.encoder.next_states(queries.histories))

    def _through_head(self, states: Tensor) -> Tensor:
        return F.pad(self.head(states), (0, 1), value=1.0)  # the one picks up each item's bias

    def candidates(self) -> Tensor:
        return torch.cat([self.encoder.catalogue, self.item_bias], dim=1)
