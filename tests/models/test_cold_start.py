"""What each model declares about new users and new items is true. The data is the synthetic demo."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from harness.evaluation.holdouts import final_holdout, training_data, validation_holdout
from harness.training.loop import Training
from harness.training.models import evaluate_model
from harness.training.rehearsals import finish
from harness.workspace.records.setups import Rules
from recommenders.batches import triples, triples_by_user
from recommenders.inputs import Queries, TrainingData
from recommenders.registry import MODELS, model_class
from tests.helpers import CPU, histories, lists, prepare
from tests.models.small import build

# MCDRec ranks new items at chance for twenty epochs or more, and with the `lr` of its small settings for over forty.
SLOW_LEARNERS = {"mcdrec": {"epochs": 60, "lr": 0.01, "refreshed_share": 0.1}}


@cache
def cold(kind, scenario="multimodal"):
    return prepare("demo", scenario=scenario, protocol=f"{{split: {kind}}}")


def trained(name, data, epochs=1, **settings):
    model = build(name, training_data(data, CPU), **{**model_class(name).small_settings, **settings})
    finish(Training(model, validation_holdout(data, True, CPU), Rules(max_epochs=epochs), seed=0))
    return model


def ndcg(model, dataset):
    return evaluate_model(model, final_holdout(dataset, True, CPU), 0).means["ndcg@20"]


def declaring(kind):
    return [name for name in MODELS if kind in model_class(name).cold_start and model_class(name).personalised]


@pytest.mark.parametrize("name", [name for name in MODELS if "cross-domain" not in model_class(name).scenarios])
def test_a_model_scores_a_new_user_just_if_it_says_so(name):
    kind = model_class(name)
    data = cold("users", kind.scenarios[0]).visible
    model = build(name, training_data(data, CPU), **kind.small_settings).eval()
    queries = validation_holdout(data, True, CPU).queries[:3]
    with torch.no_grad():
        if "users" in kind.cold_start:
            assert model.scorer()(queries).shape == (3, data.item_count)
        else:
            with pytest.raises((IndexError, RuntimeError), match=r"(?i)index"):
                model.scorer()(queries)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in ("users", "items") for name in declaring(kind)])
def test_a_model_beats_popularity_on_what_is_new(kind, name):
    dataset = cold(kind, model_class(name).scenarios[0])
    model = trained(name, dataset.visible, **SLOW_LEARNERS.get(name, {"epochs": 15}))
    assert ndcg(model, dataset) > 1.3 * ndcg(trained("popularity", dataset.visible), dataset)


def test_ials_folds_a_user_in_by_its_normal_equations():
    dataset = cold("users", "cf")
    model, queries = trained("ials", dataset.visible), final_holdout(dataset, True, CPU).queries[:4]
    items, config = model.items.double().numpy(), model.config
    scores = model.scorer()(queries)
    for row, history in enumerate(lists(queries.histories)):
        liked = np.isin(np.arange(len(items)), history)
        weighted = items.T * (1 + config.alpha * liked)
        vector = np.linalg.solve(weighted @ items + config.l2 * np.eye(config.hidden), weighted @ liked)
        np.testing.assert_allclose(scores[row], items @ vector, atol=1e-4)
    known = Queries(torch.tensor([5]), model.data.histories[5:6])
    torch.testing.assert_close(model.scorer()(known)[0], model.items @ model.users[5])


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("centre", [False, True])
def test_feature_knn_equals_its_formula(centre, normalise):
    dataset = cold("items")
    data, count = dataset.visible, 7
    matrices = [matrix - centre * matrix.mean(0) for matrix in data.features.values()]
    units = [matrix / np.linalg.norm(matrix, axis=1, keepdims=True) for matrix in matrices]
    similar = np.mean([unit @ unit.T for unit in units], axis=0).clip(min=0)
    np.fill_diagonal(similar, 0)
    similar[:, data.trained_items :] = 0
    similar[similar < np.sort(similar)[:, [-count]]] = 0
    similar /= similar.sum(1, keepdims=True) if normalise else 1
    model = trained("feature-knn", data, neighbours=count, centre=centre, normalise=normalise)
    queries = final_holdout(dataset, True, CPU).queries
    expected = queries.histories.dense(data.item_count).numpy() @ similar.T
    np.testing.assert_allclose(model.scorer()(queries), expected, atol=1e-5)


def test_feature_knn_finds_new_items_and_with_shuffled_features_does_not():
    dataset = cold("items")
    data = dataset.visible
    order = np.random.default_rng(0).permutation(data.item_count)
    shuffled = replace(data, features={name: matrix[order] for name, matrix in data.features.items()})
    chance = ndcg(trained("popularity", data), dataset)
    assert ndcg(trained("feature-knn", data), dataset) > 2 * chance
    assert ndcg(trained("feature-knn", shuffled), dataset) < 1.3 * chance


@pytest.mark.parametrize("batches", [triples, triples_by_user])
def test_a_new_item_is_never_a_negative(batches):
    data = TrainingData(6, histories([[0, 1, 2, 3], *[[0, 2]] * 50]), new_items=2)
    (batch,) = batches(data, 1000)
    assert set(batch.negatives.tolist()) == {1, 3}
    assert 0 not in batch.users
