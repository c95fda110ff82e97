import math
from dataclasses import replace

import numpy as np
import pytest
import pytrec_eval
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.datasets.dataset import Dataset, Rows, SearchData
from harness.evaluation.holdouts import Holdout, final_holdout, validation_holdout
from harness.evaluation.ranking import DivergedError, evaluate
from harness.metric_names import CUTOFFS
from recommenders.inputs import Queries
from recommenders.layers.top import top_items
from tests.helpers import CPU, histories, lists, prepare


def holdout(width, relevant, hidden=None):
    queries = Queries(torch.arange(len(relevant)), histories([[] for _ in relevant]))
    return Holdout(width, queries, histories(relevant), hidden and histories(hidden))


@pytest.mark.parametrize("seed", range(12))
def test_metrics_agree_with_trec_eval(seed):
    rng = np.random.default_rng(seed)
    width = int(rng.integers(8, 90))
    scores = np.stack([rng.permutation(width) for _ in range(25)]).astype(np.float32)
    relevant = [rng.permutation(width)[: rng.integers(1, min(width, 30))].tolist() for _ in scores]
    hidden = [rng.permutation(width)[: rng.integers(0, width // 2)].tolist() for _ in scores]
    result = evaluate(lambda queries: torch.tensor(scores)[queries.users], holdout(width, relevant, hidden), 7)

    answers = {str(query): {str(item): 1 for item in items} for query, items in enumerate(relevant)}
    for cutoff in CUTOFFS:
        rankings = {}
        for query, row in enumerate(scores):
            shown = sorted(set(range(width)) - set(hidden[query]), key=lambda item, row=row: -row[item])
            rankings[str(query)] = {str(item): float(row[item]) for item in shown[:cutoff]}
        theirs = {"recall": f"recall_{cutoff}", "ndcg": f"ndcg_cut_{cutoff}", "hr": f"success_{cutoff}"}
        theirs["mrr"] = "recip_rank"
        expected = pytrec_eval.RelevanceEvaluator(answers, set(theirs.values())).evaluate(rankings)
        for ours, name in theirs.items():
            values = [expected[query][name] for query in answers]
            assert result.per_query[f"{ours}@{cutoff}"].tolist() == pytest.approx(values, abs=1e-12)
            assert result.means[f"{ours}@{cutoff}"] == pytest.approx(np.mean(values))


TIED_SCORES = st.lists(st.sampled_from([-math.inf, -1, 0, 0, 0, 2]), min_size=40, max_size=40)


@given(st.lists(TIED_SCORES, min_size=1, max_size=4), st.integers(1, 45))
def test_the_best_scores_are_listed_once_each_and_hidden_items_never(rows, count):
    found = top_items(torch.tensor(rows, dtype=torch.float32), count, torch.arange(len(rows)))
    for row, items in zip(rows, found.tolist(), strict=True):
        expected = sorted((score for score in row if score > -math.inf), reverse=True)[:count]
        listed = items[: len(expected)]
        assert [row[item] for item in listed] == expected
        assert len(set(listed)) == len(listed)
        assert set(items[len(expected) :]) <= {-1}


@given(st.lists(TIED_SCORES, min_size=2, max_size=4))
def test_ties_fall_alike_in_any_batch_and_for_any_length_of_list(rows):
    scores, keys = torch.tensor(rows, dtype=torch.float32), torch.arange(len(rows))
    together = top_items(scores, 20, keys)
    assert torch.equal(top_items(scores[1:], 20, keys[1:]), together[1:])
    assert torch.equal(top_items(scores, 7, keys), together[:, :7])


def test_ties_favour_no_item_and_no_item_over_its_neighbour():
    top = top_items(torch.zeros(20_000, 50), 50, torch.arange(20_000))
    assert stats.chisquare(top[:, 0].bincount()).pvalue > 0.001
    places = top.argsort()
    assert ((places[:, 1:] < places[:, :-1]).double().mean(0) - 0.5).abs().max() < 0.02


@pytest.mark.parametrize("answer", [0, 99])
def test_a_constant_score_is_at_chance_wherever_the_answers_are_numbered(answer):
    result = evaluate(lambda queries: torch.zeros(len(queries), 100), holdout(100, [[answer]] * 4000))
    assert result.means["recall@20"] == pytest.approx(0.2, abs=0.02)
    assert result.all_scores_equal


@pytest.mark.parametrize("popular_first", [True, False])
def test_a_constant_score_is_at_chance_on_ml_100k(data_dir, popular_first):
    dataset = prepare("ml-100k", data_dir=data_dir)
    test, counts = final_holdout(dataset, True, CPU), np.bincount(dataset.visible.train.items)
    numbers = torch.tensor(np.argsort(np.argsort(-counts if popular_first else counts)))
    relevant, hidden = (replace(part, items=numbers[part.items]) for part in (test.relevant, test.hidden))
    result = evaluate(
        lambda queries: torch.zeros(len(queries), test.item_count), replace(test, relevant=relevant, hidden=hidden)
    )
    chance = float((20 / (test.item_count - hidden.lengths)).mean())
    recall = result.per_query["recall@20"]
    assert abs(recall.mean() - chance) < 3 * stats.sem(recall)


def test_one_query_with_unequal_scores_shows_that_they_have_not_collapsed():
    scores = torch.zeros(9, 30)
    scores[8, 3] = 1
    assert not evaluate(lambda queries: scores[queries.users], holdout(30, [[0]] * 9), 2).all_scores_equal


def test_a_miss_scores_zero():
    scores = torch.arange(30.0)[None]
    assert set(evaluate(lambda _: scores, holdout(30, [[0]], [[29]])).means.values()) == {0}


@pytest.mark.parametrize(
    "make",
    [
        lambda row: row.repeat(2, 1),
        lambda row: row.expand(2, -1),
        lambda row: row.repeat(2, 1).T.contiguous().T,
        lambda row: torch.nn.Parameter(row.repeat(2, 1)),
        torch.inference_mode()(lambda row: row.repeat(2, 1)),
    ],
    ids=["plain", "shared rows", "transposed", "parameter", "inference"],
)
def test_each_query_hides_its_own_items_and_leaves_the_model_s_tensor_as_it_was(make):
    scores = make(torch.arange(30.0))
    result = evaluate(lambda _: scores, holdout(30, [[0], [0]], [[29, 27, 29], [28]]))
    assert result.top[:, :2].tolist() == [[28, 26], [29, 27]]
    assert scores.tolist() == [list(range(30))] * 2


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_score_that_is_not_finite_fails_even_when_hidden(bad):
    with pytest.raises(DivergedError):
        evaluate(lambda _: torch.tensor([[1, bad, 3]]), holdout(3, [[0]], [[1]]))


def tiny(scenario):
    """User 1 has no validation row, and user 2 no held-out row at all."""

    def rows(users, items, times):
        return Rows(np.array(users), np.array(items), np.array(times, dtype=float))

    train, validation = rows([0, 0, 1, 2], [5, 4, 3, 2], [1, 2, 1, 1]), rows([0, 0], [6, 7], [3, 4])
    return Dataset(
        None, SearchData(scenario, 3, 10, train, validation, None), rows([0, 0, 1], [8, 9, 1], [5, 6, 7]), None
    )


@pytest.mark.parametrize(
    ("scenario", "history"), [("cf", [5, 4]), ("multimodal", [5, 4]), ("sequential", [5, 4, 6, 7])]
)
def test_what_a_query_knows_and_what_is_hidden(scenario, history):
    validation, test = validation_holdout(tiny(scenario).visible, True, CPU), final_holdout(tiny(scenario), True, CPU)
    assert validation.queries.users.tolist() == [0]
    assert (lists(validation.queries.histories), lists(validation.hidden)) == ([[5, 4]], [[5, 4]])
    assert (lists(test.queries.histories), lists(test.hidden)) == ([history, [3]], [[5, 4, 6, 7], [3]])
    assert (lists(validation.relevant), lists(test.relevant)) == ([[6, 7]], [[8, 9], [1]])
    assert final_holdout(tiny(scenario), False, CPU).hidden is None


def test_each_check_in_is_a_query_with_everything_before_it():
    test = final_holdout(tiny("poi"), True, CPU)
    assert test.queries.users.tolist() == [0, 0, 1]
    assert lists(test.queries.histories) == [[5, 4, 6, 7], [5, 4, 6, 7, 8], [3]]
    assert (lists(test.relevant), test.queries.times.tolist(), test.hidden) == ([[8], [9], [1]], [5, 6, 7], None)


@pytest.mark.parametrize("scenario", ["cf", "sequential", "poi"])
def test_no_tensor_that_a_model_is_given_holds_an_answer_before_it_is_scored(scenario):
    test = final_holdout(tiny(scenario), True, CPU)  # every item of this data occurs once
    reachable, scored = set(), []
    for rows, queries in test.batches(10):
        whole_storage = torch.empty(0, dtype=torch.long).set_(queries.histories.items.untyped_storage())
        reachable |= set(whole_storage.tolist())
        assert reachable.isdisjoint(test.relevant[rows].pairs()[1].tolist())
        assert lists(queries.histories) == lists(test.queries[rows].histories)
        scored += torch.arange(len(test.queries))[rows].tolist()
    assert sorted(scored) == list(range(len(test.queries)))
