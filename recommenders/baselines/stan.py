"""STAN: Luo, Liu and Liu, "Spatio-Temporal Attention Network for Next Location Recommendation", WWW 2021.

A visit is the sum of its user's, its venue's and its hour of the week's vectors. One attention layer, biased by a
function b of the distance and the time between two visits, gives each a state S_j. With a weight w_j for each age,

    score(c) = sum over visits j of w_j (e_c . S_j) b(distance from c to j, time since j).

It follows the authors' code (yingtaoluo/Spatial-Temporal-Attention-Network-for-POI-Recommendation at 8b82f28), whose
matching layer differs from the paper's. It departs from that code in these ways:

- A batch has 256 examples, where theirs has one. Their ``negatives`` and ``initial_deviation`` then leave it much
  weaker than it can be, so those defaults were chosen on the validation rows of nyc-10core. ``--preset authors``
  restores the two values, and leaves the batch size.
- Padding gets no attention, and w is indexed by a visit's recency, where theirs goes by its slot.
- The bounds of b come from training rows, and a negative is any venue but the target.
- All users are evaluated, with frozen weights.

Ranking costs a pass over the catalogue for each distinct venue of a history, so a validation can take as long as an
epoch.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.errors import InputError
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.geography import diameter, kilometres
from recommenders.layers.neighbours import blocks
from recommenders.memory import TRAINED_WEIGHT_BYTES
from recommenders.poi.base import CheckInConfig, CheckInRecommender, largest_batch, venue_places
from recommenders.poi.batches import CheckIns, NextVisits, query_check_ins

WEEK = 168  # hours


class STANConfig(CheckInConfig):
    lr: PositiveFloat = 3e-3
    batch_size: PositiveInt = 256
    """The number of examples in a training batch. The authors' is 1."""
    hidden: PositiveInt = 50
    negatives: PositiveInt = 100
    """The number of other venues drawn for each example. The authors' is 10."""
    initial_deviation: PositiveFloat = 0.1
    """The deviation at which the tables and the interval vectors start. The authors' is 1."""
    query_time: Literal["given", "last-visit"] = "given"
    """``given`` tells it the time of the visit that it predicts. ``last-visit`` uses the latest check-in's instead."""


class Grid(NamedTuple):
    """Histories of like length, newest visit first."""

    members: Tensor  # (histories,): their rows in the batch
    cells: Tensor  # (histories, visits): places among the batch's visits
    states: Tensor  # (histories, visits, width): w_j S_j, and zero in padding
    places: Tensor  # (histories, visits, 3)
    waits: Tensor  # (histories, visits): hours from each visit to the one that is predicted


def whole_hours(seconds: Tensor) -> Tensor:
    return (seconds / 3600).floor().long()


