"""DDRM: Zhao et al., "Denoising Diffusion Recommender Model", SIGIR 2024, arXiv 2401.06982.

A backbone's user and item vectors are trained and frozen. Two networks then learn to denoise a pair's vectors, each
given the other clean. To score, the mean vector of the user's items is noised and denoised into an ideal item.

It departs from the authors' code (Polaris-JZ/DDRM at ad4034c) in these ways:

- They ship their backbones as checkpoints. Here the stage ``backbone`` trains one on the same training rows, until its
  own validation score stops improving. A run's time and epochs count both stages.
- With ``layers=0`` the backbone is matrix factorisation, with no propagation at all.
- Scoring takes T reverse steps, where theirs often takes more. ``extra_steps`` restores those.
- An empty history starts from zero, all validation users are used, and the noise in scoring is seeded.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.batches import Triples, triples, triples_by_user
from recommenders.config import Dropout, Share
from recommenders.diffusion.config import LinearVarianceConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import ReverseStep, sample
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.embeddings import GraphEmbeddings
from recommenders.layers.graphs import binary_rows
from recommenders.layers.mirror_mlp import Activation, MirrorMLP
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import SCORING, Objective, OnValidation, Pass, Scorer, Stage, Step


class DDRMConfig(ControlConfig, LinearVarianceConfig):
    """``lr`` is the denoisers' rate."""

    starts_from: ClassVar = "data"
    diffusion_settings: ClassVar = frozenset({"extra_steps"})

    hidden: PositiveInt = 64
    """The width of the backbone's vectors."""
    layers: NonNegativeInt = 3
    """The backbone's propagation layers. It is LightGCN or, with 0, matrix factorisation."""
    l2: NonNegativeFloat = 1e-4
    """The weight of the backbone's penalty."""
    backbone_lr: PositiveFloat = 1e-3
    """The backbone's learning rate."""
    batch_size: PositiveInt = 2048
    steps: Steps = 2
    noise_scale: PositiveFloat = 5e-3
    noise_min: NonNegativeFloat = 5e-3
    noise_max: PositiveFloat = 0.01
    denoiser_width: PositiveInt = 600
    """The width of the denoisers' outer hidden layers."""
    bottleneck: PositiveInt = 200
    """The width of their middle layer."""
    activation: Activation = "tanh"
    """The denoisers' activation."""
    dropout: Dropout = 0.5
    """The dropout on a denoiser's input."""
    reconstruction_weight: Share = 0.1
    """The weight of the denoising error, against the ranking loss. It is the authors' ``alpha``."""
    confidence_power: NonNegativeFloat = 0.2
    """A triple's weight is the sigmoid of its positive score, to this power. It is the authors' ``beta``."""
    extra_steps: NonNegativeInt = 0
    """Reverse steps beyond T, under untrained time codes. The authors take 12 on ML-1M and 7 on Yelp."""

    def reverse_steps(self) -> list[ReverseStep]:
        """Any extra steps come first. They move as the noisiest does, under time codes that were never trained."""
        steps, extras = super().reverse_steps(), range(self.extra_steps if self.diffusion else 0)
        return [ReverseStep(self.steps + extra, steps[0].move) for extra in reversed(extras)] + steps


BACKBONE_SETTINGS = {"hidden", "layers", "l2", "backbone_lr", "batch_size"}
SCORING_SETTINGS = {"inference_steps", "sampler", "extra_steps"}


class DDRM(Recommender[DDRMConfig]):
    """Diffusion over the frozen vectors of a pre-trained recommender."""

    config_class = DDRMConfig
    scenarios = COLLABORATIVE
    small_settings: ClassVar = {
        "hidden": 16, "layers": 1, "denoiser_width": 32, "bottleneck": 32, "batch_size": 1024,
        "lr": 0.01, "backbone_lr": 0.02,
    }  # fmt: skip
    affects: ClassVar = {
        setting: SCORING if setting in SCORING_SETTINGS else "denoisers"
        for setting in DDRMConfig.model_fields
        if setting not in BACKBONE_SETTINGS
    }

    def __init__(self, config: DDRMConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.backbone = GraphEmbeddings(data, config.hidden, config.layers, initial_deviation=0.1)
        widths = [config.bottleneck, config.denoiser_width]
        network = partial(MirrorMLP, config.hidden, widths, config.dropout, config.activation, condition=config.hidden)
        self.user_denoiser, self.item_denoiser = network(), network()
        self.process = config.process()
        self.query_noise = QueryNoise(config.noise)

    def stages(self) -> Sequence[Stage]:
        config, backbone = self.config, self.backbone
        ranking = Objective("backbone", partial(backbone.loss, l2=config.l2), [backbone.table], config.backbone_lr)
        weights = [*self.user_denoiser.parameters(), *self.item_denoiser.parameters()]
        denoising = Objective("denoisers", self.loss, weights, config.lr, config.weight_decay)
        return [
            Stage(
                "backbone",
                [Pass(triples, config.batch_size, [ranking])],
                OnValidation(scorer=backbone.scorer),
                product=backbone,
            ),
            Stage(
                "denoisers",
                [Step(self.freeze_backbone), Pass(triples_by_user, config.batch_size, [denoising])],
                OnValidation(config.check_every),
            ),
        ]

    def freeze_backbone(self) -> None:
        self.frozen = self.backbone.nodes().detach()

    def loss(self, batch: Triples) -> Tensor:
        config = self.config
        users, items, negatives = self.frozen[batch.nodes(self.data.user_count)].chunk(3)
        timesteps = self.process.uniform_timesteps(len(users))
        new_users = self.user_denoiser(self.process.corrupt(users, timesteps)[0], timesteps, items)
        new_items = self.item_denoiser(self.process.corrupt(items, timesteps)[0], timesteps, users)
        positive = (new_users * new_items).sum(1)
        ranking = F.softplus((new_users * negatives).sum(1) - positive)
        reconstruction = ((new_users - users).square() + (new_items - items).square()).mean(1) / 2
        confidence = torch.exp(config.confidence_power * F.logsigmoid(positive.detach()))
        return (confidence * torch.lerp(ranking, reconstruction, config.reconstruction_weight)).mean()

    def scorer(self) -> Scorer:
        users, items = self.backbone.nodes().split_with_sizes(self.backbone.sizes)
        steps = self.config.reverse_steps()

        def score(queries: Queries) -> Tensor:
            rows, noise = binary_rows(queries.histories, len(items)), self.query_noise.for_queries(queries)
            mean_item = rows @ items / rows.row_sums().clamp(min=1)[:, None]
            denoise = partial(self.item_denoiser.forward, condition=users[queries.users])
            return sample(denoise, self.process.noised(mean_item, -1, noise), steps, noise) @ items.T

        return score
