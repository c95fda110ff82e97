"""GiffCF: Zhu et al., "Graph Signal Diffusion Model for Collaborative Filtering", SIGIR 2024, arXiv 2311.08744.

The forward process adds no noise. It smooths a user's row x over the item graph A:

    z_t = x + smoothing * t / steps * (x A - x).

A small network recovers x from z_t and from a dropped-out copy of x. Scoring sharpens z_T step by step, down to z_0.

It departs from the authors' code (VinciZhu/GiffCF at 3f67e02) in these ways:

- Its default start and rates are not theirs, and ``--preset authors`` restores those. Each of the two small networks
  that mix the inputs has two units, whose signs they draw at random. The validation score then often falls for dozens
  of epochs, and some seeds stay poor; they warn of this, and wait 200 epochs for an improvement.
  ``mixer_signs=sharpening`` keeps the drawn sizes, and takes the signs that their released weights have: the first
  estimate is the smoothed condition, less what the item vectors find in the state.
- Their Recall divides by min(K, relevant items), which on ml-1m_clean adds half a point at K = 20.
- Their Gaussian training noise, which all of their configs turn off, is left out.
- An item or a user without training rows has weight 0 in the graph.

To save time, a row and its dropped-out copy are smoothed in one product, and a reverse step smooths at most once.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import sparse_rows
from recommenders.config import Dropout, GradientConfig, Share
from recommenders.diffusion.config import require_within_steps
from recommenders.diffusion.control import ControlConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import glorot_linear, time_code
from recommenders.layers.embeddings import xavier_table
from recommenders.layers.graphs import binary_rows
from recommenders.layers.losses import row_errors
from recommenders.layers.neighbours import product_blocks
from recommenders.layers.sparse import SparseMatrix
from recommenders.layers.spectrum import leading_spectrum, scaled_interactions, times_gram
from recommenders.memory import autoencoder_bytes
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import SCORING, Objective, OnValidation, Pass, Stage

TIME_WIDTH = 20
MOST_DENSE_ITEMS = 8192  # up to here the item graph is also held whole, in 270 MB at most


class GiffCFConfig(ControlConfig, GradientConfig):
    diffusion_settings: ClassVar = frozenset({"smoothing", "residual_share"})

    lr: PositiveFloat = 5e-3
    """The learning rate of the item vectors. The authors' is 1e-3."""
    mixer_lr: PositiveFloat = 3e-3
    """The learning rate of the two mixers. The authors' is 1e-3."""
    batch_size: PositiveInt = 100
    check_every: PositiveInt = 10
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 200
    """The width of the item vectors."""
    mixer_width: PositiveInt = 2
    """The hidden units of each mixer."""
    mixer_signs: Literal["random", "sharpening"] = "sharpening"
    """How the mixers' weights get their signs. The authors' are ``random``."""
    dropout: Dropout = 0.5
    """The dropout on the condition alone."""
    steps: Annotated[int, Field(ge=1, le=100_000)] = 3
    """The steps of the smoothing. It is the authors' ``T``."""
    inference_steps: PositiveInt | None = None
    """How many steps scoring takes. Unset, it takes all."""
    smoothing: PositiveFloat = 1.5
    """How far the last step moves a row towards its smooth form. It is the authors' ``alpha``."""
    residual_share: Share = 0.5
    """How much of what an estimate fails to explain goes on to the next step. It is the authors' ``noise_decay``."""
    ideal_weight: NonNegativeFloat = 0.0
    """The weight of the projection on the graph's smoothest signals."""
    rank: PositiveInt = 200
    """The number of those signals. It is the authors' ``ideal_cutoff``."""

    @model_validator(mode="after")
    def _inference_within_training(self) -> Self:
        require_within_steps("inference_steps", self.inference_steps, self.steps)
        return self


class Smoother(nn.Module):
    """Multiplies rows by A: the scaled item graph, mixed with the projection on its smoothest signals."""

    def __init__(self, config: GiffCFConfig, data: TrainingData) -> None:
        super().__init__()
        links, weight = scaled_interactions(data, user_power=1 / 4, item_power=1 / 2), config.ideal_weight
        values, vectors = leading_spectrum(links, config.rank if weight else 1)
        self.links = links.with_values(links.values / values[0] / (1 + weight) ** 0.5)
        self.signals = vectors * (weight / (1 + weight)) ** 0.5
        self.whole: Tensor | None = None
        if data.item_count <= MOST_DENSE_ITEMS:
            self.whole = self.signals @ self.signals.T
            for items, block in product_blocks(self.links.transposed, self.links):
                self.whole[items] += block

    def forward(self, rows: Tensor | SparseMatrix) -> Tensor:
        if isinstance(rows, SparseMatrix):
            return self.forward(rows.dense()) if self.whole is None else rows @ self.whole
        return torch.addmm(times_gram(rows, self.links), rows @ self.signals, self.signals.T)


