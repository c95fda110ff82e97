"""ADRec: Chen, Xu and Jiang, "Unlocking the Power of Diffusion Models in Sequential Recommendation: A Simple and
Effective Approach", KDD 2025, arXiv 2505.19544.

A causal Transformer without positions encodes the history. At every position, the next item's vector is noised to a
level of its own, and a small share of it is added to that encoding. A second Transformer recovers the vectors, under
cross-entropy and squared error. The item vectors are pre-trained, and stay frozen for the first epochs.

It departs from the authors' code (Nemo-1024/ADRec at 0a30ef7) in these ways:

- Items do not attend to padding.
- Frozen item vectors do not decay, and all biases start at zero.
- One metric chooses the epoch, where theirs keeps a gain in any of six.
- Their optional guidance and gradient surgery are left out.

To save time in scoring, it keeps the keys and values of the earlier positions, and steps only the last.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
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
from recommenders.layers.gelu import TanhGELU
from recommenders.layers.losses import catalogue_loss
from recommenders.layers.step_embedding import StepEmbedding
from recommenders.layers.transformer import PostNormBlock, SelfAttention, Transformer, layer_norm, with_new_last
from recommenders.sequential.base import SequenceConfig, SequenceRecommender, pieces
from recommenders.sequential.batches import NextItems, Sequences, next_items, query_sequences
from recommenders.stages import SCORING, Objective, OnValidation, Pass, Stage, Step

PRETRAINING_DEVIATION = 0.1
PRETRAINING_L2 = 5e-6  # the authors' Adam adds 1e-5 times each weight to its gradient


class ADRecConfig(ControlConfig, SequenceConfig, DiffusionConfig):
    """The encoder, the denoiser and the network of the stage ``pretrain`` each have ``layers`` blocks."""

    starts_from: ClassVar = "noise"
    diffusion_settings: ClassVar = frozenset({"mixing"})

    l2: NonNegativeFloat = 1e-5
    """The weight of a penalty on all parameters. It is the authors' decay, against a loss that they halve."""
    batch_size: PositiveInt = 512
    check_every: PositiveInt = 5
    hidden: PositiveInt = 128
    heads: PositiveInt = 4
    dropout: Dropout = 0.1
    item_dropout: Dropout = 0.3
    """The dropout on the item vectors."""
    steps: Steps = 32
    schedule: Literal["truncated-linear", SharedSchedule] = "truncated-linear"
    sampler: SamplerName = "ancestral-beta"
    mixing: NonNegativeFloat = 1e-3
    """The share of the noisy target in the denoiser's input."""
    pretraining_lr: PositiveFloat = 1e-3
    """The learning rate of the stage ``pretrain``."""
    frozen_epochs: NonNegativeInt = 5
    """The epochs for which the pre-trained item vectors stay frozen."""
    decay_epochs: PositiveInt = 500
    """The epochs over which both learning rates fall by a cosine."""

    def authors_schedule(self) -> Schedule:
        return truncated_linear(self.steps)

    def block_count(self) -> int:
        return 3 * self.layers


def causal_stack(config: ADRecConfig, start_weights: Callable[[Tensor], object]) -> Transformer:
    """Post-norm blocks, with dropout inside their feed-forward layers too."""
    width, dropout, blocks = config.hidden, config.dropout, []
    for _ in range(config.layers):
        attention = SelfAttention(width, config.heads, dropout, causal=True)
        block = PostNormBlock(attention, 4 * width, dropout)
        block.feed_forward[1] = nn.Sequential(TanhGELU(), Drop(dropout))
        outer = [layer.weight for layer in block.feed_forward if isinstance(layer, nn.Linear)]
        for weight in (*attention.project.weight.detach().chunk(3), attention.output.weight, *outer):
            start_weights(weight)
        blocks.append(block)
    return Transformer(blocks)


class Pretrainer(nn.Module):
    """A plain causal Transformer. Only its item vectors are kept."""

    def __init__(self, config: ADRecConfig, item_count: int) -> None:
        super().__init__()
        self.history = config.history
        self.table = nn.Parameter(torch.randn(item_count + 1, config.hidden) * PRETRAINING_DEVIATION)
        self.entry = nn.Sequential(layer_norm(config.hidden), Drop(config.item_dropout))
        self.stack = causal_stack(config, partial(nn.init.normal_, std=PRETRAINING_DEVIATION))

    def forward(self, sequences: Sequences, last_only: bool = False) -> Tensor:
        return self.stack.forward(self.entry(self.table.index_select(0, sequences.items)), sequences.packing, last_only)

    def loss(self, batch: NextItems) -> Tensor:
        return catalogue_loss(self(batch), self.table[:-1], batch.targets)

    def score(self, queries: Queries) -> Tensor:
        spare, width = len(self.table) - 1, self.table.shape[1]
        parts = (query_sequences(piece.histories, spare) for piece in pieces(queries, self.history, width))
        return torch.cat([self(part, last_only=True) for part in parts]) @ self.table[:-1].T


