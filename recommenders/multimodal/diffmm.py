"""DiffMM: Jiang et al., "DiffMM: Multi-Modal Diffusion Model for Recommendation", ACM MM 2024, arXiv 2406.11781.

One denoiser for each modality picks every user's top items. Those picks form a modality graph, and a graph
recommender learns from these graphs and the interaction graph, with a contrastive term between their views.
Diffusion never scores an item, and no gradient passes between the denoisers and the recommender.

Sampling feeds training, so an epoch's cost grows with ``inference_steps``. The picks are not masked, and the share that
is new to the user is logged as ``train/new_edges_*``.

It departs from the authors' code (HKUDS/DiffMM at fae20e6) in these ways:

- It scores with the whole modality graphs. They score with the epoch's randomly thinned ones, so that choosing an epoch
  also chooses a lucky draw.
- The epoch is chosen on validation, where theirs is chosen on test.
- It takes any number of modalities, and averages BPR over the rows that a batch really has.
- It uses softplus and log-sum-exp where their forms can overflow.

To save time without changing the result, the reverse chain runs in the denoiser's hidden space, features are mixed
before propagation, a large batch's error is found without decoding it, and the contrastive loss visits each distinct
row once.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Annotated, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import Triples, sparse_user_rows, triples
from recommenders.config import Dropout
from recommenders.diffusion.config import Beta, LinearVarianceConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.layers.embeddings import inner_products, xavier_table
from recommenders.layers.graphs import binary_rows, layer_sum, looped_adjacency, thinned
from recommenders.layers.losses import bpr, decoded_errors, info_nce
from recommenders.layers.mirror_mlp import MirrorMLP
from recommenders.layers.modalities import require_features
from recommenders.layers.norms import unit_rows
from recommenders.layers.sparse import SparseMatrix
from recommenders.layers.top import largest
from recommenders.stages import Objective, OnValidation, Pass, Scorer, Stage, Step


class DiffMMConfig(ControlConfig, LinearVarianceConfig):
    starts_from: ClassVar = "data"

    l2: NonNegativeFloat = 1e-5
    """The weight of a penalty on the squared norm of both whole id tables. It is the authors' ``reg``."""
    hidden: PositiveInt = 64
    """The width of the user and item vectors."""
    steps: Steps = 5
    first_beta: Beta = 1e-4
    denoiser_width: PositiveInt = 1000
    """The width of the denoisers' hidden layer. It is the authors' ``dims``."""
    dropout: Dropout = 0.5
    """The dropout on a denoiser's input."""
    injection_weight: NonNegativeFloat = 0.1
    """The weight of the term through which features reach a denoiser. It is the authors' ``e_loss``."""
    picks: PositiveInt = 1
    """Each user's edges in a modality graph. It is the authors' ``rebuild_k``."""
    keep_rate: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of that graph's entries that is kept for an epoch."""
    thin_when_scoring: bool = False
    """Whether to score with the thinned graph, as the authors do. That makes the validation curve noisy."""
    projection: Literal["leaky-relu", "affine"] = "leaky-relu"
    """How the features are projected. It is the authors' ``trans``."""
    layers: NonNegativeInt = 1
    """The number of propagation layers."""
    graph_weight: NonNegativeFloat = 0.2
    """The weight of the modality graphs in the main view. It is the authors' ``ris_adj_lambda``."""
    residual_weight: NonNegativeFloat = 0.5
    """The weight of the normalised residual. It is the authors' ``ris_lambda``."""
    contrast: Literal["pairs", "main"] = "pairs"
    """``pairs`` sets the modalities' views against each other, which needs two. ``main`` sets each against the main
    view. It is the authors' ``cl_method``."""
    contrast_weight: NonNegativeFloat = 0.01
    """The weight of the contrastive term. It is the authors' ``ssl_reg``."""
    temperature: PositiveFloat = 0.5
    """The temperature of the contrastive term."""


