"""Diff-POI: Qin et al., "A Diffusion Model for POI Recommendation", ACM TOIS 2023, arXiv 2304.07041.

The graph of a user's hops gives a user vector u. Attention over the visited venues' geographic vectors gives a
prototype, which an SDE turns into a spatial preference v. A venue scores u . its own vector + v . its geographic one.

Both samplers start from the prototype p. Both run in training too, so changing the sampler means training again. Name
the sampler beside any result.

- ``released`` is the authors' code, and the one to compare with published figures. It runs the SDE from time 0 up to 1,
  with the network s fixed at its start and one Brownian motion for all coordinates. That has the exact solution 0.00657
  p - 1.987 s(p, u) + 1.000 xi, with one scalar xi, which is used here. ``inference_steps`` then has no effect, and
  ``steps`` and ``schedule`` act only through the Fisher loss.
- ``reverse-sde`` is what the paper describes, and the one for any study of steps or schedules. It takes
  ``inference_steps`` steps from time 1 down to 0. Their Euler form, and clipping the gradient's norm at 1, are this
  project's choices.

It departs from the authors' code (Yifang-Qin/Diff-POI at 2c33e75) in these ways:

- Their evaluator hides every visited venue except the right answer, so its mask depends on the label. The harness hides
  none.
- Hops keep their fractions of a kilometre, and are counted in units of at least 0.1 km.
- A lone visit is its venue's vector, where theirs is zero.
- The noise in scoring is seeded.
"""

import math
from dataclasses import replace
from typing import ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.diffusion.continuous import ContinuousConfig, fixed_drift_sde, reverse_sde
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.noise import Noise
from recommenders.diffusion.process import Denoiser
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import sample
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import xavier
from recommenders.layers.dropout import Drop
from recommenders.layers.geography import kilometres, link_count, nearby_graph
from recommenders.layers.losses import catalogue_loss
from recommenders.layers.packing import Packing
from recommenders.layers.segments import segment_minimum, segment_softmax, segment_sum
from recommenders.memory import TRAINED_WEIGHT_BYTES
from recommenders.poi.base import CheckInConfig, CheckInRecommender, largest_batch, venue_places
from recommenders.poi.batches import CheckIns, NextVisits, query_check_ins
from recommenders.stages import Objective, Scorer

BUCKETS = 256
SHORTEST_UNIT = 0.1  # kilometres
REVERSE_CLIP_NORM = 1.0  # until the network has learnt, the reverse SDE multiplies its input by over a hundred
LINK_BYTES = 150  # while the graph is built
KEPT_VECTORS = 25  # about how many vectors the backward pass needs of each visit


class DiffPOIConfig(ControlConfig, CheckInConfig, ContinuousConfig):
    starts_from: ClassVar = "data"
    diffusion_settings: ClassVar = frozenset({"fisher_weight"})

    weight_decay: NonNegativeFloat = 1e-3
    layers: NonNegativeInt = 2
    """How many times the graph of nearby venues is convolved."""
    radius: PositiveFloat = 1.0
    """Venues within this many kilometres are linked."""
    heads: PositiveInt = 2
    """The number of attention heads, which must divide ``hidden``."""
    dropout: Dropout = 0.4
    """The dropout on the encoders' venue vectors, the states of the hop graph and the geographic vectors."""
    attention_dropout: Dropout = 0.2
    """The dropout on attention weights, and in the feed-forward layers."""
    fisher_weight: NonNegativeFloat = 0.2
    """The weight of the error in the predicted noise, beside the cross-entropy."""
    sampler: Literal["released", "reverse-sde"] = "released"
    """Whether the SDE runs as in the authors' code, or as in their paper."""
    inference_steps: PositiveInt | None = 100

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide hidden ({self.hidden})")
        return self


def uniform_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    return layer


def buckets(gaps: Tensor, rows: Tensor, count: int, least_unit: float = 0.0) -> Tensor:
    """Each gap as a whole multiple of the smallest in its history that is not zero."""
    units = segment_minimum(gaps.masked_fill(gaps <= 0, math.inf), rows, count).clamp(min=least_unit)
    return (gaps / units[rows]).clamp(0, BUCKETS - 1).long()


