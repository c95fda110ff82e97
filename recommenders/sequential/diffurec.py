"""DiffuRec: Li, Sun and Li, "DiffuRec: A Diffusion Model for Sequential Recommendation", TOIS 2023, arXiv 2304.00686.

The next item's vector is noised, and a small random share of it is mixed into every item of the history. A Transformer
without positions recovers the vector, and cross-entropy alone trains it. Scoring runs the reverse process from noise.

It follows the authors' code (WHUIR/DiffuRec at f6f70c9), except that items do not attend to padding, where theirs masks
the queries instead of the keys.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.diffusion.config import DiffusionConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import SamplerName, sample
from recommenders.diffusion.schedules import Schedule, SharedSchedule
from recommenders.diffusion.sequence_schedules import truncated_linear
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dropout import Drop
from recommenders.layers.losses import catalogue_loss
from recommenders.layers.packing import Packing
from recommenders.layers.step_embedding import StepEmbedding
from recommenders.layers.transformer import PreNormBlock, SelfAttention, Transformer, layer_norm
from recommenders.sequential.base import SequenceConfig, SequenceRecommender
from recommenders.sequential.batches import Prefixes, prefix_count, prefixes, query_sequences
from recommenders.stages import SCORING, Objective


class DiffuRecConfig(ControlConfig, SequenceConfig, DiffusionConfig):
    starts_from: ClassVar = "noise"
    diffusion_settings: ClassVar = frozenset({"mixing"})

    batch_size: PositiveInt = 512
    hidden: PositiveInt = 128
    layers: PositiveInt = 4
    heads: PositiveInt = 4
    dropout: Dropout = 0.1
    item_dropout: Dropout = 0.3
    """The dropout on the item vectors."""
    steps: Steps = 32
    schedule: Literal["truncated-linear", SharedSchedule] = "truncated-linear"
    sampler: SamplerName = "ancestral-beta"
    mixing: NonNegativeFloat = 0.001
    """The mean and the deviation of the target's share in each item."""
    decay_every: PositiveInt = 100
    """The epochs between two tenfold cuts of ``lr``."""

    def authors_schedule(self) -> Schedule:
        return truncated_linear(self.steps)


class DiffuRec(SequenceRecommender[DiffuRecConfig]):
    """Diffusion of the next item's vector, conditioned on the history."""

    config_class = DiffuRecConfig
    small_settings: ClassVar = {"hidden": 16, "layers": 1, "heads": 2, "history": 2, "steps": 3, "lr": 0.02}
    affects: ClassVar = {"inference_steps": SCORING, "sampler": SCORING}

    def __init__(self, config: DiffuRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = config.hidden
        self.table = nn.Parameter(torch.randn(data.item_count + 1, width))
        self.entry = nn.Sequential(Drop(config.item_dropout), layer_norm(width))
        self.step_embedding = StepEmbedding(config.steps, width, scale=1000 / config.steps)
        attentions = (SelfAttention(width, config.heads, config.dropout) for _ in range(config.layers))
        self.transformer = Transformer(PreNormBlock(each, 4 * width, config.dropout) for each in attentions)
        self.exit = nn.Sequential(Drop(config.dropout), layer_norm(width))
        self.process = config.process()
        self.state_noise, self.mixing_noise = QueryNoise(config.noise), QueryNoise("gaussian")

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Prefixes]:
        return prefixes(data, batch_size, self.config.history)

    def objective(self) -> Objective:
        period = self.config.decay_every * math.ceil(prefix_count(self.data) / self.config.batch_size)
        return replace(super().objective(), lr_factor=lambda updates: 0.1 ** (updates // period))

    def denoise(self, history: Tensor, packing: Packing, signal: Tensor, draws: Tensor) -> Tensor:
        """The clean estimate, from each sequence's noisy target plus step, and a normal draw like ``history``."""
        share = self.config.mixing if self.config.diffusion else 0
        mixed = history.addcmul(draws + 1, packing.spread(signal), value=share)
        estimate: Tensor = self.exit(self.transformer(mixed, packing, last_only=True))
        return estimate

    def loss(self, batch: Prefixes) -> Tensor:
        history = self.entry(self.table.index_select(0, batch.items))
        timesteps = self.process.uniform_timesteps(len(batch.targets))
        noisy, _ = self.process.corrupt(self.table.index_select(0, batch.targets), timesteps)
        signal = noisy + self.step_embedding(timesteps)
        estimate = self.denoise(history, batch.packing, signal, torch.randn_like(history))
        return catalogue_loss(estimate, self.candidates(), batch.targets)

    def states(self, queries: Queries) -> Tensor:
        sequences = query_sequences(queries.histories, self.data.item_count)
        packing, history = sequences.packing, self.entry(self.table.index_select(0, sequences.items))
        noise = self.state_noise.for_queries(queries)
        mixing_noise = self.mixing_noise.for_queries(queries[packing.rows], parts=packing.ages)

        def estimate(noisy: Tensor, timesteps: Tensor) -> Tensor:
            return self.denoise(history, packing, noisy + self.step_embedding(timesteps[:1]), mixing_noise(history))

        start = self.process.prior(history.new_empty(len(queries), self.config.hidden), noise)
        return sample(estimate, start, self.config.reverse_steps(), noise)

    def candidates(self) -> Tensor:
        return self.table[:-1]
