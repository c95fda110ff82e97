"""L-DiffRec: Wang et al., "Diffusion Recommender Model", SIGIR 2023, arXiv 2304.04971.

DiffRec in the latent space of a variational autoencoder. The items are clustered, and each group's part of a user's row
is encoded into latent coordinates of its own. One layer decodes the denoised vector, and all is trained together.

The authors (YiyanXu/DiffRec at d35a6c6) cluster LightGCN vectors that they ship as a file. Here LightGCN is the first
stage, on the training rows, and k-means is seeded. An item keeps its place in the scores, where theirs are in the order
of the groups.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from scipy.cluster.vq import kmeans, vq
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import sparse_rows, triples
from recommenders.config import Dropout
from recommenders.diffusion.config import Beta, LinearVarianceConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import sample
from recommenders.diffusion.timesteps import ImportanceSampler
from recommenders.errors import InputError
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import Affine, xavier
from recommenders.layers.embeddings import GraphEmbeddings
from recommenders.layers.graphs import binary_rows
from recommenders.layers.mirror_mlp import MirrorMLP
from recommenders.layers.sparse import SparseMatrix
from recommenders.memory import autoencoder_bytes
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import SCORING, After, Objective, OnValidation, Pass, Stage, Step

LIGHTGCN_WIDTH, LIGHTGCN_LAYERS, LIGHTGCN_L2, LIGHTGCN_BATCH = 64, 3, 1e-4, 8192
KL_UPDATES = 200  # the weight of the KL term rises by 1 in so many updates, until it reaches its cap
DIFFUSION_EPOCHS, LEAST_DIFFUSION_WEIGHT = 500, 0.005  # that of the diffusion falls towards 0 over so many epochs


class LDiffRecConfig(ControlConfig, LinearVarianceConfig):
    starts_from: ClassVar = "data"

    lr: PositiveFloat = 1e-3
    """The autoencoder's learning rate."""
    denoiser_lr: PositiveFloat = 5e-4
    """The denoiser's learning rate."""
    batch_size: PositiveInt = 400
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: PositiveInt = 300
    """The latent width."""
    denoiser_width: PositiveInt = 300
    """The width of the denoiser's hidden layer."""
    groups: PositiveInt = 2
    """The number of groups of items. One group needs no backbone."""
    backbone_lr: PositiveFloat = 0.01
    """LightGCN's learning rate. It is this project's choice, since its vectors only sort the items into groups."""
    backbone_epochs: PositiveInt = 30
    """LightGCN's epochs, which are also this project's choice."""
    row_dropout: Dropout = 0.1
    """The dropout on the row, which is then also the target."""
    dropout: Dropout = 0.5
    """The dropout on the denoiser's input."""
    kl_cap: NonNegativeFloat = 0.3
    """The KL term's weight rises by 1/200 an update, up to this."""
    diffusion_weight: NonNegativeFloat = 0.03
    """The weight of the denoising loss. It falls evenly towards 0 over 500 epochs, and stops at 0.005."""
    steps: Steps = 40
    noise_scale: PositiveFloat = 5e-3
    noise_min: NonNegativeFloat = 5e-3
    first_beta: Beta | None = None
    """Pins the variance that the first step adds. Unlike DiffRec's, its authors' code does not pin it."""

    @model_validator(mode="after")
    def _each_group_has_a_coordinate(self) -> Self:
        if self.groups > self.hidden:
            raise ValueError(f"groups ({self.groups}) cannot exceed hidden ({self.hidden})")
        return self


