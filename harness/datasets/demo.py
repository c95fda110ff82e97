"""Synthetic data with planted structure, for trying the harness and for testing models. Its scores mean nothing.

Users and items belong to taste groups, some with more users than others. A user mostly walks along their group's ring
of items, or jumps to one of its popular ones. Features and places cluster by group, and the source domain shares the
users' groups.
"""

import numpy as np

from harness.datasets.dataset import Integers
from harness.datasets.joins import ItemRows
from harness.datasets.raw import Raw
from harness.datasets.readers.events import Events, as_ids
from harness.datasets.readers.values import Floats
from recommenders.scenarios import Scenario

USERS, GROUPS, ITEMS_PER_GROUP = 400, 8, 40
ITEMS = GROUPS * ITEMS_PER_GROUP
MODALITIES = {"image": 16, "text": 24}
START = 1_600_000_000


def generate(scenario: Scenario) -> Raw:
    rng = np.random.default_rng(2024)
    # Ids are shuffled, so that an item's id says nothing of its group.
    item_groups, user_groups = rng.permutation(ITEMS) % GROUPS, rng.choice(GROUPS, USERS, p=_long_tail(GROUPS))
    rings = [rng.permutation(np.flatnonzero(item_groups == group)) for group in range(GROUPS)]
    places = rng.normal([40.7, -74.0], 0.05, (GROUPS, 2))[item_groups] + rng.normal(0, 0.004, (ITEMS, 2))
    features = {}
    for name, width in MODALITIES.items():
        matrix = rng.normal(size=(GROUPS, width))[item_groups] + rng.normal(size=(ITEMS, width))
        features[name] = ItemRows(name, as_ids(np.arange(ITEMS)), matrix)

    def domain(revisits: bool) -> Events:
        walks = [_walk(rings[group], revisits, rng) for group in user_groups]
        users, items = np.arange(USERS).repeat([len(walk) for walk in walks]), np.concatenate(walks)
        times = START + np.concatenate([rng.integers(600, 200_000, len(walk)).cumsum() for walk in walks])
        liked = (item_groups[items] == user_groups[users]) | (rng.random(len(items)) < 0.3)
        return Events(as_ids(users), as_ids(items), np.where(liked, 5.0, 3.0), times.astype(float), True, places[items])

    return Raw(
        events=domain(revisits=scenario == "poi"),
        source=domain(revisits=False) if scenario == "cross-domain" else None,
        features=features if scenario == "multimodal" else {},
    )


def _long_tail(count: int) -> Floats:
    weights = 1 / np.arange(3.0, count + 3)
    return weights / float(weights.sum())


def _walk(ring: Integers, revisits: bool, rng: np.random.Generator) -> list[int]:
    popularity = _long_tail(len(ring))
    length, place = int(rng.integers(12, 29)), int(rng.integers(len(ring)))
    walk: list[int] = []
    while len(walk) < length:
        move = rng.random()
        place = (place + 1) % len(ring) if move < 0.55 else rng.choice(len(ring), p=popularity)
        item = int(ring[place] if move < 0.9 else rng.integers(ITEMS))
        if revisits and walk and rng.random() < 0.5:
            walk.append(walk[rng.integers(len(walk))])
        elif item not in walk:
            walk.append(item)
    return walk