class Mixer(nn.Module):
    """A tiny network that is applied to each coordinate on its own. Its last input is one number for the timestep."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.time = nn.Sequential(glorot_linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU(), glorot_linear(TIME_WIDTH, 1))
        self.first, self.second = glorot_linear(inputs + 1, width), glorot_linear(width, 1)

    @torch.no_grad()
    def start_with_signs(self, *signs: int) -> None:
        """Make the result rise (1) or fall (-1) with each input at first. The sizes of the weights stay as drawn."""
        self.second.weight.abs_()
        for column, sign in enumerate(signs):
            self.first.weight[:, column].abs_().mul_(sign)

    def forward(self, timesteps: Tensor, *inputs: Tensor) -> Tensor:
        """Each input and the result are (batch, coordinates)."""
        time = self.time(time_code(timesteps, TIME_WIDTH, self.first.weight.dtype))  # (batch, 1)
        result: Tensor = self.second.bias
        for weights, bias, share in zip(self.first.weight, self.first.bias, self.second.weight[0], strict=True):
            unit = bias + weights[-1] * time
            for weight, values in zip(weights[:-1], inputs, strict=True):
                unit = torch.addcmul(unit, values, weight)
            result = torch.addcmul(result, F.silu(unit), share)
        return result


class GiffCF(Recommender[GiffCFConfig]):
    """Diffusion that smooths a user's row over the item graph, and learns to sharpen it again."""

    config_class = GiffCFConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    small_settings: ClassVar = {"hidden": 8, "rank": 8, "lr": 0.03, "mixer_lr": 0.03, "check_every": 1}
    affects: ClassVar = dict.fromkeys(["inference_steps", "residual_share"], SCORING)

    def __init__(self, config: GiffCFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.smooth = Smoother(config, data)
        self.items = xavier_table(data.item_count, config.hidden)
        self.latent_mixer, self.score_mixer = Mixer(2, config.mixer_width), Mixer(3, config.mixer_width)
        if config.mixer_signs == "sharpening":  # the smooth condition, less what the item vectors find in the state
            self.latent_mixer.start_with_signs(1, -1)
            self.score_mixer.start_with_signs(-1, 1, 1)
        self.steps = config.steps if config.diffusion else 1
        self.smoothing_per_step = config.smoothing / config.steps if config.diffusion else 0.0

    @classmethod
    def memory_needed(cls, config: GiffCFConfig, data: TrainingData) -> int:
        whole = 4 * data.item_count**2 if data.item_count <= MOST_DENSE_ITEMS else 0
        mixer = 12 * config.mixer_width * min(config.batch_size, data.user_count) * data.item_count
        return autoencoder_bytes(data, config.hidden, config.batch_size) + whole + mixer

    def stages(self) -> Sequence[Stage]:
        config, weights = self.config, list(self.parameters())
        apart = [([*self.latent_mixer.parameters(), *self.score_mixer.parameters()], config.mixer_lr)]
        objective = Objective(
            "train", self.loss, weights, config.lr, config.weight_decay, l2=config.l2, other_lrs=apart
        )
        return [Stage("train", [Pass(sparse_rows, config.batch_size, [objective])], OnValidation(config.check_every))]

    def denoise(self, state: Tensor, timesteps: Tensor, condition: SparseMatrix, smooth_condition: Tensor) -> Tensor:
        """The estimate of the clean rows. Timesteps count from 1, and all else is (batch, items)."""
        of_state = state @ self.items / self.data.item_count
        of_condition = condition @ self.items / condition.row_sums().clamp(min=1)[:, None]
        latent = self.latent_mixer(timesteps, of_state, of_condition)
        return self.score_mixer.forward(timesteps, latent @ self.items.T, condition.dense(), smooth_condition)

    def loss(self, rows: SparseMatrix) -> Tensor:
        (count, items), dropout = rows.shape, self.config.dropout
        timesteps = torch.randint(1, self.steps + 1, (count,), device=self.data.device)
        # Each row is split into the entries that dropout keeps and the others, so that none is smoothed twice.
        dropped = torch.rand_like(rows.values) < dropout
        parts = SparseMatrix(rows.rows + count * dropped, rows.columns, rows.values, (2 * count, items))
        smooth_kept, smooth_lost = self.smooth(parts).chunk(2)
        clean, condition = rows.dense(), rows.with_values(rows.values.masked_fill(dropped, 0) / (1 - dropout))
        state = torch.lerp(clean, smooth_kept + smooth_lost, self.smoothing_per_step * timesteps[:, None])
        estimate = self.denoise(state, timesteps, condition, smooth_kept / (1 - dropout))
        return items * row_errors(estimate, clean).mean()

    def score(self, queries: Queries) -> Tensor:
        rows = binary_rows(queries.histories, self.data.item_count)
        clean, smooth = rows.dense(), self.smooth(rows)
        state = torch.lerp(clean, smooth, self.smoothing_per_step * self.steps)
        calls = min(self.config.inference_steps or self.steps, self.steps)
        for now, then in pairwise(np.linspace(self.steps, 0, calls + 1).round().tolist()):
            estimate = self.denoise(state, torch.full_like(queries.users, now), rows, smooth)
            # The next state is the estimate at the next level, plus a share of what the estimate fails to explain.
            share = self.config.residual_share ** (now - then) if self.config.diffusion else 0.0
            state = torch.lerp(estimate, state, share)
            if smoothing := self.smoothing_per_step * (then - share * now):
                state.add_(self.smooth(estimate) - estimate, alpha=smoothing)
        return state
