"""Protocols as data: their files, and the splits and queries that they give on synthetic rows."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.protocols import read_protocol, spelt_out
from harness.datasets.readers.events import Events, as_ids
from harness.datasets.summary import summarise
from harness.evaluation.holdouts import final_holdout, validation_holdout
from recommenders.errors import InputError
from tests.datasets.test_splits import SEEDS, built, random_events
from tests.helpers import CPU, lists, named_rows, parts, prepare, write_csv

SHARES = st.sampled_from([0.05, 0.1, 0.2, 0.33, 0.45])
FINGERPRINTS = [
    ("cf", ["2501282a056047a2", "c491f4b2f5add5a6"]),
    ("sequential", ["2fd92caffe823bd8", "fb9eea53e07c9f35"]),
    ("multimodal", ["2302e383d080deda", "a8e41ee3d2f00db8"]),
    ("poi", ["e2ed8785bedcc0b5", "6856c004cf6d7d88"]),
    ("cross-domain", ["7bebc924d3340519", "7bebc924d3340519"]),
]


@st.composite
def protocols(draw):
    scenario = draw(st.sampled_from(["cf", "sequential", "poi", "multimodal"]))
    ordered = scenario in ("sequential", "poi")
    split = {
        "by": draw(st.sampled_from(["global-time", "user-time", "leave-one-out", *["user-random"] * (not ordered)])),
        "validation": draw(SHARES),
        "test": draw(SHARES),
        "nested": draw(st.booleans()),
        "rounding": draw(st.sampled_from(["nearest", "down"])),
    }
    keys = {"core": {"users": draw(st.integers(1, 8)), "items": draw(st.integers(1, 8))}, "split": split}
    keys |= {"min_rating": draw(st.sampled_from([None, 4])), "queries": draw(st.sampled_from(["last", "each-event"]))}
    return scenario, keys | ({"keep_repeats": draw(st.booleans())} if scenario == "sequential" else {})


def timed_rows(dataset, rows):
    return [(*pair, time) for pair, time in zip(named_rows(dataset, rows), rows.times, strict=True)]


@given(drawn=protocols(), seed=SEEDS)
def test_no_row_is_in_two_parts_and_under_global_time_none_trains_after_a_held_out_one(drawn, seed):
    (scenario, keys), events = drawn, random_events(np.random.default_rng(seed))
    dataset = built(events, scenario, json.dumps(keys), seed)
    every_part = [*parts(dataset), *filter(None, [dataset.visible.context])]
    found = Counter(row for rows in every_part for row in timed_rows(dataset, rows))
    assert found <= Counter(zip(events.users.to_pylist(), events.items.to_pylist(), events.order, strict=True))
    assert found.total() + sum(dataset.provenance.dropped.values()) == len(events)
    if not dataset.info.definition.keep_repeats:
        assert max(Counter(row[:2] for row in found.elements()).values()) == 1

    train, validation, test = parts(dataset)
    if keys["split"]["by"] == "global-time":
        assert train.times.max() < validation.times.min(initial=np.inf)
        assert validation.times.max(initial=train.times.max()) < test.times.min(initial=np.inf)
        if scenario in ("cf", "multimodal"):
            assert all(
                set(held.users) <= set(train.users) and set(held.items) <= set(train.items)
                for held in (validation, test)
            )


@given(kind=st.sampled_from(["last", "each-event"]), nested=st.booleans(), seed=SEEDS)
def test_a_sequential_query_is_all_that_came_before_its_answer_and_reaches_nothing_else(kind, nested, seed):
    keys = {"split": {"by": "global-time", "nested": nested}, "core": 2, "queries": kind}
    dataset = built(random_events(np.random.default_rng(seed), 300), "sequential", json.dumps(keys))
    data = dataset.visible
    for holdout, earlier, held in (
        (validation_holdout(data, True, CPU), data.known, data.validation),
        (final_holdout(dataset, True, CPU), [*data.known, data.validation], dataset.test),
    ):
        expected = []
        for user in np.unique(held.users):
            before = [item for rows in earlier for item in rows.items[rows.users == user]]
            whole = before + list(held.items[held.users == user])
            places = range(len(before), len(whole)) if kind == "each-event" else [len(whole) - 1]
            expected += [(user, whole[:place], [whole[place]]) for place in places if place]
        found = zip(
            holdout.queries.users.tolist(), lists(holdout.queries.histories), lists(holdout.relevant), strict=True
        )
        assert list(found) == expected
        assert lists(holdout.hidden) == [history for _, history, _ in expected]
        assert all(len(batch.histories.items) == batch.histories.lengths.sum() for _, batch in holdout.batches(50))
    assert summarise(dataset).held_out["test"].queries == len(expected)


def test_the_shares_are_of_all_rows_and_a_row_at_a_cut_belongs_to_the_earlier_part():
    users, items = np.tile(np.arange(10), 10), (np.arange(100) // 10 + np.tile(np.arange(10), 10)) % 10
    events = Events(as_ids(users), as_ids(items), None, np.arange(100.0), True)
    protocol = "{split: {by: global-time, validation: 0.1, test: 0.2}}"
    assert [len(rows) for rows in parts(built(events, "cf", protocol))] == [70, 10, 20]
    tied = replace(
        events, order=np.where(np.isin(events.order, [70, 71, 80]), events.order // 10 * 10 - 1, events.order)
    )
    assert [len(rows) for rows in parts(built(tied, "cf", protocol))] == [72, 9, 19]


def test_a_global_split_in_cf_drops_and_counts_what_training_never_saw():
    rows = [(0, 0), (0, 1), (1, 0), (1, 2), (2, 1), (2, 2), (0, 2), (9, 0), (1, 9), (1, 1)]
    events = Events(*map(as_ids, np.transpose(rows)), None, np.arange(10.0), True)
    dataset = built(events, "cf", "{core: 1, split: {by: global-time, validation: 0.1, test: 0.3}}")
    assert [dataset.provenance.dropped[f"{kind} is not in training"] for kind in ("user", "item")] == [1, 1]
    assert (named_rows(dataset, dataset.test), dataset.visible.item_count) == ([("1", "1")], 3)


def test_several_held_out_rows_of_a_given_split_are_never_silently_one_query(tmp_path):
    for part, items in {"train": "abc", "valid": "d", "test": "ef"}.items():
        write_csv(tmp_path / f"{part}.csv", [("user", "item"), *((user, item) for user in "uv" for item in items)])
    found = {}
    for protocol in (None, "{queries: last}", "{queries: together}"):
        dataset = prepare(tmp_path, scenario="sequential", protocol=protocol)
        found[dataset.info.fingerprint] = final_holdout(dataset, True, CPU).relevant.lengths.tolist()
        assert "several held-out rows" in " ".join(dataset.provenance.notices)
    assert list(found.values()) == [[1, 1, 1, 1], [1, 1], [2, 2]]
    assert "given split 50:17:33" in dataset.info.label
    with pytest.raises(InputError, match="comes with a split, and the protocol time-to-split asks for another"):
        prepare(tmp_path, protocol="time-to-split")


@pytest.mark.parametrize(("scenario", "fingerprint"), FINGERPRINTS)
def test_the_presets_give_the_fingerprints_of_the_first_release(scenario, fingerprint):
    found = [prepare("demo", scenario=scenario, protocol=name).info.fingerprint for name in ("standard", "eval4direc")]
    assert found == fingerprint


def test_a_file_is_laid_over_the_one_it_extends_and_can_be_spelt_out_without_it(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: Eval4DiRec\ncore: {users: 10}\nsplit: {by: Global_Time, test: 0.3}")
    (tmp_path / "own.yaml").write_text("extends: base.yaml\ncutoffs: [50]\nscenarios: {cf: {core: 3}}")
    protocol = read_protocol(str(tmp_path / "own.yaml"), "sequential")
    assert (protocol.name, protocol.min_rating, protocol.core.users, protocol.core.items) == ("own", 5, 10, 5)
    assert (protocol.split.by, protocol.split.validation, protocol.split.test) == ("global-time", 0.1, 0.3)
    assert read_protocol(str(tmp_path / "own.yaml"), "cf").core.users == 3
    assert read_protocol(spelt_out(protocol, "sequential"), "sequential") == protocol


@pytest.mark.parametrize(
    ("typed", "scenario", "message"),
    [
        ("standrad", "cf", "Did you mean 'standard'?"),
        ("none.yaml", "cf", "No such file"),
        ("{min_ratings: 3}", "cf", "min_ratings: there is no such key. Did you mean 'min_rating'?"),
        ("{split: {validation: 0.5, test: 0.5}}", "cf", "nothing to train on"),
        ("{split: {test: 20}}", "cf", "split.test: Input should be less than 1"),
        ("{split: user-random}", "sequential", "its own future"),
        ("{split: global-time}", "cross-domain", "holds out whole users"),
        ("{keep_repeats: true, hide_seen: true}", "sequential", "would hide the repeats"),
        ("{keep_repeats: true}", "cf", "a history is a set"),
        ("{name: standard, core: 2}", "cf", "is a built-in protocol"),
        ("loop.yaml", "cf", "extends itself"),
    ],
)
def test_a_wrong_protocol_is_refused(typed, scenario, message, tmp_path):
    (tmp_path / "loop.yaml").write_text("extends: loop.yaml")
    with pytest.raises(InputError, match=re.escape(message)):
        read_protocol(typed, scenario, tmp_path)


def test_global_time_needs_times():
    events = replace(random_events(np.random.default_rng(0)), timed=False)
    with pytest.raises(InputError, match="has no times"):
        built(events, "cf", "time-to-split")
