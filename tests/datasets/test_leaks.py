"""Twin items, and splits that are out of time order. All data here is synthetic."""

import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets import twins
from harness.datasets.dataset import Rows
from harness.datasets.loading import open_dataset
from harness.datasets.readers.events import as_ids
from harness.datasets.store import reopen
from harness.requests import DataRequest
from recommenders.errors import InputError
from recommenders.scenarios import SCENARIOS
from tests.helpers import call, call_json, demo, named_rows, parts, prepare, write_csv

USERS = 300
DOMAINS = {"source": "source.csv", "files": "target.csv"}
SPLIT = {"train": "train.csv", "validation": "valid.csv", "test": "test.csv"}


def card(folder, layout, **keys):
    (folder / "shop.yaml").write_text(yaml.dump({"name": "shop", "layouts": [layout], **keys}))
    return folder / "shop.yaml"


def write_domain(path, audiences):
    write_csv(path, [("user", "item"), *((user, item) for item, users in audiences.items() for user in users)])


def two_domains(folder, source, target, target_start=0):
    """Unrelated items, numbered alike in both domains, that every user has some of; and these audiences besides."""
    rng = np.random.default_rng(0)
    for name, extra, start in (("source", source, 0), ("target", target, target_start)):
        usual = dict(enumerate(np.concatenate([rng.permutation(USERS).reshape(-1, 10) for _ in range(3)]), start))
        write_domain(folder / f"{name}.csv", usual | extra)
    return folder


def source_items(dataset):
    return set(dataset.ids.source_items.to_pylist())


@pytest.mark.parametrize(
    ("source", "target", "dropped"),
    [
        pytest.param({"s": range(5)}, {"t": range(5)}, {"s"}, id="the same five users"),
        pytest.param({"s": range(20)}, {"t": range(1, 21)}, {"s"}, id="nearly the same users"),
        pytest.param({"s": range(290, 330)}, {"t": range(290, 300)}, {"s"}, id="more users in one domain alone"),
        pytest.param({"s": range(6), "z": range(6)}, {"t": range(6)}, {"s", "z"}, id="listed twice"),
        pytest.param({"x": range(5)}, {"x": range(5)}, {"x"}, id="one id, among ids that are equal by chance"),
        pytest.param({"s": range(4)}, {"t": range(4)}, set(), id="a tiny audience"),
        pytest.param({"s": range(20)}, {"t": range(8, 28)}, set(), id="related items"),
        pytest.param({"s": range(295)}, {"t": range(5, 300)}, set(), id="items that nearly everyone has"),
    ],
)
def test_twins_are_told_by_their_users(source, target, dropped, tmp_path):
    dataset = prepare(two_domains(tmp_path, source, target))
    assert source_items(dataset) == {*map(str, range(90)), *source} - dropped
    assert dataset.provenance.twin_items == len(dropped)
    assert dataset.info.leaks == []


@pytest.mark.parametrize(
    ("source", "target", "count"),
    [
        pytest.param({"x": [0], "y": [1, 2]}, {"x": [0], "y": [1, 2]}, 2, id="tiny audiences"),
        pytest.param({"x": range(30)}, {"x": range(6)}, 1, id="the source has more rows"),
        pytest.param({"x": range(6)}, {"x": range(30)}, 1, id="the target has more rows"),
        pytest.param({"x": range(9)}, {"x": range(7, 16)}, 0, id="other users"),
        pytest.param({"x": range(USERS)}, {"x": range(9)}, 0, id="a source item that everyone has"),
    ],
)
def test_items_of_one_id_are_twins_where_equal_ids_share_their_rows(source, target, count, tmp_path):
    dataset = prepare(two_domains(tmp_path, source, target, target_start=1000))
    assert dataset.provenance.twin_items == count
    assert len(source_items(dataset) & set(source)) == len(source) - count