class STAN(CheckInRecommender[STANConfig]):
    """Attention over a user's visits, weighted by the distances and times between them."""

    config_class = STANConfig
    small_settings: ClassVar = {"hidden": 16, "history": 4, "lr": 0.02, "batch_size": 1500, "initial_deviation": 0.1}

    def __init__(self, config: STANConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.users, self.venues, self.hours, self.bounds = (
            nn.Parameter(torch.randn(rows, config.hidden) * config.initial_deviation)
            for rows in (data.user_count, data.item_count, WEEK, 4)  # bounds: nearest, farthest, soonest, latest
        )
        self.project = nn.Linear(config.hidden, 3 * config.hidden, bias=False)
        self.by_age = nn.Parameter(torch.empty(config.history).uniform_(-1, 1) / math.sqrt(config.history))

        places, active = venue_places(data), data.histories[data.histories.lengths > 0]
        assert active.times is not None
        hours = whole_hours(active.times)
        self.places = places.to(self.venues.dtype)
        self.farthest = diameter(places[torch.unique(data.edges[1])]) or 1.0
        self.longest = int((hours[active.ends - 1] - hours[active.starts]).max()) or 1

    @classmethod
    def memory_needed(cls, config: STANConfig, data: TrainingData) -> int:
        examples, visits = largest_batch(config, data)
        weights = config.hidden * (data.user_count + data.item_count + 3 * config.hidden) + config.history
        activations = examples * (visits + config.negatives) * (8 * config.hidden + 6 * visits)
        return weights * TRAINED_WEIGHT_BYTES + 4 * activations

    def interval_terms(self) -> tuple[Tensor, Tensor, Tensor]:
        """b = constant + per_kilometre * distance + per_hour * time.

        The authors interpolate between vectors and sum the result. The vectors are kept, since under Adam a sum moves
        faster than a lone number would.
        """
        nearest, farthest, soonest, latest = self.bounds.sum(1)
        return nearest + soonest, (farthest - nearest) / self.farthest, (latest - soonest) / self.longest

    def aggregate(self, batch: CheckIns) -> Iterator[Grid]:
        _, per_kilometre, per_hour = self.interval_terms()  # a softmax ignores the constant
        all_hours = whole_hours(batch.times)
        now = all_hours[batch.visits.last] if self.config.query_time == "last-visit" else self.given_hours(batch)
        for members, cells, real in batch.visits.newest_first():
            items, hours = batch.items[cells], all_hours[cells]
            places, waits = F.embedding(items, self.places), (now[members, None] - hours).to(self.venues.dtype)
            visits = F.embedding(items, self.venues) + F.embedding(hours % WEEK, self.hours)
            query, key, value = self.project(visits + F.embedding(batch.users[members, None], self.users)).chunk(3, 2)
            padding = torch.zeros_like(waits).masked_fill_(~real, -math.inf)[:, None]
            logits = (
                torch.baddbmm(padding, query, key.mT)
                .addcmul_(kilometres(places[:, :, None], places[:, None]), per_kilometre)
                .addcmul_((waits[:, :, None] - waits[:, None]).abs_(), per_hour)
            )
            weights = self.by_age[: real.shape[1]] * real
            yield Grid(members, cells, logits.softmax(2) @ value * weights[:, :, None], places, waits)

    @staticmethod
    def given_hours(batch: CheckIns) -> Tensor:
        if batch.now is None:
            raise InputError("STAN needs the time of the visit that it predicts, unless query_time=last-visit.")
        return whole_hours(batch.now)

    def match(self, batch: CheckIns, candidates: Tensor) -> Tensor:
        """The scores of a few venues for each history, (histories, candidates)."""
        constant, per_kilometre, per_hour = self.interval_terms()
        scores = self.venues.new_zeros(candidates.shape)
        for grid in self.aggregate(batch):
            own = candidates[grid.members]
            distances = kilometres(F.embedding(own, self.places)[:, :, None], grid.places[:, None])
            intervals = torch.addcmul((constant + per_hour * grid.waits)[:, None], distances, per_kilometre)
            scores.index_copy_(0, grid.members, (F.embedding(own, self.venues) @ grid.states.mT * intervals).sum(2))
        return scores

    def candidates(self, targets: Tensor) -> Tensor:
        """Each target, followed by uniform draws from the other venues."""
        count = len(self.venues)
        shifts = torch.randint(1, max(count, 2), (len(targets), self.config.negatives), device=targets.device)
        return (targets[:, None] + F.pad(shifts, (1, 0))) % count

    def loss(self, batch: NextVisits) -> Tensor:
        return -self.match(batch.before, self.candidates(batch.targets)).log_softmax(1)[:, 0].mean()

    def score(self, queries: Queries) -> Tensor:
        scores = self.venues.new_zeros(len(queries), len(self.venues))
        for rows, batch in query_check_ins(queries, len(self.venues), self.config.history):
            scores[rows] = self.match_all(batch)
        return scores

    def match_all(self, batch: CheckIns) -> Tensor:
        """All of b but its distance term folds into one vector a history. That term is formed once a distinct venue."""
        constant, per_kilometre, per_hour = self.interval_terms()
        folded = self.venues.new_zeros(len(batch.visits), self.config.hidden)
        by_venue = self.venues.new_zeros(batch.venues.tokens, self.config.hidden)
        for grid in self.aggregate(batch):
            folded[grid.members] = (grid.states * (constant + per_hour * grid.waits)[:, :, None]).sum(1)
            by_venue.index_add_(0, batch.venue_of_visit[grid.cells.flatten()], grid.states.flatten(0, 1))
        scores = folded @ self.venues.T
        for block in blocks(len(by_venue), len(self.venues)):
            distinct, which = torch.unique(batch.venue_items[block], return_inverse=True)
            distances = kilometres(self.places[distinct, None], self.places).index_select(0, which)
            terms = (by_venue[block] * per_kilometre @ self.venues.T).mul_(distances)
            scores.index_add_(0, batch.venues.rows[block], terms)
        return scores
