import weakref
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recommenders.inputs import TrainingData
from recommenders.sequential import base
from recommenders.sequential.augmentation import augmented
from recommenders.sequential.batches import masked_windows, prefix_count, prefixes, query_sequences, user_windows
from tests.helpers import histories, lists
from tests.models.sequences import queries, unpack

HISTORIES = st.lists(st.lists(st.integers(0, 5), max_size=12), max_size=7).map(lambda seen: [*seen, [0, 1]])
LONG = [list(range(20 * user, 20 * user + length)) for user, length in enumerate([11, 2, 7, 20, 1, 0, 16] * 5)]
LONG_DATA = TrainingData(1000, histories(LONG))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@given(HISTORIES, st.integers(1, 5), st.booleans())
def test_every_proper_prefix_is_one_example(seen, history, with_target):
    data = TrainingData(6, histories(seen))
    found = [
        example
        for batch in prefixes(data, 4, history, with_target)
        for example in zip(unpack(batch.items, batch.packing), batch.targets.tolist(), strict=True)
    ]
    expected = [(row[max(0, n - history) : n + with_target], row[n]) for row in seen for n in range(1, len(row))]
    assert sorted(found) == sorted(expected)
    assert prefix_count(data) == len(expected)


def test_a_pass_keeps_nothing_of_the_batches_that_it_has_given():
    batches = prefixes(LONG_DATA, 4, 10)
    indices = weakref.ref(next(batches).packing.ages)
    next(batches)
    assert indices() is None


@given(HISTORIES, st.integers(1, 5))
def test_next_items_are_the_latest_transitions(seen, history):
    data = TrainingData(6, histories(seen))
    found = [
        example
        for batch in user_windows(data, 3, history).next_items(data)
        for example in zip(unpack(batch.items, batch.packing), unpack(batch.targets, batch.packing), strict=True)
    ]
    assert sorted(found) == sorted((row[:-1][-history:], row[1:][-history:]) for row in seen if len(row) > 1)


def test_negatives_avoid_the_whole_of_their_own_users_history():
    data = TrainingData(5, histories([[0, 1, 2, 3], [4, 3, 2, 1], [0, 1, 3, 4, 2]] * 5))
    found = set()
    for batch in user_windows(data, 4, 1).next_items(data):
        found |= set(zip(batch.targets.tolist(), batch.negatives.tolist(), strict=True))
    assert found == {(3, 4), (1, 0), (2, 5)}


@pytest.mark.parametrize(("stride", "starts"), [(None, [7]), (3, [7, 4, 1, 0]), (7, [7, 0])])
def test_windows_slide_and_are_masked_at_the_stated_rate(stride, starts):
    data = TrainingData(30, histories([list(range(12)), [], [20]]))
    found, patterns = Counter(), Counter()
    for batch in masked_windows(data, data.histories, 7, slots=5, stride=stride, rate=0.6, copies=60):
        assert (batch.items == 30).nonzero()[:, 0].tolist() == batch.places.tolist()
        found.update(map(tuple, unpack(batch.items.index_copy(0, batch.places, batch.targets), batch.packing)))
        patterns.update(map(tuple, unpack(batch.items == 30, batch.packing)))
    assert found == {tuple(range(start, start + 5)): 61 for start in starts} | {(20,): 61}
    assert patterns.pop((True,)) == 61
    assert patterns.pop((False, False, False, False, True)) == len(starts)
    assert [sum(pattern) for pattern in patterns] == [3] * 10


def views(*kinds):
    """Each sequence, its view, and the items whose places the view's tokens have."""
    windows = user_windows(LONG_DATA, 4, 15)
    for own, view in zip(windows.next_items(LONG_DATA), augmented(windows, 1000, kinds), strict=True):
        sources = unpack(own.items[view.sources], view.packing)
        yield from zip(unpack(own.items, own.packing), unpack(view.items, view.packing), sources, strict=True)


def test_a_crop_is_a_stretch_that_keeps_its_targets():
    found = list(views("crop"))
    for own, view, sources in found:
        start = own.index(view[0])
        assert view == sources == own[start : start + max(1, int(0.6 * len(own)))]
    assert len({own.index(view[0]) for own, view, _ in found}) > 3


def test_a_mask_hides_its_share():
    for own, view, sources in views("mask"):
        assert sources == own
        assert [new for old, new in zip(own, view, strict=True) if old != new] == [1000] * int(0.3 * len(own))


def test_a_shuffle_stays_within_a_stretch():
    for own, view, sources in views("shuffle"):
        assert sorted(view) == sources == own
        moved = [place for place, item in enumerate(view) if item != own[place]]
        assert moved or len(own) < 10
        assert not moved or moved[-1] - moved[0] < int(0.6 * len(own))


def test_all_three_augmentations_are_drawn():
    found = {(len(view) < len(own), 1000 in view) for own, view, _ in views("crop", "mask", "shuffle") if view != own}
    assert found == {(True, False), (False, True), (False, False)}


@pytest.mark.parametrize(("with_slot", "expected"), [(False, [[1, 2], [9], [3]]), (True, [[1, 2, 9], [9], [3, 9]])])
def test_queries_are_packed_with_the_spare_token(with_slot, expected):
    sequences = query_sequences(histories([[1, 2], [], [3]]), 9, with_slot)
    assert unpack(sequences.items, sequences.packing) == expected


def test_pieces_cover_the_queries_in_order(monkeypatch):
    monkeypatch.setattr(base, "CPU_SCORED_TOKENS", 12)
    pieces = list(base.pieces(queries(LONG), history=5))
    assert len(pieces) > 5
    assert [row for piece in pieces for row in lists(piece.histories)] == [row[-5:] for row in LONG]
    assert torch.cat([piece.users for piece in pieces]).tolist() == list(range(len(LONG)))