class HopGraph(nn.Module):
    """Each venue of a history takes a softmax-weighted sum of the venues that it was reached from or left for."""

    def __init__(self, width: int, places: Tensor) -> None:
        super().__init__()
        self.places = places
        self.by_time, self.by_distance = (nn.Parameter(xavier(BUCKETS, width)) for _ in range(2))
        self.directions = nn.Parameter(torch.empty(width, 2).uniform_(-1, 1) * math.sqrt(6 / (width + 1)))  # in, out

    def forward(self, table: Tensor, batch: CheckIns) -> Tensor:
        visits, venues = batch.visits, batch.venues
        rows = Packing(visits.lengths - 1, visits.tokens - len(visits), visits.longest - 1).rows
        before = torch.arange(len(rows), device=rows.device) + rows  # the visit that each hop leaves
        minutes, places = (batch.times / 60).floor(), self.places.index_select(0, batch.items)
        waits = buckets(minutes.diff()[before], rows, len(visits))
        lengths = buckets(kilometres(places[:-1], places[1:])[before], rows, len(visits), SHORTEST_UNIT)

        vectors = table.index_select(0, batch.venue_items)
        origins, ends = batch.venue_of_visit[before], batch.venue_of_visit[before + 1]
        left, reached = vectors.index_select(0, origins), vectors.index_select(0, ends)
        logits = (
            (left * reached) @ self.directions
            + (self.by_time @ self.directions).index_select(0, waits)
            + (self.by_distance @ self.directions).index_select(0, lengths)
        )  # (hops, 2)
        inward, outward = segment_softmax(logits.T.flatten(), torch.cat([ends, origins]), venues.tokens).view(2, -1, 1)
        alone = vectors * venues.spread(visits.lengths == 1)[:, None]
        return alone.index_add_(0, ends, inward * left).index_add_(0, origins, outward * reached)


class AttentionBlock(nn.Module):
    """The weights of multi-head attention, and the residual feed-forward layer that follows it."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, math.sqrt(heads / width)
        self.query_norm, self.norm = nn.LayerNorm(width, eps=1e-8), nn.LayerNorm(width, eps=1e-8)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight, gain=math.sqrt(1 / 2))  # as one matrix for all three would be
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.zeros_(layer.bias)
        self.drop = Drop(dropout)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, width), Drop(dropout), nn.ReLU(), nn.Linear(width, width), Drop(dropout)
        )

    def finish(self, attended: Tensor) -> Tensor:
        states = self.norm.forward(attended)
        return states.add(self.feed_forward(states))


class UserEncoder(AttentionBlock):
    """Self-attention among a history's venues, and then their mean."""

    def forward(self, states: Tensor, venues: Packing) -> Tensor:
        queries = self.query_norm(states)
        projected = torch.stack([self.query(queries), self.key(states), self.value(states)], dim=1)
        attended = venues.mix(projected.view(len(states), 3, self.heads, -1), self.attend).flatten(1)
        states = self.finish(queries + self.output(attended))
        return segment_sum(states, venues.rows, len(venues)) / venues.lengths[:, None]

    def attend(self, grid: Tensor, real: Tensor) -> Tensor:
        query, key, value = (part.transpose(1, 2) for part in grid.unbind(2))  # (histories, heads, venues, head width)
        hidden = torch.zeros_like(real, dtype=grid.dtype).masked_fill_(~real, -math.inf)[:, None, None]
        weights = torch.add(hidden, query @ key.mT, alpha=self.scale).softmax(3)
        return (self.drop.forward(weights) @ value).transpose(1, 2)


class PrototypeEncoder(AttentionBlock):
    """The user vector attends to the geographic vectors of all visits."""

    def forward(self, users: Tensor, geographic: Tensor, batch: CheckIns) -> Tensor:
        count = len(users)
        # Each head's key map moves to its one query, and its value map to after the sum, so no visit is projected.
        keys, values = (layer.weight.view(self.heads, -1, users.shape[1]) for layer in (self.key, self.value))
        queries = self.query(self.query_norm(users)).view(count, self.heads, -1) * self.scale
        probes = torch.einsum("qhk,hkd->qhd", queries, keys)
        pooled, shares = torch.zeros_like(probes), probes.new_zeros(count, self.heads, 1)
        for members, cells, real in batch.visits.newest_first():
            visited = F.embedding(batch.items[cells], geographic)  # (histories, visits, width)
            logits = probes.index_select(0, members) @ visited.mT
            weights = self.drop(logits.masked_fill(~real[:, None], -math.inf).softmax(2))
            pooled.index_copy_(0, members, weights @ visited)
            shares.index_copy_(0, members, weights.sum(2, keepdim=True).to(shares.dtype))  # 1, but for dropout
        attended = torch.einsum("qhd,hkd->qhk", pooled, values) + shares * self.value.bias.view(self.heads, -1)
        return self.finish(self.output(attended.flatten(1)))