class GraphRecommender(nn.Module):
    """The part that scores. Node tables are (users + items, hidden)."""

    def __init__(self, config: DiffMMConfig, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.sizes = [data.user_count, data.item_count]
        self.features = list(data.features.values())
        self.graph = looped_adjacency(*data.edges, *self.sizes)
        self.users = xavier_table(data.user_count, config.hidden)
        self.items = xavier_table(data.item_count, config.hidden)
        self.projections = nn.ModuleList(self._projection(features.shape[1]) for features in self.features)
        self.modality_logits = nn.Parameter(torch.zeros(len(self.features)))

    def _projection(self, width: int) -> nn.Module:
        if self.config.projection == "affine":
            return nn.Linear(width, self.config.hidden)
        linear = nn.Linear(width, self.config.hidden, bias=False)
        nn.init.xavier_uniform_(linear.weight)
        return nn.Sequential(linear, nn.LeakyReLU(0.2))

    def projected_features(self) -> list[Tensor]:
        return [project(features) for project, features in zip(self.projections, self.features, strict=True)]

    def unit_features(self) -> list[Tensor]:
        return [unit_rows(features) for features in self.projected_features()]

    def main_view(self, unit_features: Sequence[Tensor], modality_graphs: Sequence[SparseMatrix]) -> Tensor:
        shares = self.modality_logits.softmax(0)
        # The shares sum to one and propagation is linear, so the features can be mixed first and propagated once.
        mixed = reduce(torch.add, map(torch.mul, shares, unit_features))
        first = self.graph @ torch.cat([self.users, mixed])
        nodes = first + self.graph @ torch.cat([first[: len(self.users)], self.items])
        identities = torch.cat([self.users, self.items])
        for share, graph in zip(self.config.graph_weight * shares, modality_graphs, strict=True):
            nodes = nodes.addcmul(graph @ identities, share)
        return layer_sum(self.graph, nodes, self.config.layers).add(unit_rows(nodes), alpha=self.config.residual_weight)

    def modality_view(self, unit_features: Tensor, modality_graph: SparseMatrix) -> Tensor:
        return layer_sum(self.graph, modality_graph @ torch.cat([self.users, unit_features]), self.config.layers)

    def loss(self, batch: Triples, modality_graphs: Sequence[SparseMatrix]) -> Tensor:
        config = self.config
        unit_features = self.unit_features()
        main = self.main_view(unit_features, modality_graphs)
        loss = bpr(*main.index_select(0, batch.nodes(len(self.users))).chunk(3))
        loss = loss + config.l2 * (self.users.square().sum() + self.items.square().sum())
        if not config.contrast_weight:
            return loss
        views = [self._unit_sides(view) for view in map(self.modality_view, unit_features, modality_graphs)]
        if config.contrast == "main":
            anchor = self._unit_sides(main)
            pairs = [(anchor, view) for view in views]
        else:
            pairs = list(combinations(views, 2))
        for first, second in pairs:
            for side, rows in enumerate([batch.users, batch.positives]):
                loss = loss + config.contrast_weight * info_nce(first[side], second[side], rows, config.temperature)
        return loss

    def _unit_sides(self, nodes: Tensor) -> Sequence[Tensor]:
        return unit_rows(nodes).split_with_sizes(self.sizes)


class DiffMM(Recommender[DiffMMConfig]):
    """Diffusion builds one user-item graph for each modality, for a contrastive graph recommender."""

    config_class = DiffMMConfig
    scenarios = ("multimodal",)
    cold_start = ("items",)
    small_settings: ClassVar = {"hidden": 32, "denoiser_width": 64, "batch_size": 512, "lr": 0.01}

    def __init__(self, config: DiffMMConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        modalities, users, items = len(data.features), data.user_count, data.item_count
        self.recommender = GraphRecommender(config, data)
        self.process = config.process()
        self.denoisers = [MirrorMLP(items, [config.denoiser_width], config.dropout) for _ in range(modalities)]
        self.add_module("denoiser", nn.ModuleList(self.denoisers))
        # The generated graphs are model state: each user's picks, and which entries survived the thinning.
        self.picks = nn.Buffer(torch.zeros(modalities, users, config.picks, dtype=torch.long))
        self.kept = nn.Buffer(torch.ones(modalities, 2 * config.picks * users + users + items, dtype=torch.bool))
        self.interactions = binary_rows(data.histories, items)

    @classmethod
    def check(cls, config: DiffMMConfig, data: TrainingData) -> None:
        require_features(data, "DiffMM")
        if config.contrast == "pairs" and config.contrast_weight and len(data.features) < 2:
            raise InputError("contrast=pairs compares two modalities, and this dataset has one. Set contrast=main.")
        if config.picks > data.item_count:
            raise InputError(f"picks={config.picks} is more than the dataset's {data.item_count} items.")

    def stages(self) -> Sequence[Stage]:
        config = self.config
        objective = partial(Objective, lr=config.lr, weight_decay=config.weight_decay)
        denoising = [
            objective(f"denoiser_{name}", partial(self.denoising_loss, index), list(self.denoisers[index].parameters()))
            for index, name in enumerate(self.data.features)
        ]
        epoch: list[Pass | Step] = [
            Step(self.freeze_signals),
            Pass(sparse_user_rows, config.batch_size, denoising),
            Step(self.rebuild_graphs),
            Pass(
                triples, config.batch_size, [objective("recommender", self.loss, list(self.recommender.parameters()))]
            ),
        ]
        return [Stage("train", epoch, OnValidation(config.check_every))]

    def freeze_signals(self) -> None:
        """What the denoisers need of the recommender, which stands still while they train."""
        self.item_signals = self.recommender.projected_features()  # one (items, hidden) for each modality
        self.user_signals = self.interactions @ self.recommender.items  # (users, hidden)

    def denoising_loss(self, modality: int, batch: tuple[Tensor, SparseMatrix]) -> Tensor:
        (users, rows), denoiser, signals = batch, self.denoisers[modality], self.item_signals[modality]
        timesteps = self.process.uniform_timesteps(len(users))
        hidden = denoiser.last_hidden(self.process.noisy_rows(rows, timesteps), timesteps)
        errors = decoded_errors(hidden, denoiser.decode, rows)
        injected = hidden @ (denoiser.decode.weight @ signals) + denoiser.decode.bias @ signals  # estimate @ signals
        injection = F.mse_loss(injected, self.user_signals[users])
        return (self.process.snr_weight[timesteps] * errors).mean() + self.config.injection_weight * injection

    def rebuild_graphs(self) -> dict[str, float]:
        """Pick each user's top items, without masking those already seen, and report how many picks are new."""
        config, histories = self.config, self.data.histories
        new = torch.zeros(len(self.denoisers), device=self.data.device)
        steps = config.reverse_steps()
        for modality, denoiser in enumerate(self.denoisers):
            chain = denoiser.reverse_chain(steps)
            for start in range(0, len(histories), config.batch_size):
                users = slice(start, start + config.batch_size)
                encoded = binary_rows(histories[users], self.data.item_count) @ denoiser.encode
                scores = chain(denoiser.core, encoded, self.process.noise)
                picks = self.picks[modality, users] = largest(scores, config.picks)[1]
                new[modality] += (~histories[users].dense(self.data.item_count, torch.bool).gather(1, picks)).sum()
        self.kept.copy_(torch.rand(self.kept.shape, device=self.data.device) < config.keep_rate)
        self.training_graphs = self.modality_graphs(thin=True)
        shares = (new / self.picks[0].numel()).tolist()
        return {f"new_edges_{name}": share for name, share in zip(self.data.features, shares, strict=True)}

    def modality_graphs(self, thin: bool) -> list[SparseMatrix]:
        data = self.data
        users = torch.arange(data.user_count, device=data.device).repeat_interleave(self.config.picks)
        graphs = [looped_adjacency(users, picks.flatten(), data.user_count, data.item_count) for picks in self.picks]
        if not thin:
            return graphs
        return [thinned(graph, kept, self.config.keep_rate) for graph, kept in zip(graphs, self.kept, strict=True)]

    def loss(self, batch: Triples) -> Tensor:
        return self.recommender.loss(batch, self.training_graphs)

    def scorer(self) -> Scorer:
        graphs = self.modality_graphs(self.config.thin_when_scoring)
        nodes = self.recommender.main_view(self.recommender.unit_features(), graphs)
        return inner_products(*nodes.split_with_sizes(self.recommender.sizes))
