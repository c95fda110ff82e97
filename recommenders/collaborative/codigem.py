"""CODIGEM: Walker et al., "Recommendation via Collaborative Diffusion Generative Model", KSEM 2022.

A user's row is noised in T small steps. Each step back has a network of its own, and a decoder maps the least noisy
state to the row. The authors score with the decoder alone, so their reverse networks cannot affect a ranking.

That is the default here too, so ``steps`` has no effect on a score and is not searched. It departs from the authors'
code (WorldChanger01/CODIGEM at 0b70245) in these ways:

- The networks that scoring never uses are left out, unless ``train_unused`` is set.
- Each reverse network is scored against the state before its own, and its log-variance is clamped to ±20.
- The loss has no constant terms, and the optimiser is AdamW, not Adamax.
- The noise in scoring is seeded.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import UserRows, user_rows
from recommenders.diffusion.config import Beta, ForwardConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.schedules import Schedule, SharedSchedule, linear_beta
from recommenders.inputs import Queries, TrainingData
from recommenders.memory import TRAINED_WEIGHT_BYTES, autoencoder_bytes
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import Objective, OnValidation, Pass, Stage

HIDDEN_LAYERS = 5
LOG_VARIANCE_BOUND = 20.0


class CodigemConfig(ControlConfig, ForwardConfig):
    starts_from: ClassVar = "data"
    diffusion_settings: ClassVar = frozenset({"beta", "scoring", "train_unused"})

    batch_size: PositiveInt = 200
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 200
    """The width of each network's hidden layers."""
    steps: Steps = 3
    schedule: Literal["constant-beta", SharedSchedule] = "constant-beta"
    beta: Beta = 1e-4
    """The variance of the noise that each step of the ``constant-beta`` schedule adds."""
    scoring: Literal["decoder", "chain"] = "decoder"
    """``decoder`` is the authors' way, which decodes a slightly noised row. ``chain`` noises to the last step and
    follows the reverse networks' means, as Eval4DiRec describes. Each step then adds a whole network."""
    train_unused: bool = False
    """Under ``decoder``, train the reverse networks as the authors do. The scores stay the same to the bit. Set it
    before you compare times with theirs."""

    def authors_schedule(self) -> Schedule:
        return linear_beta(self.steps, self.beta, self.beta)

    @property
    def reverse_network_count(self) -> int:
        return self.steps - 1 if self.diffusion and (self.scoring == "chain" or self.train_unused) else 0


def _network(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    sizes = pairwise([inputs, *[hidden] * HIDDEN_LAYERS])
    return nn.Sequential(
        *(part for size in sizes for part in (nn.Linear(*size), nn.PReLU())), nn.Linear(hidden, outputs)
    )


class Codigem(Recommender[CodigemConfig]):
    """A deep autoencoder of a slightly noisy row, with one more network for each step of a diffusion."""

    config_class = CodigemConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    small_settings: ClassVar = {"hidden": 64, "batch_size": 25, "lr": 0.003}

    def __init__(self, config: CodigemConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        items = data.item_count
        self.process = config.process()
        self.query_noise = QueryNoise(config.noise)
        self.decoder = _network(items, config.hidden, items).append(nn.Tanh())
        # Network n maps the state after n + 2 steps to the mean and log-variance of the state before it.
        reverse = [_network(items, config.hidden, 2 * items) for _ in range(config.reverse_network_count)]
        for network in reverse:
            for weight in network[0].parameters():
                nn.init.normal_(weight, std=1e-4)
        self.reverse = nn.ModuleList(reverse)

    @classmethod
    def memory_needed(cls, config: CodigemConfig, data: TrainingData) -> int:
        weights = 3 * data.item_count * config.hidden + (HIDDEN_LAYERS - 1) * config.hidden**2
        activations = 6 * 4 * min(config.batch_size, data.user_count) * data.item_count
        reverse = config.reverse_network_count * (TRAINED_WEIGHT_BYTES * weights + activations)
        return autoencoder_bytes(data, config.hidden, config.batch_size) + reverse

    def stages(self) -> Sequence[Stage]:
        """The two kinds of network share no weight, so each has a pass, and a random stream, of its own."""
        config = self.config
        objective = partial(Objective, lr=config.lr, weight_decay=config.weight_decay, l2=config.l2)
        objectives = [objective("decoder", self.decoder_loss, list(self.decoder.parameters()))]
        if self.reverse:
            objectives.append(objective("reverse", self.reverse_loss, list(self.reverse.parameters())))
        epoch = [Pass(user_rows, config.batch_size, [objective]) for objective in objectives]
        return [Stage("train", epoch, OnValidation(config.check_every))]

    def forward_chain(self, rows: Tensor) -> Iterator[Tensor]:
        """z_1 to z_T, each drawn from the one before."""
        schedule = self.process.schedule
        for kept in (schedule / np.concatenate([[1.0], schedule[:-1]])).tolist():
            rows = self.process.noise(rows).mul_(math.sqrt(1 - kept)).add_(rows, alpha=math.sqrt(kept))
            yield rows

    def decoder_loss(self, batch: UserRows) -> Tensor:
        estimate = self.decoder(next(self.forward_chain(batch.rows)) if self.config.diffusion else batch.rows)
        return nn.functional.mse_loss(estimate, batch.rows, reduction="sum") / (2 * len(batch.rows))

    def reverse_loss(self, batch: UserRows) -> Tensor:
        """The negative Gaussian log-likelihood of each state, given the next."""
        total = batch.rows.new_zeros(())
        for network, (before, after) in zip(self.reverse, pairwise(self.forward_chain(batch.rows)), strict=True):
            mean, log_variance = network(after).chunk(2, dim=1)
            log_variance = log_variance.clamp(-LOG_VARIANCE_BOUND, LOG_VARIANCE_BOUND)
            total = total + (log_variance + (before - mean).square() * torch.exp(-log_variance)).sum()
        return total / (2 * len(batch.rows))

    def score(self, queries: Queries) -> Tensor:
        items, chain = self.data.item_count, self.config.scoring == "chain"
        state = self.process.noised(
            queries.histories.dense(items), -1 if chain else 0, self.query_noise.for_queries(queries)
        )
        for network in reversed(self.reverse) if chain else []:
            state = network(state)[:, :items]
        scores: Tensor = self.decoder(state)
        return scores
