"""CCDRec: Yang et al., "Curriculum Conditioned Diffusion for Multimodal Recommendation", AAAI 2025.

One attention head denoises an item's id vector, given its projected features, and the estimate is mixed into FREEDOM,
a graph recommender with a frozen item-item graph. States from ever later in the reverse process choose ever harder
negatives as training goes on.

This is the FREEDOM variant, the only one that the authors released (Yimeng-yang/CCDRec at 4be16f3). It departs from
their code in these ways:

- An item that a batch repeats is diffused once, and the gradient is that of the loss. They keep one estimate of a
  repeated item, and yet every copy receives that estimate's whole gradient. Popular items repeat in most batches, so
  the gap is about a third of the gradient, and up to half for single tensors on TikTok. Their best settings may
  therefore not be the best here.
- The curriculum goes on whatever the pruning and validation settings.
- A hard negative that the user has seen, or that cannot be had, gives way to the uniform one. With fewer than 100 items
  there are no hard negatives.
- Each modality is one token and one graph, however many there are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import Triples, triples
from recommenders.config import Share
from recommenders.diffusion.config import LinearBetaConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.process import Denoiser
from recommenders.diffusion.samplers import trajectory
from recommenders.diffusion.timesteps import antithetic_timesteps
from recommenders.inputs import TrainingData
from recommenders.layers.dense import ddpm_time_code, xavier
from recommenders.layers.embeddings import inner_products, xavier_table
from recommenders.layers.graphs import adjacency, draw_edges, layer_mean
from recommenders.layers.losses import bpr
from recommenders.layers.modalities import ItemFeatures, item_graph, nearest_items, require_features
from recommenders.layers.sparse import SparseMatrix
from recommenders.stages import Objective, OnValidation, Pass, Scorer, Stage, Step

POOL_LEVELS = (0.75, 0.5, 0.25, 0.0)  # the share of the reverse process that is left when each pool is taken


class CCDRecConfig(ControlConfig, LinearBetaConfig):
    starts_from: ClassVar = "data"
    diffusion_settings: ClassVar = frozenset({"first_pool_epochs", "pool_epochs"})  # a control's pools are all alike

    lr: PositiveFloat = 5e-4
    batch_size: PositiveInt = 512
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    hidden: Annotated[int, Field(ge=4, multiple_of=2)] = 64
    """The width of the user and item vectors."""
    steps: Steps = 20
    layers: NonNegativeInt = 2
    """The number of propagation layers."""
    keep_rate: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of edges that is kept for an epoch. The authors' ``dropout`` is 1 less this."""
    neighbours: PositiveInt = 10
    """Each item's neighbours in each modality's graph, itself included. An item with all-zero features has only itself.
    """
    image_weight: Share = 0.1
    """The weight of the graph of the modality named ``image``. The others share the rest, or all of it if there is no
    image."""
    train_features: bool = True
    """Whether the feature tables are parameters, as in the authors' code. False saves memory, and changes the model."""
    diffusion_weight: NonNegativeFloat = 0.5
    """The weight of the denoising loss."""
    denoised_share: Share = 0.5
    """The share of the denoised vector, against the id vector."""
    hard_weight: Share = 0.8
    """The weight of the ranking loss on hard negatives, against that on uniform ones."""
    first_pool_epochs: NonNegativeInt = 5
    """The epochs for which the first pool of hard negatives serves, after one epoch of uniform ones."""
    pool_epochs: NonNegativeInt = 5
    """The epochs for which each of the next two pools serves."""
    curriculum_end: NonNegativeInt = 30
    """The fully denoised items serve until this epoch, and the model's own vectors after it."""
    warm_up_epochs: NonNegativeInt = 30
    """Epochs that use up no patience. They carry a short patience over some twenty opening epochs near popularity, and
    change nothing at the default one. The authors have 0."""

    earlier_values: ClassVar = {"warm_up_epochs": 0}

    def pool(self, epoch: int) -> int | None:
        """The pool of a zero-based epoch. The first has none, and one past the last stands for the final vectors."""
        ends = [self.first_pool_epochs + stretch * self.pool_epochs for stretch in range(3)] + [self.curriculum_end]
        return next((pool for pool, end in enumerate(ends) if epoch <= end), len(ends)) if epoch else None


@dataclass(frozen=True)
class CountedTriples(Triples):
    items: Tensor  # the distinct positives and negatives
    counts: Tensor  # of each
    events: int  # in the users' histories

    @classmethod
    def of(cls, batch: Triples, data: TrainingData) -> Self:
        items, counts = torch.unique(torch.cat([batch.positives, batch.negatives]), return_counts=True)
        events = int(data.histories[batch.users].lengths.sum())
        return cls(batch.users, batch.positives, batch.negatives, items, counts, events)


def counted_triples(data: TrainingData, batch_size: int) -> Iterator[CountedTriples]:
    """All are counted before the first step, since counting waits for the device."""
    return iter([CountedTriples.of(batch, data) for batch in triples(data, batch_size)])