def test_dropping_twins_gives_the_dataset_that_never_had_them(tmp_path):
    # Users 300 to 305 have no other source row, so they cannot be held out. User 400 has no other row at all.
    audience = range(295, 306)
    with_twin = prepare(two_domains(tmp_path / "with", {"s": [*audience, 400]}, {"t": audience}))
    without = prepare(two_domains(tmp_path / "without", {}, {"t": audience}))
    assert with_twin.info.fingerprint == without.info.fingerprint
    assert with_twin.ids == without.ids


def test_a_given_split_loses_its_source_twins_and_no_target_row(tmp_path):
    two_domains(tmp_path, {"s": range(0, USERS, 30)}, {})
    for name, users in (("train", range(200)), ("valid", range(200, 240)), ("test", range(240, USERS))):
        write_domain(tmp_path / f"{name}.csv", {"all": users, "t": [user for user in users if user % 30 == 0]})
    dataset = prepare(card(tmp_path, SPLIT | {"source": "source.csv"}))
    assert "s" not in source_items(dataset)
    assert [len(rows) for rows in parts(dataset)] == [207, 41, 62]
    assert ("270", "t") in named_rows(dataset, dataset.test)


def test_a_card_keeps_twins_and_the_label_says_so(tmp_path):
    two_domains(tmp_path, {"s": range(8)}, {"t": range(8)})
    open_dataset(DataRequest(str(card(tmp_path, DOMAINS))), tmp_path / "cache")
    dataset = open_dataset(
        DataRequest(str(card(tmp_path, DOMAINS, accept_leaks=["twins"]))), tmp_path / "cache"
    ).dataset
    assert "s" in source_items(dataset)
    assert dataset.provenance.twin_items == 1
    assert dataset.info.leaks == ["twins"]
    assert "twin items kept" in dataset.info.label


def test_accepting_a_leak_that_is_not_there_changes_nothing(tmp_path):
    two_domains(tmp_path, {}, {})
    plain = prepare(card(tmp_path, DOMAINS))
    assert prepare(card(tmp_path, DOMAINS, accept_leaks=["twins", "future"])).info == plain.info


def test_a_source_that_copies_the_target_is_refused(tmp_path):
    two_domains(tmp_path, {}, {})
    (tmp_path / "source.csv").write_bytes((tmp_path / "target.csv").read_bytes())
    with pytest.raises(InputError, match=r"Every source item stands in the target.*accept_leaks: \[twins\]"):
        prepare(tmp_path)


def test_prepare_counts_twin_items(tmp_path):
    folder = two_domains(tmp_path / "shop", {"a": range(8), "b": range(8, 15)}, {"c": range(8), "d": range(8, 15)})
    found = call_json("prepare", "--dataset", folder, cwd=tmp_path)
    assert found["twin_items"] == 2
    assert found["dropped"]["twin item in the source domain"] == 15
    assert found["leaks"] == []
    assert "2 twin items" in call("prepare", "--dataset", folder, cwd=tmp_path).stdout


