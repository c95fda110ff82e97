"""DreamRec: Yang et al., "Generate What You Prefer: Reshaping Sequential Recommendation via Guided Diffusion",
NeurIPS 2023, arXiv 2310.20453.

One Transformer block encodes the history. An affine map recovers the next item's vector from a noised copy and that
encoding, under squared error and with no negatives. Scoring generates a vector from noise, with guidance.

It departs from the authors' code (YangZhengyi98/DreamRec at 454133c) in these ways:

- It is far wider than theirs, with a lower ``lr``. The item vectors stay much as they were drawn, and only in many
  dimensions can random vectors tell thousands of items apart. ``--preset authors`` restores their settings for
  YooChoose.
- Dropout is off when it scores, and the epoch is chosen on validation.
- With Gaussian noise it draws the chain's result in one step, from exactly the chain's distribution.

Equal item vectors would minimise its loss. Only their wide start and early stopping prevent that.
"""

import math
from collections.abc import Callable, Iterator
from typing import Annotated, ClassVar, Literal, Self, TypeVar

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.diffusion.affine_chain import AffineChain
from recommenders.diffusion.config import DiffusionConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.guidance import beyond_condition, unconditional_rows
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import SamplerName, sample
from recommenders.diffusion.schedules import Schedule, SharedSchedule, unscaled_exponential
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import ddpm_time_code
from recommenders.layers.dropout import Drop
from recommenders.sequential.base import HistoryConfig, SequenceRecommender, pieces, require_whole_heads
from recommenders.sequential.batches import Prefixes, Sequences, prefixes, query_sequences
from recommenders.stages import SCORING, Scorer


class GuidedConfig(ControlConfig, HistoryConfig, DiffusionConfig):
    """The settings of DreamRec's network, which PreferDiff shares."""

    starts_from: ClassVar = "noise"

    hidden: Annotated[int, Field(ge=4, multiple_of=2)] = 1024
    history: PositiveInt = 10
    heads: PositiveInt = 1
    """The number of attention heads, which must divide ``hidden``."""
    dropout: Dropout = 0.1
    """The dropout in the encoder."""
    guidance_scale: Annotated[float, Field(ge=-1)] = 2.0
    """The strength of the guidance. 0 is the conditional prediction alone."""

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        require_whole_heads(self.hidden, self.heads)
        return self


class DreamRecConfig(GuidedConfig):
    lr: PositiveFloat = 5e-4
    steps: Steps = 500
    schedule: Literal["exponential-beta", SharedSchedule] = "exponential-beta"
    sampler: SamplerName = "ancestral"

    def authors_schedule(self) -> Schedule:
        return unscaled_exponential(self.steps)


class HistoryEncoder(nn.Module):
    """One causal block, of which only the last token's output is needed. ``residuals`` adds PreferDiff's two."""

    def __init__(self, config: GuidedConfig, residuals: bool) -> None:
        super().__init__()
        width, self.heads, self.residuals = config.hidden, config.heads, residuals
        self.positions = nn.Parameter(torch.randn(config.history, width))
        # A key's bias would add the same to every logit of a query, so there is none.
        self.query, self.key, self.value = (nn.Linear(width, width, bias) for bias in (True, False, True))
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4))
        self.drop = Drop(config.dropout)

    def forward(self, table: Tensor, sequences: Sequences) -> Tensor:
        packing = sequences.packing
        places = packing.spread(packing.lengths - 1) - packing.ages  # counted from the oldest item
        tokens = self.drop(table.index_select(0, sequences.items) + self.positions.index_select(0, places))
        last = tokens.index_select(0, packing.last)
        query = self.norms[0](last)
        attended = query + self.attend(query, tokens, sequences)
        if self.residuals:
            attended = attended + last
        normalised = self.norms[1](attended)
        fed = self.norms[2](normalised + self.drop(self.feed_forward(normalised)))
        encoded: Tensor = self.norms[3](attended + fed if self.residuals else fed)
        return encoded

    def attend(self, query: Tensor, tokens: Tensor, sequences: Sequences) -> Tensor:
        """Each head's key map moves to its one query, and its value map to after the sum, so no token is projected."""
        packing, (count, width) = sequences.packing, query.shape
        ages, oldest = torch.arange(packing.longest, device=query.device), packing.lengths[:, None] - 1
        grid = F.embedding(packing.last[:, None] - ages.minimum(oldest), tokens)  # (sequences, ages, width)
        keys, values = (layer.weight.view(self.heads, -1, width) for layer in (self.key, self.value))
        probes = torch.einsum("shk,hkd->shd", self.query(query).view(count, self.heads, -1) / math.sqrt(width), keys)
        weights = self.drop((probes @ grid.mT).masked_fill((ages > oldest)[:, None], -math.inf).softmax(2))
        biases = weights.sum(2, keepdim=True) * self.value.bias.view(self.heads, -1)  # the sums are 1, but for dropout
        attended: Tensor = torch.einsum("shd,hkd->shk", weights @ grid, values) + biases
        return attended.flatten(1)