class TokenAttention(nn.Module):
    """One head over an item's tokens: its noisy vector, the time and each modality. The mean output estimates x_0."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.cat([xavier(width, width) for _ in ("queries", "keys", "values")], dim=1))

    def given(self, features: Sequence[Tensor]) -> Denoiser:
        constant = self._project(features)

        def estimate(noisy: Tensor, timesteps: Tensor) -> Tensor:
            varying = self._project([noisy, ddpm_time_code(timesteps, noisy.shape[1], noisy.dtype)])
            queries, keys, values = torch.cat([varying, constant], dim=1).chunk(3, dim=2)
            attention = torch.softmax(queries @ keys.mT / noisy.shape[1] ** 0.5, dim=2)
            return (attention.mean(1)[:, :, None] * values).sum(1)

        return estimate

    def _project(self, tokens: Sequence[Tensor]) -> Tensor:
        return F.layer_norm(torch.stack(list(tokens), dim=1), [len(self.weight)]) @ self.weight


class CCDRec(Recommender[CCDRecConfig]):
    """FREEDOM with denoised item vectors, and a curriculum of negatives from the reverse process."""

    config_class = CCDRecConfig
    scenarios = ("multimodal",)
    cold_start = ("items",)
    small_settings: ClassVar = {
        "hidden": 16,
        "steps": 5,
        "batch_size": 1024,
        "lr": 0.01,
        "first_pool_epochs": 1,
        "pool_epochs": 1,
    }

    def __init__(self, config: CCDRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.users, self.items = (
            xavier_table(data.user_count, config.hidden),
            xavier_table(data.item_count, config.hidden),
        )
        self.features = ItemFeatures(data, lambda width: nn.Linear(width, config.hidden), config.train_features)
        self.denoiser = TokenAttention(config.hidden)
        self.process = config.process()
        self.graph = adjacency(*data.edges, data.user_count, data.item_count)
        self.nearest = nn.Buffer(torch.stack([nearest_items(raw, config.neighbours) for raw in data.features.values()]))
        self.pools = nn.Buffer(self.items.detach().repeat(len(POOL_LEVELS), 1, 1))  # the last is the denoised items
        self.epoch = nn.Buffer(torch.tensor(0))

    @classmethod
    def check(cls, config: CCDRecConfig, data: TrainingData) -> None:
        require_features(data, "CCDRec")

    @classmethod
    def memory_needed(cls, config: CCDRecConfig, data: TrainingData) -> int:
        return ItemFeatures.bytes_needed(data, config.train_features)

    def stages(self) -> Sequence[Stage]:
        config = self.config
        objective = Objective("train", self.loss, list(self.parameters()), config.lr, config.weight_decay, l2=config.l2)
        epoch: list[Pass | Step] = [
            Step(self.begin),
            Pass(counted_triples, config.batch_size, [objective]),
            Step(self.refresh),
        ]
        return [Stage("train", epoch, OnValidation(config.check_every, warm_up=config.warm_up_epochs))]

    def item_graph(self) -> SparseMatrix:
        return item_graph(self.nearest, list(self.data.features), self.config.image_weight)

    def begin(self) -> None:
        data = self.data
        self.training_graph = adjacency(
            *draw_edges(*data.edges, self.config.keep_rate), data.user_count, data.item_count
        )
        self.similar_items = self.item_graph()
        self.pool = self.config.pool(int(self.epoch))

    def refresh(self) -> None:
        steps, noise = self.config.reverse_steps(), self.process.noise
        start = self.process.noised(self.items, -1, noise)
        for taken, state in enumerate(trajectory(self.denoiser.given(self.features()), start, steps, noise)):
            for pool, level in zip(self.pools, POOL_LEVELS, strict=True):
                if len(steps) - taken == int(level * (len(steps) - 1)):
                    pool.copy_(state)
        self.epoch.add_(1)

    def propagate(self, graph: SparseMatrix, first_items: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        nodes = layer_mean(graph, torch.cat([self.users, first_items]), self.config.layers)
        users, items = nodes.split_with_sizes([len(self.users), len(self.items)])
        return users, items + context

    def loss(self, batch: CountedTriples) -> Tensor:
        config, diffused, counts = self.config, batch.items, batch.counts
        clean = self.items.index_select(0, diffused)
        timesteps = antithetic_timesteps(len(clean), self.process.steps, clean.device)
        estimate = self.denoiser.given(self.features(diffused))(self.process.corrupt(clean, timesteps)[0], timesteps)
        diffusion: Tensor = (counts * (estimate - clean).square().mean(1)).sum() / counts.sum()

        context = self.similar_items @ self.items
        mixed = torch.lerp(context.index_select(0, diffused), estimate.to(context.dtype), config.denoised_share)
        users, items = self.propagate(self.training_graph, context.index_copy(0, diffused, mixed), context)
        chosen = torch.cat([batch.positives, batch.negatives, self.hard_negatives(batch, items.detach())])
        users, (positives, uniform, hard) = users.index_select(0, batch.users), items.index_select(0, chosen).chunk(3)
        ranking = torch.lerp(bpr(users, positives, uniform), bpr(users, positives, hard), config.hard_weight)
        return ranking + config.diffusion_weight * diffusion

    def hard_negatives(self, batch: CountedTriples, final_items: Tensor) -> Tensor:
        """Of a random tenth of the items, one of the unseen tenth that are most like the positive in the pool."""
        count, device = self.data.item_count - self.data.new_items, self.data.device
        if self.pool is None or count < 100:
            return batch.negatives
        pool = self.pools[self.pool] if self.pool < len(self.pools) else final_items
        candidates = torch.randint(count, (count // 10,), device=device)
        seen = self.data.histories[batch.users].dense(count, torch.bool, batch.events)[:, candidates]
        closest = (pool[batch.positives] @ pool[candidates].T).masked_fill_(seen, -torch.inf).topk(count // 100).indices
        picked = closest.gather(1, torch.randint(count // 100, (len(closest), 1), device=device))
        return torch.where(seen.gather(1, picked)[:, 0], batch.negatives, candidates[picked[:, 0]])

    def scorer(self) -> Scorer:
        context = self.item_graph() @ self.items
        mixed = torch.lerp(context, self.pools[-1], self.config.denoised_share)
        return inner_products(*self.propagate(self.graph, mixed, context))
