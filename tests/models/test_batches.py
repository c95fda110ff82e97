from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recommenders.batches import pairs, triples, triples_by_user, user_rows
from recommenders.inputs import TrainingData
from tests.helpers import histories

HISTORIES = st.lists(st.lists(st.integers(0, 5), max_size=12), min_size=1, max_size=8)


@given(HISTORIES)
def test_triples_cover_each_pair_once_with_an_unseen_negative(seen):
    torch.manual_seed(0)
    drawn = [
        triple
        for batch in triples(TrainingData(6, histories(seen)), 4)
        for triple in zip(batch.users.tolist(), batch.positives.tolist(), batch.negatives.tolist(), strict=True)
    ]
    expected = [(user, item) for user, items in enumerate(seen) for item in set(items) if len(set(items)) < 6]
    assert sorted((user, item) for user, item, _ in drawn) == sorted(expected)
    assert all(0 <= negative < 6 and negative not in seen[user] for user, _, negative in drawn)


def test_negatives_are_uniform_over_the_unseen_items():
    torch.manual_seed(0)
    (batch,) = triples(TrainingData(7, histories([[5, 0, 2]] * 4000)), 20_000)
    counts = Counter(batch.negatives.tolist())
    assert counts == pytest.approx({1: 3000, 3: 3000, 4: 3000, 6: 3000}, rel=0.06)


@given(HISTORIES)
def test_user_rows_are_binary_and_cover_each_user_once(seen):
    batches = list(user_rows(TrainingData(6, histories(seen)), 3))
    users, rows = torch.cat([batch.users for batch in batches]), torch.cat([batch.rows for batch in batches])
    assert rows[users.argsort()].tolist() == [[float(item in items) for item in range(6)] for items in seen]


@given(HISTORIES)
def test_pairs_cover_each_pair_once(seen):
    batches = pairs(TrainingData(6, histories(seen)), 4)
    drawn = [pair for batch in batches for pair in zip(batch.users.tolist(), batch.items.tolist(), strict=True)]
    assert sorted(drawn) == sorted((user, item) for user, items in enumerate(seen) for item in set(items))


def test_triples_by_user_give_light_and_heavy_users_the_same_share():
    torch.manual_seed(0)
    data = TrainingData(10, histories([[0], [], list(range(1, 10))] * 1000))
    (batch,) = triples_by_user(data, 20_000)
    assert Counter(batch.positives.tolist()) == pytest.approx({0: 5000} | dict.fromkeys(range(1, 10), 556), rel=0.12)
    seen = data.histories[batch.users].dense(10, torch.bool)
    assert seen.gather(1, batch.positives[:, None]).all()
    assert not seen.gather(1, batch.negatives[:, None]).any()