class GroupEncoder(nn.Module):
    """One tanh layer for each group of items. They are held as one matrix, whose other entries are masked."""

    def __init__(self, items: int, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(xavier(items, 2 * width)), nn.Parameter(torch.zeros(2 * width))
        self.item_groups = nn.Buffer(torch.zeros(items, dtype=torch.long))
        self.latent_groups = nn.Buffer(torch.zeros(width, dtype=torch.long))

    def assign(self, item_groups: Tensor) -> None:
        """Give each group its share of the coordinates, and the initial weights of a layer of that size."""
        (items, outputs), width = self.weight.shape, len(self.latent_groups)
        sizes = torch.bincount(item_groups)
        widths = (width * sizes // items).clamp(min=1)
        widths[-1] = width - widths[:-1].sum()
        while widths[-1] < 1:  # many tiny groups have taken the last one's share
            widths[widths.argmax()] -= 1
            widths[-1] += 1
        self.item_groups.copy_(item_groups)
        self.latent_groups.copy_(torch.repeat_interleave(widths))
        self.weight.mul_(self._mask() * ((items + outputs) / (sizes + 2 * widths)).sqrt()[item_groups, None])

    def _mask(self) -> Tensor:
        return self.item_groups[:, None] == self.latent_groups.repeat(2)

    def forward(self, rows: SparseMatrix) -> tuple[Tensor, ...]:
        """The mean and the log-variance of each row's latent vector."""
        return torch.tanh(rows @ (self.weight * self._mask()) + self.bias).chunk(2, dim=1)


class LDiffRec(Recommender[LDiffRecConfig]):
    """DiffRec in the latent space of a variational autoencoder."""

    config_class = LDiffRecConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    small_settings: ClassVar = {
        "hidden": 32, "denoiser_width": 32, "steps": 3, "batch_size": 50, "backbone_epochs": 2, "dropout": 0.1,
        "lr": 0.01, "denoiser_lr": 0.005,
    }  # fmt: skip
    affects: ClassVar = {
        setting: SCORING if setting in ("inference_steps", "sampler") else "train"
        for setting in LDiffRecConfig.model_fields
        if setting not in ("backbone_lr", "backbone_epochs", "groups")
    }

    def __init__(self, config: LDiffRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.backbone = GraphEmbeddings(data, LIGHTGCN_WIDTH, LIGHTGCN_LAYERS, initial_deviation=0.1)
        self.encoder = GroupEncoder(data.item_count, config.hidden)
        self.denoiser = MirrorMLP(config.hidden, [config.denoiser_width], config.dropout)
        self.decoder = Affine(config.hidden, data.item_count)
        nn.init.zeros_(self.decoder.bias)
        self.process = config.process()
        self.importance = ImportanceSampler(self.process.steps)
        self.query_noise = QueryNoise(config.noise)
        self.epochs, self.updates = nn.Buffer(torch.tensor(0)), nn.Buffer(torch.tensor(0))

    @classmethod
    def check(cls, config: LDiffRecConfig, data: TrainingData) -> None:
        if config.groups > data.item_count:
            raise InputError(f"groups={config.groups} is more than the dataset's {data.item_count} items.")

    @classmethod
    def memory_needed(cls, config: LDiffRecConfig, data: TrainingData) -> int:
        return autoencoder_bytes(data, 2 * config.hidden, config.batch_size)

    def stages(self) -> Sequence[Stage]:
        config, backbone = self.config, self.backbone
        weights = [*self.encoder.parameters(), *self.decoder.parameters(), *self.denoiser.parameters()]
        apart = [(list(self.denoiser.parameters()), config.denoiser_lr)]
        objective = Objective(
            "train", self.loss, weights, config.lr, config.weight_decay, l2=config.l2, other_lrs=apart
        )
        epoch: list[Pass | Step] = [Step(self.begin), Pass(sparse_rows, config.batch_size, [objective])]
        train = Stage("train", epoch, OnValidation(config.check_every))
        if config.groups == 1:
            return [train]
        ranking = Objective("backbone", partial(backbone.loss, l2=LIGHTGCN_L2), [backbone.table], config.backbone_lr)
        pretrain = [Pass(triples, LIGHTGCN_BATCH, [ranking])]
        return [Stage("backbone", pretrain, After(config.backbone_epochs), product=backbone), train]

    def begin(self) -> None:
        if not self.epochs and self.config.groups > 1:
            vectors = self.backbone.nodes()[self.data.user_count :].cpu().numpy()
            centres, _ = kmeans(vectors, self.config.groups, iter=1, seed=int(torch.randint(2**31, (), device="cpu")))
            self.encoder.assign(torch.from_numpy(vq(vectors, centres)[0]).to(self.encoder.item_groups))
        self.epochs.add_(1)

    def loss(self, whole_rows: SparseMatrix) -> Tensor:
        config, count = self.config, whole_rows.shape[0]
        rows = whole_rows.with_values(F.dropout(whole_rows.values, config.row_dropout, self.training))
        mean, log_variance = self.encoder(rows)
        latent = mean + torch.randn_like(mean) * torch.exp(log_variance / 2)
        divergence = (log_variance.exp() + mean.square() - 1 - log_variance).sum() / (2 * count)

        timesteps, importance = self.importance.draw(count)
        estimate = self.denoiser(self.process.corrupt(latent, timesteps)[0], timesteps)
        errors = self.process.snr_weight[timesteps] * (estimate - latent).square().mean(1)
        self.importance.record(timesteps, errors)
        likelihood = (F.log_softmax(self.decoder(estimate), dim=1)[rows.rows, rows.columns] * rows.values).sum() / count

        kl_weight = (self.updates / KL_UPDATES).clamp(max=config.kl_cap)
        falling = config.diffusion_weight * (1 - (self.epochs - 1) / DIFFUSION_EPOCHS)
        self.updates.add_(1)
        diffusion = falling.clamp(min=LEAST_DIFFUSION_WEIGHT) * (importance * errors).mean()
        loss: Tensor = kl_weight * divergence + diffusion - likelihood
        return loss

    def score(self, queries: Queries) -> Tensor:
        mean, _ = self.encoder(binary_rows(queries.histories, self.data.item_count))
        noise = self.query_noise.for_queries(queries)
        return self.decoder.forward(sample(self.denoiser, mean, self.config.reverse_steps(), noise))
