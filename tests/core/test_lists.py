"""The figures of the long-tail and beyond-accuracy studies, against plain transcriptions."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from harness.evaluation.lists import Lists, equal_groups
from tests.helpers import demo


@pytest.fixture(scope="module")
def case():
    dataset, rng = demo("cf"), np.random.default_rng(0)
    data, answers = dataset.visible, {}
    for user, item in zip(dataset.test.users, dataset.test.items, strict=True):
        answers.setdefault(user, set()).add(item)
    top = np.array([rng.choice(data.item_count * 3 // 4, 20, replace=False) for _ in answers])
    counts = Counter(data.train.items)
    return Lists(dataset, top), answers, counts, sorted(range(data.item_count), key=lambda item: -counts[item])


def test_groups_are_equally_large_and_ordered():
    assert equal_groups(np.array([1, 9, 1, 7, 0, 3, 3, 3, 8, 0])).tolist() == [3, 0, 3, 1, 4, 1, 2, 2, 0, 4]


def test_recall_in_each_fifth_of_the_items(case):
    lists, answers, _, order = case
    expected = []
    for group in map(set, np.array_split(order, 5)):
        pairs = [(wanted & group, set(top)) for wanted, top in zip(answers.values(), lists.top, strict=True)]
        expected.append(np.mean([len(wanted & top) / len(wanted) for wanted, top in pairs if wanted]))
    assert lists.recall_by_popularity() == pytest.approx(expected)


def test_a_group_without_relevant_items_has_no_recall(case):
    lists, answers, _, order = case
    test = replace(lists.dataset.test, items=np.full(len(lists.dataset.test), order[0]))
    only_head = Lists(replace(lists.dataset, test=test), np.tile(order[:20], (len(answers), 1)))
    assert only_head.recall_by_popularity() == [1, None, None, None, None]


def test_coverage_gini_and_novelty(case):
    lists, _, counts, order = case
    shown = Counter(lists.top.flatten())
    exposure = np.array([shown[item] for item in order])
    users = len(set(lists.dataset.visible.train.users))
    assert lists.coverage() == len(shown) / len(order) < 1
    assert lists.gini() == pytest.approx(np.abs(exposure[:, None] - exposure).mean() / 2 / exposure.mean())
    bits = [-math.log2((counts[item] + 1) / (users + 1)) for item in lists.top.flatten()]
    assert lists.novelty() == pytest.approx(np.mean(bits))


def test_miscalibration(case):
    lists, answers, counts, order = case
    train, band, before = lists.dataset.visible.train, {}, 0
    for item in order:
        band[item] = (before / len(train) >= 0.2) + (before / len(train) >= 0.8)
        before += counts[item]

    def divergence(*groups):
        shares = [np.bincount([band[item] for item in items], minlength=3) / len(items) for items in groups]
        middle = sum(shares) / 2
        return sum(p * math.log2(p / m) / 2 for one in shares for p, m in zip(one, middle, strict=True) if p)

    expected = [divergence(train.items[train.users == user], top) for user, top in zip(answers, lists.top, strict=True)]
    assert lists.miscalibration() == pytest.approx(np.mean(expected))


def test_the_most_active_users_come_first(case):
    lists, answers, _, _ = case
    activity = np.bincount(lists.dataset.visible.train.users)[list(answers)].astype(float)
    means = lists.by_activity(activity)
    assert means == sorted(set(means), reverse=True)
    assert np.mean(means) == pytest.approx(activity.mean(), rel=0.01)
