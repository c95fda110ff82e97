"""FlowCF: Liu et al., "Flow Matching for Collaborative Filtering", KDD 2025, arXiv 2502.07303.

Time runs from a random row of popular items, at 0, to the user's row, at 1. In between, each entry is the user's with
probability t. A network recovers the user's row. Scoring starts from that row, a few steps before the end, and each
step adds the items that the flow makes more likely than not.

A step adds an item only if its estimate is above 1, and earlier steps ask for more. The targets are 0 and 1, so FlowCF
mostly scores as one call of an autoencoder would, whatever ``last_steps`` is.

It follows the authors' code (chengkai-liu/FlowCF at c7db8f3), except that no padding item enters the popularity. Their
figures are on a random split, and compare with none of the built-in protocols.
"""

import math
from itertools import pairwise
from typing import ClassVar, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import UserRows, user_rows
from recommenders.config import Dropout, GradientConfig
from recommenders.diffusion.config import Steps, require_within_steps
from recommenders.diffusion.control import ControlConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import Affine, time_code, xavier
from recommenders.layers.dropout import drop
from recommenders.layers.losses import row_errors
from recommenders.layers.mirror_mlp import TIME_WIDTH
from recommenders.memory import autoencoder_bytes
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import SCORING

# The flow hides about half of a row on average, which is what keeps the network from copying its input. The control has
# no flow, so plain dropout hides as much.
CONTROL_DROPOUT = 0.5


class FlowCFConfig(ControlConfig, GradientConfig):
    diffusion_settings: ClassVar = frozenset({"last_steps"})

    batch_size: PositiveInt = 4096
    """The users in a batch. The default gives ML-1M two updates an epoch, so a smaller batch changes what ``lr`` and
    the patience mean."""
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 300
    """The width of the hidden layers."""
    layers: PositiveInt = 2
    """The number of hidden layers."""
    dropout: Dropout = 0.1
    """The dropout before every layer."""
    steps: Steps = 9
    """The steps from the random row to the user's."""
    last_steps: PositiveInt = 2
    """How many of the last steps scoring takes."""

    @model_validator(mode="after")
    def _scoring_within_the_flow(self) -> Self:
        require_within_steps("last_steps", self.last_steps, self.steps)
        return self


class FlowNetwork(nn.Module):
    """A tanh network on a row and the time, with dropout before every layer.

    The first layer is held as two blocks, so that no gradient is computed for the row just to reach the time.
    """

    def __init__(self, config: FlowCFConfig, items: int) -> None:
        super().__init__()
        self.dropout, fan_in = config.dropout, items + TIME_WIDTH
        self.time = Affine(TIME_WIDTH, TIME_WIDTH)
        self.encode = nn.Parameter(xavier(items, config.hidden, fan_in))
        self.encode_time = Affine(TIME_WIDTH, config.hidden, fan_in)
        self.layers = nn.ModuleList(Affine(*sizes) for sizes in pairwise([*[config.hidden] * config.layers, items]))
        for layer in self.modules():
            if isinstance(layer, Affine):
                nn.init.zeros_(layer.bias)

    def forward(self, rows: Tensor, times: Tensor) -> Tensor:
        time = self.time(time_code(2 * math.pi * times, TIME_WIDTH, rows.dtype))
        hidden: Tensor = self._drop(rows) @ self.encode + self.encode_time(self._drop(time))
        for layer in self.layers:
            hidden = layer(self._drop(hidden.tanh()))
        return hidden

    def _drop(self, values: Tensor) -> Tensor:
        return drop(values, self.dropout, self.training)


class FlowCF(Recommender[FlowCFConfig]):
    """Flow matching between popular items and a user's row."""

    config_class = FlowCFConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    batches = user_rows
    small_settings: ClassVar = {"hidden": 32, "batch_size": 50, "lr": 0.003}
    affects: ClassVar = {"last_steps": SCORING}

    def __init__(self, config: FlowCFConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.network = FlowNetwork(config, data.item_count)
        degrees = torch.bincount(data.edges[1], minlength=data.item_count)
        self.popularity = nn.Buffer(degrees / data.user_count, persistent=False)

    @classmethod
    def memory_needed(cls, config: FlowCFConfig, data: TrainingData) -> int:
        return autoencoder_bytes(data, config.hidden, config.batch_size)

    def weight_penalty(self) -> float:
        return self.config.l2

    def on_path(self, rows: Tensor, times: Tensor) -> Tensor:
        """A draw of each row at its time. Choosing the source of an entry and then drawing it is one draw."""
        return torch.rand_like(rows).lt_(torch.lerp(self.popularity, rows, times[:, None]))

    def loss(self, batch: UserRows) -> Tensor:
        rows, steps = batch.rows, self.config.steps
        if self.config.diffusion:
            times = torch.randint_like(batch.users, steps) / steps
            estimate = self.network(self.on_path(rows, times), times)
        else:
            estimate = self.network(drop(rows, CONTROL_DROPOUT, self.training), rows.new_ones(len(rows)))
        return row_errors(estimate, rows).mean()

    def score(self, queries: Queries) -> Tensor:
        rows, steps = queries.histories.dense(self.data.item_count), self.config.steps

        def estimate(state: Tensor, step: int) -> Tensor:
            return self.network.forward(state, rows.new_full((len(rows),), step / steps))

        if not self.config.diffusion:
            return estimate(rows, steps)
        state = rows
        for step in range(steps - self.config.last_steps, steps - 1):
            likely = torch.lerp(state, estimate(state, step), 1 / (steps - step)) > 1 / 2
            state = rows.maximum(likely)
        return estimate(state, steps - 1)
