"""CDDRec: Wang et al., "Conditional Denoising Diffusion for Sequential Recommendation", PAKDD 2024, arXiv 2304.11433.

From a causal encoding of the history and a step's vector, a decoder predicts the mean of the next item's noised vector
at that step. It never sees the noised vector, and no step feeds another. Scores are cosines with the mean at step 0.

It departs from the authors' code (YuWang-1024/CDDRec at edfe0ff) in these ways:

- The decoder attends causally within a sequence, where theirs attends across the users of a batch.
- All three augmentations are drawn, where theirs only shuffles, and a cropped item keeps its target.
- A history is cut to ``history`` events and then augmented, where theirs is augmented first. So older events never
  enter a view here.
- Positions weigh alike, where theirs weigh by item id, and padding is in no loss.
- The contrastive loss has exact denominators, and scoring adds no noise.
- It attends once for all steps, which is exact but for dropout.
"""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.diffusion.config import Beta, ForwardConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.samplers import reverse_steps
from recommenders.diffusion.schedules import Schedule, SharedSchedule, linear_beta
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.contrast import cosine_contrasts
from recommenders.layers.dropout import Drop
from recommenders.layers.losses import pair_loss
from recommenders.layers.packing import Packing
from recommenders.layers.transformer import SelfAttention, initialise, small_table
from recommenders.sequential.augmentation import Augmentation, View, augmented
from recommenders.sequential.base import KEPT_VECTORS, SequenceRecommender, batch_tokens
from recommenders.sequential.batches import NextItems, query_sequences, user_windows
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder


class CDDRecConfig(ControlConfig, EncoderConfig, ForwardConfig):
    starts_from: ClassVar = "data"  # it noises the targets of its losses, which the network never sees
    diffusion_settings: ClassVar = frozenset({"sampled_steps"})
    earlier_values: ClassVar = {"decoder_initialisation": "bert"}

    batch_size: PositiveInt = 128
    hidden: PositiveInt = 128
    history: PositiveInt = 20
    layers: PositiveInt = 1
    heads: PositiveInt = 4
    dropout: Dropout = 0.0
    attention_dropout: Dropout | None = 0.2
    decoder_dropout: Dropout = 0.2
    """The dropout in the decoder."""
    decoder_initialisation: Literal["xavier", "bert"] = "xavier"
    """Under ``xavier`` the decoder's query, key and value maps start Xavier-uniform, as the authors' do. ``bert``
    starts them at a deviation of 0.02."""
    steps: Steps = 30
    schedule: Literal["linear-beta", SharedSchedule] = "linear-beta"
    first_beta: Beta = 1e-4
    """The variance of the noise that the first step adds."""
    last_beta: Beta = 0.002
    """The variance of the noise that the last step adds."""
    contrast_weight: NonNegativeFloat = 0.3
    """The weight of both contrastive terms."""
    temperature: Annotated[float, Field(ge=0.02)] = 0.5
    """Their temperature. It is at least 0.02, so that exp(1 / temperature) fits a float."""
    augmentation: Literal["all", Augmentation] = "all"
    """How the second view of a history is made."""
    sampled_steps: PositiveInt | None = None
    """An approximation that draws this many steps for each batch, with the same expected loss. Unset, every batch
    visits every step."""

    def authors_schedule(self) -> Schedule:
        return linear_beta(self.steps, self.first_beta, self.last_beta)