class ScoreNetwork(nn.Module):
    """Two layers on a state and a user vector. It is not told the time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = uniform_linear(2 * width, width), uniform_linear(width, width)

    def given(self, users: Tensor) -> Denoiser:
        on_state, on_user = self.first.weight.T.chunk(2)
        condition = torch.addmm(self.first.bias, users.detach(), on_user)
        return lambda state, _: self.second(torch.addmm(condition, state, on_state).relu())


class DiffPOI(CheckInRecommender[DiffPOIConfig]):
    """Graphs of hops and of nearby venues, with a spatial preference drawn from an SDE."""

    config_class = DiffPOIConfig
    cold_start = ("users",)
    small_settings: ClassVar = {
        "hidden": 16, "history": 3, "layers": 1, "radius": 0.3, "dropout": 0.0, "attention_dropout": 0.0,
        "lr": 0.02, "batch_size": 1500,
    }  # fmt: skip

    def __init__(self, config: DiffPOIConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width, places = config.hidden, venue_places(data)
        self.table = nn.Parameter(xavier(data.item_count, width))
        self.drop = Drop(config.dropout)
        self.hops = HopGraph(width, places)
        self.user_encoder = UserEncoder(width, config.heads, config.attention_dropout)
        self.nearby = nearby_graph(places, config.radius)
        self.convolutions = nn.ModuleList(uniform_linear(width, width) for _ in range(config.layers))
        self.prototype_encoder = PrototypeEncoder(width, config.heads, config.attention_dropout)
        self.score_network = ScoreNetwork(width)
        self.process = config.process("noise")
        self.query_noise = QueryNoise(config.noise)
        self.released = config.sampler == "released" or not config.diffusion
        self.sde = fixed_drift_sde() if self.released else reverse_sde(config.schedule, config.network_calls())
        if not config.diffusion:  # the same map of the prototype, less the Brownian motion
            self.sde = [step._replace(move=step.move._replace(noise=0.0)) for step in self.sde]

    @classmethod
    def memory_needed(cls, config: DiffPOIConfig, data: TrainingData) -> int:
        examples, visits = largest_batch(config, data)
        calls = 1 if config.sampler == "released" else config.network_calls()
        vectors = examples * (visits * KEPT_VECTORS + 3 * calls) + data.item_count * 4 * (config.layers + 1)
        weights = config.hidden * (data.item_count + (15 + config.layers) * config.hidden)
        links = link_count(venue_places(data), config.radius)
        return weights * TRAINED_WEIGHT_BYTES + 4 * config.hidden * vectors + LINK_BYTES * links

    def objective(self) -> Objective:
        return replace(super().objective(), clip_norm=None if self.released else REVERSE_CLIP_NORM)

    def geographic(self, table: Tensor) -> Tensor:
        """The mean of the table and of each layer's output."""
        total = table
        for convolution in self.convolutions:
            table = F.leaky_relu(self.nearby @ convolution(table))
            total = total + table
        return self.drop.forward(total / (len(self.convolutions) + 1))

    def encode(self, batch: CheckIns, table: Tensor, geographic: Tensor) -> tuple[Tensor, Tensor]:
        """The user vectors and the prototypes."""
        users = self.user_encoder(self.drop(self.hops(table, batch)), batch.venues)
        return users, self.prototype_encoder(users.detach(), geographic, batch)

    def preferences(self, network: Denoiser, prototypes: Tensor, noise: Noise) -> Tensor:
        """In the released sampler all coordinates share one Brownian motion."""
        return sample(network, prototypes, self.sde, (lambda like: noise(like[:, :1])) if self.released else noise)

    def losses(self, batch: NextVisits) -> tuple[Tensor, Tensor]:
        """The cross-entropy, and the Fisher loss at one time below 1."""
        table = self.drop(self.table)
        geographic = self.geographic(table)
        users, prototypes = self.encode(batch.before, table, geographic)
        network = self.score_network.given(users)
        states = torch.cat([users, self.preferences(network, prototypes, self.process.noise)], dim=1)
        ranking = catalogue_loss(states, torch.cat([self.table, geographic], dim=1), batch.targets)
        if not self.config.diffusion:  # there is no noise to predict
            return ranking, ranking.new_zeros(())
        timesteps = torch.randint(self.config.steps - 1, (1,), device=users.device).expand(len(users))
        noisy, noise = self.process.corrupt(geographic.index_select(0, batch.targets), timesteps)
        return ranking, F.mse_loss(network(noisy, timesteps), noise)

    def loss(self, batch: NextVisits) -> Tensor:
        ranking, fisher = self.losses(batch)
        return ranking + self.config.fisher_weight * fisher

    def scorer(self) -> Scorer:
        geographic = self.geographic(self.table)
        candidates = torch.cat([self.table, geographic], dim=1)

        def score(queries: Queries) -> Tensor:
            users, prototypes = self.table.new_zeros(2, len(queries), self.config.hidden)
            for rows, batch in query_check_ins(queries, len(candidates), self.config.history):
                users[rows], prototypes[rows] = self.encode(batch, self.table, geographic)
            noise = self.query_noise.for_queries(queries)
            preferences = self.preferences(self.score_network.given(users), prototypes, noise)
            return torch.cat([users, preferences], dim=1) @ candidates.T

        return score
