"""EASE and GF-CF on real data, against figures that a separate NumPy script computed from the same files."""

import pytest

from harness.evaluation.holdouts import final_holdout, training_data
from harness.search.spaces import named_preset
from harness.training.models import evaluate_model
from tests.helpers import CPU, prepare
from tests.models.small import build, run_steps


@pytest.mark.parametrize(
    ("l2", "dataset", "scenario", "expected"),
    [
        (300, "ml-1m", "cf", (15.93, 11.05, 17.04, 57.70)),
        (300, "ml-1m", "sequential", (18.68, 7.36, 4.26, 18.68)),
        (1000, "ml-1m_clean", "cf", (18.16, 11.65, 16.20, 58.45)),
        (100, "beauty", "cf", (9.22, 5.69, 6.30, 17.34)),
    ],
)
def test_ease_matches_the_reference(l2, dataset, scenario, expected, data_dir):
    data = prepare(dataset, data_dir=data_dir, scenario=scenario)
    model = run_steps(build("ease", training_data(data.visible, CPU), l2=l2))
    means = evaluate_model(model, final_holdout(data, True, CPU), 0).means
    found = [100 * means[f"{measure}@20"] for measure in ("recall", "ndcg", "mrr", "hr")]
    assert found == pytest.approx(expected, abs=0.05)


def test_gf_cf_matches_the_reference(data_dir):
    data = prepare("ml-1m_clean", data_dir=data_dir)
    model = run_steps(build("bspm", training_data(data.visible, CPU), **named_preset("bspm", "gf-cf")))
    means = evaluate_model(model, final_holdout(data, True, CPU), 0).means
    assert (100 * means["recall@20"], 100 * means["ndcg@20"]) == pytest.approx((16.65, 10.53), abs=0.01)