@given(seed=st.integers(0, 10**6), block=st.sampled_from([40, twins.BLOCK]))
def test_the_search_for_twins_misses_no_pair_that_comparing_all_would_find(seed, block):
    rng = np.random.default_rng(seed)
    # (items, users). Item 0 puts every user in both domains. The copies lose and gain up to a quarter of their users.
    source = rng.random((30, 1000)) < rng.uniform(0.004, 0.03, (30, 1))
    change = rng.uniform(0, 0.25, (30, 1))
    target = source ^ (rng.random(source.shape) < np.where(source, change, change * source.mean(1, keepdims=True) / 2))
    source[0] = target[0] = True
    common = source.astype(int) @ target.T.astype(int)
    either = source.sum(1)[:, None] + target.sum(1) - common
    expected = ((common >= 5) & (100 * common >= 85 * either))[:, 1:].any(axis=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(twins, "BLOCK", block)
        rows = (Rows(*np.nonzero(matrix.T)) for matrix in (source, target))
        found = twins.find_twins(*rows, as_ids(np.arange(30)), as_ids(np.arange(30, 60)))
    assert found.tolist() == expected.tolist()


def given_split(folder, times, column="timestamp"):
    """Three users with a row in each part. The first user's rows have these times, and the others' are in order."""
    for item, (name, time) in enumerate(zip(SPLIT.values(), times, strict=True)):
        start = 1_700_000_000 if column == "timestamp" else 0
        rows = [(user, item, start + (item if user else time), 40.7, -74.0) for user in range(3)]
        write_csv(folder / name, [("user", "item", column, "lat", "lon"), *rows])
    return folder


@pytest.mark.parametrize("scenario", ["sequential", "poi"])
@pytest.mark.parametrize("column", ["timestamp", "position"])
@pytest.mark.parametrize("times", [(2, 1, 3), (3, 3, 1), (1, 3, 2)])
def test_a_split_out_of_time_order_is_refused_unless_a_card_accepts_it(scenario, column, times, tmp_path):
    given_split(tmp_path, times, column)
    with pytest.raises(InputError, match=r"not in time order for 1 users.*own future.*accept_leaks: \[future\]"):
        prepare(tmp_path, scenario=scenario)
    dataset = prepare(card(tmp_path, SPLIT, accept_leaks=["future"]), scenario=scenario)
    assert dataset.info.leaks == ["future"]
    assert "trained on later events" in dataset.info.label


@pytest.mark.parametrize(("scenario", "times"), [("sequential", (1, 1, 1)), ("poi", (1, 2, 3)), ("cf", (3, 2, 1))])
def test_equal_times_and_scenarios_without_order_are_not_refused(scenario, times, tmp_path):
    assert prepare(given_split(tmp_path, times), scenario=scenario).info.leaks == []


def test_data_cached_for_an_accepting_card_is_not_given_to_another(tmp_path):
    given_split(tmp_path, (3, 2, 1))
    open_dataset(DataRequest(str(card(tmp_path, SPLIT, accept_leaks=["future"]))), tmp_path / "cache")
    with pytest.raises(InputError, match="own future"):
        open_dataset(DataRequest(str(card(tmp_path, SPLIT))), tmp_path / "cache")


@pytest.mark.parametrize("descending", [False, True])
def test_rows_sorted_by_item_id_are_not_taken_for_a_sequence(descending, tmp_path):
    rng = np.random.default_rng(0)
    lists = [sorted(rng.choice(40, 12, replace=False), reverse=descending) for _ in range(150)]
    path = write_csv(tmp_path / "r.csv", [("user", "item"), *((u, i) for u, items in enumerate(lists) for i in items)])
    with pytest.raises(InputError, match=r"sorted by item id.*--scenario cf"):
        prepare(path, scenario="sequential")
    assert prepare(path, scenario="cf").info.leaks == []


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_demo_has_no_leak(scenario):
    assert demo(scenario).info.leaks == []
    assert not demo(scenario).provenance.twin_items


@pytest.mark.parametrize(
    ("write", "layout", "leaks"),
    [
        (lambda folder: given_split(folder, (1, 3, 2)), SPLIT, ["future"]),
        (lambda folder: given_split(folder, (1, 2, 3)), SPLIT, []),
        (lambda folder: two_domains(folder, {"s": range(8)}, {"t": range(8)}), DOMAINS, ["twins"]),
        (lambda folder: two_domains(folder, {}, {}), DOMAINS, []),
    ],
)
def test_the_leaks_of_data_prepared_without_looking_are_worked_out(write, layout, leaks, tmp_path):
    path = card(write(tmp_path), layout, accept_leaks=["future", "twins"])
    stored = open_dataset(DataRequest(str(path)), tmp_path / "cache").folder / "dataset.json"
    record = json.loads(stored.read_text())
    del record["info"]["leaks"], record["provenance"]["twin_items"]
    stored.write_text(json.dumps(record))
    assert reopen(stored.parent).info.leaks == leaks
