"""Splits that hold out whole users or items, on random synthetic interactions."""

import math
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.perturbation import add_rows
from harness.evaluation.holdouts import final_holdout, training_data, validation_holdout
from harness.evaluation.ranking import top_lists
from recommenders.errors import InputError
from tests.datasets.test_splits import SEEDS, built, random_events
from tests.helpers import CPU, call, lists, named_rows, parts, prepare, write_csv


def split(seed, scenario, by, keys=""):
    protocol = f"{{split: {{by: {by}, validation: 0.15, test: 0.15, {keys}}}}}"
    return built(random_events(np.random.default_rng(seed)), scenario, protocol, seed)


def by_user(dataset, rows):
    found = defaultdict(list)
    for user, item in named_rows(dataset, rows):
        found[user].append(item)
    return found


@given(seed=SEEDS, scenario=st.sampled_from(["cf", "multimodal", "sequential", "poi"]))
def test_no_held_out_user_is_in_training(seed, scenario):
    dataset = split(seed, scenario, "users")
    train, validation, test = (set(by_user(dataset, rows)) for rows in parts(dataset))
    assert not train & (validation | test)
    assert not validation & test
    assert validation | test <= set(by_user(dataset, dataset.visible.context)) - train
    for stage, users in [
        (dataset, train),
        (dataset.refitted(), train | validation),
        (add_rows(dataset, 0.1, 0), train),
    ]:
        given_to_models = training_data(stage.visible, CPU)
        assert set(dataset.ids.users[: given_to_models.user_count].to_pylist()) == users
        assert given_to_models.histories.lengths.sum() == len(stage.visible.train)


@given(seed=SEEDS, scenario=st.sampled_from(["cf", "multimodal"]))
def test_no_held_out_item_is_in_training(seed, scenario):
    dataset = split(seed, scenario, "items")
    train, validation, test = (set(rows.items.tolist()) for rows in parts(dataset))
    assert not train & (validation | test)
    assert not validation & test
    for stage, items in [
        (dataset, train),
        (dataset.refitted(), train | validation),
        (add_rows(dataset, 0.1, 0), train),
    ]:
        given_to_models = training_data(stage.visible, CPU)
        assert set(given_to_models.histories.items.tolist()) == items
        assert set(range(given_to_models.item_count - given_to_models.new_items)) == items
    if scenario == "multimodal":  # the items were numbered anew, and each feature is its item's id
        assert dataset.visible.features["x"][:, 0].tolist() == list(map(int, dataset.ids.items.to_pylist()))


@given(seed=SEEDS, fold_in=st.sampled_from([0.8, 0.5, 3]))
def test_a_held_out_user_s_first_rows_are_the_query_and_the_rest_its_answers(seed, fold_in):
    dataset = split(seed, "cf", "users", f"fold_in: {fold_in}")
    context, test, holdout = dataset.visible.context, dataset.test, final_holdout(dataset, True, CPU)
    users = holdout.queries.users.tolist()
    assert users == np.unique(test.users).tolist()
    for user, history, hidden in zip(users, lists(holdout.queries.histories), lists(holdout.hidden), strict=True):
        first, rest = context[context.users == user], test[test.users == user]
        assert history == hidden == first.items.tolist()
        assert len(first) == (fold_in if fold_in >= 1 else max(1, math.floor(fold_in * (len(first) + len(rest)))))
        assert first.times.max() <= rest.times.min()


@given(seed=SEEDS)
def test_each_part_ranks_just_its_own_new_items(seed):
    dataset = split(seed, "multimodal", "items")
    width = dataset.visible.item_count
    for holdout, rows in [
        (validation_holdout(dataset.visible, True, CPU), dataset.visible.validation),
        (final_holdout(dataset, True, CPU), dataset.test),
    ]:
        top, _ = top_lists(lambda queries: -torch.arange(width).float().expand(len(queries), -1), holdout, 20)
        for listed in top.tolist():
            assert [item for item in listed if item >= 0] == np.unique(rows.items).tolist()


def test_a_model_that_needs_a_trained_vector_is_refused_before_training(tmp_path):
    for model, kind in [("lightgcn", "users"), ("ease", "items")]:
        flags = ["--model", model, "--dataset", "demo", "--protocol", f"{{split: {kind}}}"]
        error = call("train", *flags, cwd=tmp_path, status=2).stderr
        assert f"{model} cannot run on demo" in error
        assert "epoch" not in error


@pytest.mark.parametrize("kind", ["users", "items"])
def test_a_given_split_cannot_pass_for_a_cold_one(kind, tmp_path):
    for part, name in enumerate(["train", "valid", "test"]):
        write_csv(tmp_path / f"{name}.csv", [("user", "item"), *((user, (user + part) % 6) for user in range(6))])
    with pytest.raises(InputError, match=f"does not hold out whole {kind}"):
        prepare(tmp_path, protocol=f"{{split: {kind}}}")
