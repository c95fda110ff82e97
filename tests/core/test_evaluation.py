import math

import numpy as np
import pytest
import pytrec_eval
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.dataset import Dataset, Rows, SearchData
from harness.evaluation.holdouts import Holdout, final_holdout, validation_holdout
from harness.evaluation.names import CUTOFFS
from harness.evaluation.ranking import DivergedError, evaluate
from recommenders.inputs import Queries
from recommenders.layers.top import top_items
from tests.helpers import CPU, histories, lists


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
def test_ties_go_to_the_lower_item_and_hidden_items_are_never_listed(rows, count):
    expected = [sorted((i for i in range(40) if row[i] > -math.inf), key=lambda i, row=row: -row[i]) for row in rows]
    found = top_items(torch.tensor(rows, dtype=torch.float32), count)
    assert found.tolist() == [(ranking + [-1] * count)[:count] for ranking in expected]


def test_a_constant_score_earns_nothing_from_the_labels():
    result = evaluate(lambda queries: torch.zeros(len(queries), 100), holdout(100, [[0], [19], [20], [99]]))
    assert result.per_query["mrr@20"].tolist() == [1, 1 / 20, 0, 0]


def test_a_miss_scores_zero_and_hiding_leaves_the_model_s_tensor_alone():
    scores = torch.arange(30.0)[None]
    assert set(evaluate(lambda _: scores, holdout(30, [[0]], [[29]])).means.values()) == {0}
    assert scores[0, 29] == 29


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
        None, SearchData(scenario, 3, 10, train, validation), rows([0, 0, 1], [8, 9, 1], [5, 6, 7]), None, None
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
