"""Properties of the pipelines, on random synthetic interactions, against plain restatements of the rules."""

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets import filters, splits
from harness.datasets.dataset import Provenance
from harness.datasets.joins import ItemRows
from harness.datasets.perturbation import add_rows, remove_rows
from harness.datasets.pipeline import build
from harness.datasets.protocols import read_protocol
from harness.datasets.raw import Raw
from harness.datasets.readers.events import Events, as_ids
from harness.datasets.summary import summarise
from harness.workspace.protocol import Core
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError
from recommenders.scenarios import SCENARIOS
from tests.helpers import demo, named_rows, parts

SEEDS = st.integers(0, 10**6)
EVERY_SCENARIO = pytest.mark.parametrize("scenario", SCENARIOS)


def random_events(rng, size=900):
    """With repeated pairs, tied times, and users and items on both sides of every threshold."""
    users, items = (rng.random(size) ** 3 * 50).astype(int), (rng.random(size) ** 3 * 80).astype(int)
    times, places = 1e9 + rng.integers(40, size=size), np.column_stack([items, -items]) / 2
    return Events(as_ids(users), as_ids(items), rng.choice([3.0, 5, 5, 5], size), times, True, places)


def built(events, scenario, protocol="standard", seed=0, source=None):
    features = {"x": ItemRows("x", as_ids(np.arange(80)), np.arange(80.0)[:, None])} if scenario == "multimodal" else {}
    raw = Raw(events, source=source if scenario == "cross-domain" else None, features=features)
    definition = read_protocol(protocol, scenario)
    info = DataInfo(name="r", scenario=scenario, protocol=definition.name, definition=definition, fingerprint="")
    return build(raw, info, seed, Provenance())


def plain_one_pass(rows):
    users, items = Counter(row[0] for row in rows), Counter(row[1] for row in rows)
    kept, spared = [], None
    for row in (row for row in rows if users[row[0]] >= 5):
        if items[row[1]] < 5 and spared != row[0]:
            spared = row[0]
        else:
            kept.append(row)
            spared = None
    return kept


def plain_core(rows):
    users, items = Counter(row[0] for row in rows), Counter(row[1] for row in rows)
    kept = [row for row in rows if users[row[0]] >= 5 and items[row[1]] >= 5]
    return rows if len(kept) == len(rows) else plain_core(kept)


def surviving_rows(events, scenario, protocol):
    rows = zip(events.users.to_pylist(), events.items.to_pylist(), events.order, events.ratings, strict=True)
    rated = scenario not in ("poi", "cross-domain") and protocol == "eval4direc"
    rows = sorted((row[:3] for row in rows if row[3] == 5 or not rated), key=lambda row: (int(row[0]), row[2]))
    if scenario != "poi":
        firsts = {}
        rows = [firsts.setdefault(row[:2], row) for row in rows if row[:2] not in firsts]
    return rows if scenario == "cross-domain" else plain_one_pass(rows) if rated else plain_core(rows)


def expected_sizes(count, scenario, protocol):
    if count < 3:
        return count, 0, 0
    if scenario == "sequential":
        return count - 2, 1, 1
    if protocol == "eval4direc":
        train, validation = math.floor(Fraction(7, 10) * count), math.floor(Fraction(1, 10) * count)
        return train, validation, count - train - validation
    validation, test = (max(1, math.floor(Fraction(share, 10) * count + Fraction(1, 2))) for share in (1, 2))
    return count - validation - test, validation, test


@EVERY_SCENARIO
@pytest.mark.parametrize("protocol", ["eval4direc", "standard"])
@given(seed=SEEDS)
def test_splits_are_disjoint_complete_and_in_time_order(scenario, protocol, seed):
    rng = np.random.default_rng(seed)
    events, source = random_events(rng), random_events(rng, 60)
    dataset = built(events, scenario, protocol, seed, source)
    found = [
        [(*pair, time) for pair, time in zip(named_rows(dataset, rows), rows.times, strict=True)]
        for rows in parts(dataset)
    ]
    # Train, validation and test, joined for each user, are exactly that user's surviving rows in time order.
    expected = surviving_rows(events, scenario, protocol)
    assert sorted((row for part in found for row in part), key=lambda row: int(row[0])) == expected
    assert len(events) - len(expected) == sum(
        n for step, n in dataset.provenance.dropped.items() if "source" not in step
    )

    per_user = [Counter(row[0] for row in part) for part in found]
    if scenario == "cross-domain":
        overlap = set(source.users.to_pylist()) & set(events.users.to_pylist())
        assert sum(map(len, per_user)) == len(set(events.users.to_pylist()))
        assert tuple(len(overlap & set(part)) for part in per_user) == expected_sizes(len(overlap), "cf", protocol)
        assert set(per_user[1]) | set(per_user[2]) <= overlap
        source_pairs = zip(source.users.to_pylist(), source.items.to_pylist(), strict=True)
        assert len(dataset.visible.source) == len(set(source_pairs))
    else:
        for user, count in Counter(row[0] for row in expected).items():
            assert tuple(part[user] for part in per_user) == expected_sizes(count, scenario, protocol)
    numbers = [float(item) for item in dataset.ids.items.to_pylist()]
    if scenario == "multimodal":
        assert dataset.visible.features["x"][:, 0].tolist() == numbers
    if scenario == "poi":
        assert (dataset.visible.coordinates[:, 0] * 2).tolist() == numbers


