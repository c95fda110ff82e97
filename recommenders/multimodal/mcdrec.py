"""MCDRec: Ma et al., "Multimodal Conditioned Diffusion Model for Recommendation", WWW 2024 companion.

A U-Net denoises each item's id vector, given its projected features. The estimate is fused with those features and
feeds BM3, on a graph that is pruned and reweighted every epoch by how well users match the denoised items.

Every batch passes all items through the U-Net, so a larger ``batch_size`` makes an epoch cheaper.

This is the BM3 variant, the only one that the authors released (Yimeng-yang/MCDRec at df2d584). It departs from their
code in these ways:

- The denoised items are sampled without dropout, after every epoch.
- Each modality is one channel, however many there are. A vector is an 8 x (hidden / 8) image, so other widths than 64
  work.
- A ``refreshed_share`` below 1 is this project's approximation, whose score has not been set against the exact form's.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import Pairs, pairs
from recommenders.config import Share
from recommenders.diffusion.config import LinearBetaConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.samplers import sample
from recommenders.diffusion.timesteps import antithetic_timesteps
from recommenders.inputs import TrainingData
from recommenders.layers.bootstrap import Bootstrap, BootstrapConfig
from recommenders.layers.dense import xavier_linear
from recommenders.layers.dropout import Drop
from recommenders.layers.graphs import adjacency, draw_edges
from recommenders.layers.modalities import ItemFeatures, require_features
from recommenders.layers.unet import SIDE, UNet
from recommenders.stages import Objective, OnValidation, Pass, Scorer, Stage, Step

ACTIVATION_BYTES = 2700  # that the U-Net keeps for its backward pass, for each coordinate of each item


class MCDRecConfig(ControlConfig, LinearBetaConfig, BootstrapConfig):
    starts_from: ClassVar = "data"

    batch_size: PositiveInt = 512
    hidden: Annotated[int, Field(gt=0, multiple_of=SIDE**2)] = 64
    """The width of the user and item vectors, which is a multiple of 64."""
    steps: Steps = 20
    diffusion_weight: NonNegativeFloat = 0.5
    """The weight of the denoising loss."""
    denoised_share: Share = 0.3
    """The share of the denoised vector, against the id vector. It is the authors' ``w``."""
    keep_rate: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The share of edges that is kept for an epoch. The authors' ``dropout_adj`` is 1 less this."""
    match_weight: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """The weight of the user-item cosine in a kept edge's weight. It is the authors' ``temperature``."""
    refreshed_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The random share of the items that each batch sends through the U-Net. The others keep their latest estimates,
    and the gradient of the drawn ones is scaled up to stand for them. Scoring is unchanged."""

    earlier_values: ClassVar = {"refreshed_share": 1.0}


class MCDRec(Recommender[MCDRecConfig]):
    """BM3 on item vectors that a feature-conditioned diffusion has denoised."""

    config_class = MCDRecConfig
    scenarios = ("multimodal",)
    cold_start = ("items",)
    # It first collapses to popularity, and leaves that after about a hundred updates.
    small_settings: ClassVar = {"steps": 2, "batch_size": 512, "lr": 0.03, "check_every": 5}

    def __init__(self, config: MCDRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width, channels = config.hidden, 1 + len(data.features)
        self.network = Bootstrap(config, data)
        self.process = config.process()
        self.unet = UNet(channels)
        self.fusion = nn.Sequential(
            *(xavier_linear(channels * width, 2 * width), nn.ReLU(), Drop(0.1)),
            *(xavier_linear(2 * width, width), nn.ReLU(), Drop(0.1)),
            xavier_linear(width, width),
        )
        self.denoised = nn.Buffer(self.network.items.detach().clone())

    @classmethod
    def check(cls, config: MCDRecConfig, data: TrainingData) -> None:
        require_features(data, "MCDRec")

    @classmethod
    def memory_needed(cls, config: MCDRecConfig, data: TrainingData) -> int:
        activations = ACTIVATION_BYTES * math.ceil(config.refreshed_share * data.item_count) * config.hidden
        return ItemFeatures.bytes_needed(data, config.train_features) + activations

    def stages(self) -> Sequence[Stage]:
        config = self.config
        objective = Objective("train", self.loss, list(self.parameters()), config.lr, config.weight_decay)
        epoch: list[Pass | Step] = [Step(self.prune), Pass(pairs, config.batch_size, [objective]), Step(self.denoise)]
        return [Stage("train", epoch, OnValidation(config.check_every))]

    def prune(self) -> None:
        """Degrees alone decide which edges survive. The match of user and denoised item only rescales them."""
        data = self.data
        users, items = draw_edges(*data.edges, self.config.keep_rate)
        weights = 1 + self.config.match_weight * F.cosine_similarity(self.network.users[users], self.denoised[items])
        self.training_graph = adjacency(users, items, data.user_count, data.item_count, weights)

    def estimate(self, features: Sequence[Tensor], noisy: Tensor, timesteps: Tensor) -> Tensor:
        images = torch.unflatten(torch.stack([noisy, *features], dim=1), 2, (SIDE, -1))
        return self.unet.forward(images, timesteps).flatten(1)

    def fuse(self, denoised: Tensor, features: Sequence[Tensor]) -> Tensor:
        mixed = torch.lerp(self.network.items, denoised.to(self.denoised.dtype), self.config.denoised_share)
        fused: Tensor = self.fusion(torch.cat([mixed, *features], dim=1))
        return fused

    def loss(self, batch: Pairs) -> Tensor:
        network, features = self.network, self.network.features.forward()
        estimate_items = self.estimate_all if self.config.refreshed_share == 1 else self.estimate_some
        estimate, error = estimate_items(features)
        users, items = network.propagate(self.training_graph, self.fuse(estimate, features))
        batch_features = [rows.index_select(0, batch.items) for rows in features]
        return network.loss(batch, users, items, batch_features, network.items) + self.config.diffusion_weight * error

    def reconstruct(self, clean: Tensor, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The U-Net's estimates of these vectors from noisy copies, and their mean squared error."""
        timesteps = antithetic_timesteps(len(clean), self.process.steps, clean.device)
        estimate = self.estimate(features, self.process.corrupt(clean, timesteps)[0], timesteps)
        return estimate, F.mse_loss(estimate, clean)

    def estimate_all(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self.reconstruct(self.network.items, features)

    def estimate_some(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """A random share of the items is estimated afresh, and the others keep their latest estimates.

        With a fifth of the items drawn, each passes back five times its gradient, to stand for those left out.
        """
        clean = self.network.items
        count = math.ceil(self.config.refreshed_share * len(clean))
        drawn = torch.randperm(len(clean), device=clean.device)[:count]
        fresh, error = self.reconstruct(clean[drawn], [rows[drawn] for rows in features])
        fresh = fresh.to(self.denoised.dtype)
        self.denoised.index_copy_(0, drawn, fresh.detach())
        return self.denoised.index_add(0, drawn, fresh - fresh.detach(), alpha=len(clean) / count), error

    def denoise(self) -> None:
        noise = self.process.noise
        estimate, start = (
            partial(self.estimate, self.network.features()),
            self.process.noised(self.network.items, -1, noise),
        )
        self.denoised.copy_(sample(estimate, start, self.config.reverse_steps(), noise))

    def scorer(self) -> Scorer:
        return self.network.scorer(self.fuse(self.denoised, self.network.features()))
