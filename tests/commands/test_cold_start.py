"""A suite under the two cold splits, with real Ray, on the synthetic demo rows and made-up titles."""

import json

import pandas as pd
import pytest

from harness.workspace.layout import Workspace
from tests.datasets import plain_ease
from tests.helpers import call, call_json, mlflow_runs, own_project

pytestmark = pytest.mark.slow

TEXT = {"file": "items.csv", "columns": "title", "encoder": "tfidf"}
METRIC = "def below_zero(ranking):\n    return ranking.hits.float().mean(1) - 2\n"


@pytest.fixture(scope="module")
def job(tmp_path_factory, ray_session):
    folder = own_project(tmp_path_factory.mktemp("cold"))
    items = pd.read_csv(folder / "ratings.csv", dtype=str)["item"].unique()
    titles = [f"kind{int(item[1:]) % 7} shelf{int(item[1:]) // 10}" for item in items]
    pd.DataFrame({"item": items, "title": titles}).to_csv(folder / "items.csv", index=False)
    card = {"name": "shop", "layouts": [{"files": "ratings.csv", "features": {"text": TEXT}}]}
    (folder / "shop.yaml").write_text(json.dumps(card))
    groups = [
        {"scenario": "cf", "protocol": {"name": "users", "split": "users"}, "models": ["ease", "popularity"]},
        {"protocol": {"name": "items", "split": "items"}, "models": ["feature-knn", "popularity"]},
    ]
    suite = {"datasets": "shop.yaml", "scenario": "multimodal", "groups": groups, "trials": 1}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    report = call_json("benchmark", "suite.yaml", "--concurrency", 1, cwd=folder)["report"]
    return folder, {(one["data"]["protocol"], row["name"]): row for one in report["splits"] for row in one["results"]}


def test_the_final_for_new_users_equals_a_plain_script(job, tmp_path):
    folder, rows = job
    call("prepare", "--dataset", "ratings.csv", "--protocol", "{split: users}", "--export", tmp_path, cwd=folder)
    expected = plain_ease.figures(tmp_path, rows["users", "ease"]["config"]["l2"])
    assert rows["users", "ease"]["test"]["ndcg@20"]["mean"] == pytest.approx(expected["ndcg@20"], abs=1e-4)


def test_the_report_names_what_is_new_and_the_features_recipe(job):
    written = " ".join(path.read_text() for path in (job[0] / "runs/report").glob("*.tex"))
    for words in ("new users", "new items", "title, encoded by TF-IDF"):
        assert words in written


@pytest.mark.parametrize(
    ("kind", "model", "scenario"), [("users", "ease", "cf"), ("items", "feature-knn", "multimodal")]
)
def test_the_tested_lists_score_the_same_from_outside(job, kind, model, scenario, tmp_path):
    folder, rows = job
    call("recommend", "--model", model, "--as-tested", "--output", tmp_path / "top.csv", cwd=folder)
    data = ["--dataset", folder / "shop.yaml", "--scenario", scenario, "--protocol", f"{{split: {kind}}}"]
    call("score", *data, "--name", "Back", "--lists", "top.csv", cwd=tmp_path)
    (outside,) = Workspace(tmp_path).row_folders()
    assert outside.seed(1).load().test["ndcg@20"] == pytest.approx(rows[kind, model]["test"]["ndcg@20"]["mean"])


def test_a_study_by_training_counts_runs_for_new_users_and_not_for_new_items(job):
    assert "head" in call("analyze", "long-tail", "--model", "ease", cwd=job[0]).stdout
    assert "no test item has any" in call("analyze", "long-tail", "--model", "feature-knn", cwd=job[0], status=2).stderr


def test_mlflow_takes_a_sweep_whose_metric_is_negative(ray_session, tmp_path):
    (tmp_path / "mine.py").write_text(METRIC)
    flags = ["--model", "ease", "--dataset", "demo", "--metric", f"{tmp_path}/mine.py:below_zero", "--trials", 1]
    assert "MLflow failed" not in call("tune", *flags, cwd=tmp_path).stderr
    scores = [run.data.metrics["score"] for run in mlflow_runs(tmp_path)[1] if run.data.tags["kind"] == "sweep"]
    assert len(scores) == 1
    assert scores[0] < 0