@pytest.mark.parametrize("protocol", ["eval4direc", "standard"])
def test_rounding_is_exact_at_every_length(protocol):
    for count in range(1, 400):
        found = np.bincount(
            splits.by_ratio(np.zeros(count, dtype=int), read_protocol(protocol, "cf").split), minlength=3
        )
        assert tuple(found) == expected_sizes(count, "cf", protocol)


def test_the_one_pass_filter_spares_the_row_after_a_dropped_one():
    items = np.array([1, 2, 3, 0, 0, 4, 5, 0, 0, 0, 6])
    kept = filters.one_pass_core(np.array([0] * 6 + [1] * 5), items, Core(users=5, items=5))
    assert items[kept].tolist() == [2, 0, 0, 0, 0, 0]


@given(seed=SEEDS)
def test_without_timestamps_the_recorded_seed_decides_and_file_order_does_not(seed):
    rng = np.random.default_rng(seed)
    events = replace(random_events(rng), order=None, timed=False, ratings=None)
    order = rng.permutation(len(events))
    shuffled = replace(events, users=events.users.take(order), items=events.items.take(order))
    dataset = built(events, "cf", seed=seed)
    assert (dataset.provenance.split_seed, "at random" in dataset.provenance.notices[0]) == (seed, True)
    assert built(shuffled, "cf", seed=seed).info == dataset.info != built(events, "cf", seed=seed + 1).info


def test_the_summary_counts_ties_cold_items_and_missing_validation():
    users, items = np.array([0, 0, 1, 2, 0, 0, 1, 2]), np.array([0, 1, 0, 0, 2, 3, 1, 1])
    events = Events(as_ids(users), as_ids(items), None, np.array([1.0, 2, 5, 9, 2, 2, 6, 8]), True)
    dataset = built(replace(events, parts=np.repeat([0, 1, 2], [4, 1, 3])), "cf")
    assert "not in time order for 1 users" in dataset.provenance.notices[0]
    held = summarise(dataset).held_out
    assert list(held["validation"].model_dump().values()) == [1, 1, 2, 0, 1, 1, 0]
    assert list(held["test"].model_dump().values()) == [3, 3, 0, 0, 1, 1, 1]


def pairs(rows):
    return Counter(zip(rows.users.tolist(), rows.items.tolist(), strict=True))


@EVERY_SCENARIO
@pytest.mark.parametrize("perturb", [add_rows, remove_rows])
@given(share=st.floats(0.01, 0.9), seed=SEEDS)
def test_perturbation_touches_training_rows_only(scenario, perturb, share, seed):
    original = demo(scenario)
    changed = perturb(original, share, seed)
    before, after = original.visible.train, changed.visible.train
    assert changed.test is original.test
    assert replace(changed.visible, train=before) == original.visible
    assert changed.info == perturb(original, share, seed).info != original.info
    assert (np.lexsort([after.times, after.users]) == np.arange(len(after))).all()
    gained, lost = pairs(after) - pairs(before), pairs(before) - pairs(after)
    count = round(share * len(before))
    assert (len(gained), gained.total(), lost.total()) == ((count, count, 0) if perturb is add_rows else (0, 0, count))
    assert not any(gained.keys() & pairs(rows).keys() for rows in parts(original))
    assert set(after.users) <= set(before.users)


@pytest.mark.parametrize(("perturb", "share"), [(remove_rows, 1), (remove_rows, -0.1), (add_rows, 30)])
def test_an_impossible_share_is_refused(perturb, share):
    with pytest.raises(InputError, match="share"):
        perturb(demo("cf"), share, 0)