class StepDecoder(nn.Module):
    """A Transformer decoder layer whose memory is copies of one step's vector.

    Attention over equal rows returns their value, so cross-attention is two linear maps of that vector.
    """

    def __init__(self, config: CDDRecConfig) -> None:
        super().__init__()
        width, dropout = config.hidden, config.decoder_dropout
        self.step_vectors = small_table(config.steps, width)
        self.attention = SelfAttention(width, config.heads, dropout, causal=True)
        self.cross_attention = nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.GELU(), Drop(dropout), nn.Linear(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.drop = Drop(dropout)
        initialise(self)
        if config.decoder_initialisation == "xavier":
            bound = math.sqrt(6 / (width + 3 * width))  # PyTorch's attention starts the three maps as one matrix
            for weight in (self.attention.project.weight, self.cross_attention.get_parameter("0.weight")):
                nn.init.uniform_(weight, -bound, bound)

    def forward(self, encoded: Tensor, packing: Packing, timesteps: Tensor) -> Tensor:
        """The mean at each step for each token, (timesteps, tokens, width)."""
        attended = self.norms[0](encoded + self.drop(self.attention(encoded, packing)))
        steps = self.cross_attention(self.step_vectors.index_select(0, timesteps))
        states = self.norms[1](attended + self.drop(steps[:, None].expand(-1, len(encoded), -1)))
        means: Tensor = self.norms[2](states + self.drop(self.feed_forward(states)))
        return means


class CDDRec(SequenceRecommender[CDDRecConfig]):
    """A decoder predicts the next item's noised vector at every step, with contrastive losses."""

    config_class = CDDRecConfig
    small_settings: ClassVar = {"hidden": 32, "history": 10, "steps": 2, "batch_size": 25, "lr": 0.005}

    def __init__(self, config: CDDRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.encoder = ItemEncoder(config, data.item_count, causal=True)
        self.decoder = StepDecoder(config)
        self.process = config.process()
        deviations = [step.move.noise for step in reversed(reverse_steps(config.alpha_bars(), "ancestral"))]
        self.deviations = nn.Buffer(torch.tensor([deviations[1], *deviations[1:]]), persistent=False)
        weights = 1 / torch.arange(1.0, config.steps + 1)
        if not config.diffusion:  # its one step weighs as much as all of the model's, so that l2 counts the same
            weights = weights.sum(0, keepdim=True)
        self.step_weights = nn.Buffer(weights, persistent=False)

    @classmethod
    def memory_needed(cls, config: CDDRecConfig, data: TrainingData) -> int:
        tokens = 2 * batch_tokens(config, data)
        by_step = (config.sampled_steps or config.steps) * tokens * config.hidden * KEPT_VECTORS
        return 2 * super().memory_needed(config, data) + 4 * (by_step + 2 * tokens**2)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[tuple[NextItems, View]]:
        windows, kind = user_windows(data, batch_size, self.config.history), self.config.augmentation
        views = augmented(windows, data.item_count, ("crop", "mask", "shuffle") if kind == "all" else (kind,))
        return zip(windows.next_items(data), views, strict=True)

    def means(self, items: Tensor, packing: Packing, timesteps: Tensor) -> Tensor:
        return self.decoder.forward(self.encoder.encode(self.encoder.vectors(items), packing), packing, timesteps)

    def visited_steps(self) -> tuple[Tensor, Tensor]:
        """Timesteps and their weights: all with 1 / (t + 1), or a sample with the same expected loss."""
        weights, count = self.step_weights, self.config.sampled_steps
        if count is None or not self.config.diffusion:
            return torch.arange(len(weights), device=weights.device), weights
        bounds = weights.cumsum(0)
        timesteps = torch.searchsorted(bounds[:-1], torch.rand(count, device=weights.device) * bounds[-1])
        return timesteps, (bounds[-1] / count).repeat(count)

    def loss(self, batch: tuple[NextItems, View]) -> Tensor:
        config, (own, view) = self.config, batch
        timesteps, weights = self.visited_steps()
        means = self.means(torch.cat([own.items, view.items]), own.packing + view.packing, timesteps)
        drawn = means.addcmul(self.deviations[timesteps, None, None], self.process.noise(means))
        predicted, predicted_from_view = drawn.split_with_sizes([len(own.items), len(view.items)], dim=1)
        clean, negatives = self.encoder.vectors(torch.cat([own.targets, own.negatives])).chunk(2)
        targets, _ = self.process.corrupt(clean.expand(len(timesteps), -1, -1), timesteps)

        def at_view(values: Tensor) -> Tensor:
            return values.index_select(values.ndim - 2, view.sources)

        divergence = pair_loss(predicted, targets, negatives).mean(1)
        divergence = divergence + pair_loss(predicted_from_view, at_view(targets), at_view(negatives)).mean(1)
        contrast = cosine_contrasts(predicted, targets, weights, config.temperature)
        contrast = contrast + cosine_contrasts(at_view(predicted), predicted_from_view, weights, config.temperature)
        return weights @ divergence + config.contrast_weight * contrast

    def states(self, queries: Queries) -> Tensor:
        sequences = query_sequences(queries.histories, self.data.item_count)
        (means,) = self.means(sequences.items, sequences.packing, queries.users.new_zeros(1))
        return F.normalize(means.index_select(0, sequences.packing.last))

    def candidates(self) -> Tensor:
        return F.normalize(self.encoder.catalogue)