class ADRec(SequenceRecommender[ADRecConfig]):
    """Diffusion of the next item at every position of a causal Transformer."""

    config_class = ADRecConfig
    small_settings: ClassVar = {
        "hidden": 16, "layers": 1, "heads": 2, "history": 5, "steps": 3, "batch_size": 100, "check_every": 1,
        "lr": 0.01, "pretraining_lr": 0.02, "frozen_epochs": 1,
    }  # fmt: skip
    affects: ClassVar = dict.fromkeys(["inference_steps", "sampler"], SCORING) | dict.fromkeys(
        ["lr", "l2", "weight_decay", "steps", "schedule", "noise", "mixing", "frozen_epochs", "diffusion"], "train"
    )

    def __init__(self, config: ADRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.pretrainer = Pretrainer(config, data.item_count)
        self.table = nn.Parameter(self.pretrainer.table.detach().clone())
        self.entry = nn.Sequential(Drop(config.item_dropout), layer_norm(config.hidden))
        self.encoder, self.denoiser = (causal_stack(config, nn.init.xavier_normal_) for _ in range(2))
        self.step_embedding = StepEmbedding(config.steps, config.hidden, scale=1000 / config.steps)
        self.process = config.process()
        self.query_noise = QueryNoise(config.noise)
        self.epochs = nn.Buffer(torch.tensor(0))
        self.frozen = False

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[NextItems]:
        return next_items(data, batch_size, self.config.history)

    def stages(self) -> Sequence[Stage]:
        config, pretrainer = self.config, self.pretrainer
        batches = math.ceil(int((self.data.histories.lengths > 1).sum()) / config.batch_size)

        def cosine_fall(updates: int) -> float:
            return (1 + math.cos(math.pi * min(updates // batches / config.decay_epochs, 1))) / 2

        def one_pass(objective: Objective) -> Pass:
            return Pass(self.examples, config.batch_size, [replace(objective, lr_factor=cosine_fall)])

        first = Objective(
            "pretrain", pretrainer.loss, list(pretrainer.parameters()), config.pretraining_lr, l2=PRETRAINING_L2
        )
        own = [weight for name, weight in self.named_parameters() if not name.startswith("pretrainer.")]
        epoch: list[Pass | Step] = [Step(self.begin), one_pass(replace(self.objective(), parameters=own))]
        return [
            Stage(
                "pretrain", [one_pass(first)], OnValidation(config.check_every, lambda: pretrainer.score), pretrainer
            ),
            Stage("train", epoch, OnValidation(config.check_every)),
        ]

    def begin(self) -> None:
        if not self.epochs:
            self.table.copy_(self.pretrainer.table)
        self.frozen = int(self.epochs) < self.config.frozen_epochs
        self.epochs.add_(1)

    def mixed(self, encoded: Tensor, noisy: Tensor, step_vectors: Tensor) -> Tensor:
        """The denoiser's input."""
        return encoded.add(noisy + step_vectors, alpha=self.config.mixing)

    def step_vectors(self) -> Tensor:
        """One for each timestep. There are far fewer of those than tokens."""
        return self.step_embedding.forward(torch.arange(self.process.steps, device=self.data.device))

    def loss(self, batch: NextItems) -> Tensor:
        packing, table = batch.packing, self.table.detach() if self.frozen else self.table
        vectors, targets = table.index_select(0, torch.cat([batch.items, batch.targets])).chunk(2)
        timesteps = self.process.uniform_timesteps(packing.tokens)
        noisy, _ = self.process.corrupt(targets, timesteps)
        encoded = self.encoder(self.entry(vectors), packing)
        estimate = self.denoiser(self.mixed(encoded, noisy, self.step_vectors().index_select(0, timesteps)), packing)
        # Every user counts alike in the squared error, and every position in the cross-entropy.
        errors: Tensor = (estimate - targets).square().mean(1) / packing.spread(packing.lengths)
        return catalogue_loss(estimate, table[:-1], batch.targets) + errors.sum() / len(packing)

    def states(self, queries: Queries) -> Tensor:
        sequences = query_sequences(queries.histories, self.data.item_count)
        packing, vectors = sequences.packing, self.table.index_select(0, sequences.items)
        encoded, steps = self.encoder(self.entry(vectors), packing), self.step_vectors()
        # Each earlier position is given its clean next item. Only the last one's is unknown.
        following = vectors.roll(-1, 0) if self.config.diffusion else torch.zeros_like(vectors)
        denoise_last = with_new_last(self.denoiser, self.mixed(encoded, following, steps[0]), packing)
        last, noise = encoded.index_select(0, packing.last), self.query_noise.for_queries(queries)

        def estimate(noisy: Tensor, timesteps: Tensor) -> Tensor:
            return denoise_last(self.mixed(last, noisy, steps[timesteps[:1]]))

        return sample(estimate, self.process.prior(last, noise), self.config.reverse_steps(), noise)

    def candidates(self) -> Tensor:
        return self.table[:-1]