ConfigT = TypeVar("ConfigT", bound=GuidedConfig)


class DreamRec(SequenceRecommender[ConfigT]):
    """Guided diffusion generates the next item's vector, without negatives."""

    config_class: ClassVar[type[GuidedConfig]] = DreamRecConfig
    extra_residuals: ClassVar[bool] = False
    small_settings: ClassVar = {"hidden": 64, "history": 2, "steps": 5, "batch_size": 128, "lr": 0.005}
    affects: ClassVar = dict.fromkeys(["inference_steps", "sampler", "guidance_scale"], SCORING)

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        width = config.hidden
        self.table = nn.Parameter(torch.randn(data.item_count + 1, width))
        self.no_history = nn.Parameter(torch.randn(width))
        self.encoder = HistoryEncoder(config, self.extra_residuals)
        self.step_network = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.denoiser = nn.Linear(3 * width, width)  # of the noisy vector, the history's encoding and the step
        self.process = config.process()
        self.query_noise = QueryNoise(config.noise)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Prefixes]:
        return prefixes(data, batch_size, self.config.history)

    def candidates(self) -> Tensor:
        return self.table[:-1]

    # The denoiser is affine, so its estimate is the sum of these three parts.

    def of_state(self, noisy: Tensor) -> Tensor:
        return F.linear(noisy, self.denoiser.weight.chunk(3, dim=1)[0])

    def of_history(self, encoded: Tensor) -> Tensor:
        return F.linear(encoded, self.denoiser.weight.chunk(3, dim=1)[1], self.denoiser.bias)

    def of_step(self, timesteps: Tensor) -> Tensor:
        steps = self.step_network(ddpm_time_code(timesteps, self.config.hidden, self.table.dtype))
        return F.linear(steps, self.denoiser.weight.chunk(3, dim=1)[2])

    def batch_denoiser(self, batch: Prefixes) -> Callable[[Tensor], Tensor]:
        """Noises one clean vector for each row and estimates it again. A row keeps its timestep and its condition."""
        encoded = self.encoder(self.table, batch)
        encoded = torch.where(unconditional_rows(encoded), self.no_history, encoded)
        timesteps = self.process.uniform_timesteps(len(encoded))
        known = self.of_history(encoded) + self.of_step(timesteps)
        return lambda clean: self.of_state(self.process.corrupt(clean, timesteps)[0]) + known

    def loss(self, batch: Prefixes) -> Tensor:
        targets = self.table.index_select(0, batch.targets)
        return F.mse_loss(self.batch_denoiser(batch)(targets), targets)

    def guidance(self, queries: Queries) -> Tensor:
        """The history's part of the guided estimate. Guiding an affine network is the same as guiding its input."""
        encoded = self.encoder(self.table, query_sequences(queries.histories, self.data.item_count))
        return self.of_history(beyond_condition(encoded, self.no_history, self.config.guidance_scale))

    def states(self, queries: Queries) -> Tensor:
        """The plain form, step by step."""
        guidance, noise = self.guidance(queries), self.query_noise.for_queries(queries)

        def estimate(noisy: Tensor, timesteps: Tensor) -> Tensor:
            return self.of_state(noisy) + guidance + self.of_step(timesteps[:1])

        return sample(estimate, self.process.prior(guidance, noise), self.config.reverse_steps(), noise)

    def scorer(self) -> Scorer:
        if self.config.noise != "gaussian":  # only Gaussian draws add up to one of the same kind
            return self.score
        steps = self.config.reverse_steps()
        offsets = self.of_step(torch.tensor([step.timestep for step in steps], device=self.data.device))
        chain = AffineChain(self.denoiser.weight.chunk(3, dim=1)[0].T, offsets, steps)

        def states(queries: Queries) -> Tensor:
            guidance = self.guidance(queries)
            return chain(guidance, self.process.prior(guidance, self.query_noise.for_queries(queries)))

        def score(queries: Queries) -> Tensor:
            parts = pieces(queries, self.config.history, self.config.hidden)
            return torch.cat([states(piece) for piece in parts]) @ self.candidates().T

        return score
