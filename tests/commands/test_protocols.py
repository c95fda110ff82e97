"""A suite under several protocols, on the synthetic demo rows."""

import json
import shlex
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from harness.workspace.layout import Workspace
from tests.commands.inline import call, call_json
from tests.helpers import mlflow_runs, own_project

pytestmark = pytest.mark.slow

FILE = "extends: standard\nmin_rating: 3\ncore: {users: 10, items: 10}\ncutoffs: [20, 50]\n"
FILE += "split: {by: global-time, validation: 0.1, test: 0.2}\n"
METRIC = "ndcg@20"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = own_project(tmp_path_factory.mktemp("protocols"))
    (folder / "global.yaml").write_text(FILE)
    protocols = ["standard", "global.yaml", {"name": "again", "refit": True}]
    models = ["ease", "popularity", {"model": "bpr-mf", "set": {"lr": 0.05, "hidden": 8}}]
    suite = {"datasets": "ratings.csv", "scenario": "cf", "protocols": protocols, "models": models}
    (folder / "suite.yaml").write_text(json.dumps(suite | {"trials": 1, "seeds": 2, "max_epochs": 20, "patience": 2}))
    report = call_json("benchmark", "suite.yaml", cwd=folder)["report"]
    rows = {(one["data"]["protocol"], row["name"]): row for one in report["splits"] for row in one["results"]}
    return SimpleNamespace(folder=folder, report=report, rows=rows)


def plain_ease(folder, l2, learns_from, cutoff):
    """Mean test NDCG, from the exported files alone."""
    tables = {part: pd.read_csv(folder / f"{part}.csv", dtype=str) for part in ("train", "validation", "test")}
    everything = pd.concat(tables.values())
    users, items = (pd.Index(everything[name].unique()) for name in ("user", "item"))
    matrices = {part: np.zeros((len(users), len(items))) for part in tables}
    for part, table in tables.items():
        matrices[part][users.get_indexer(table["user"]), items.get_indexer(table["item"])] = 1
    known, test = sum(matrices[part] for part in learns_from), matrices["test"]
    inverse = np.linalg.inv(known.T @ known + l2 * np.eye(len(items)))
    scores = known @ (np.eye(len(items)) - inverse / np.diag(inverse))
    scores[matrices["train"] + matrices["validation"] > 0] = -np.inf
    asked, discounts = test.any(1), 1 / np.log2(np.arange(cutoff) + 2)
    hits = np.take_along_axis(test, np.argsort(-scores)[:, :cutoff], 1)[asked]
    return np.mean(hits @ discounts / discounts.cumsum()[np.minimum(test.sum(1)[asked], cutoff).astype(int) - 1])


@pytest.mark.parametrize(
    ("name", "typed", "learns_from", "cutoff"),
    [("global", "global.yaml", ["train"], 50), ("again", "standard", ["train", "validation"], 20)],
)
def test_ease_equals_plain_numpy_on_the_exported_split(job, name, typed, learns_from, cutoff, tmp_path):
    call("prepare", "--dataset", "ratings.csv", "--protocol", typed, "--export", tmp_path, cwd=job.folder)
    row = job.rows[name, "ease"]
    expected = plain_ease(tmp_path, row["config"]["l2"], learns_from, cutoff)
    assert row["test"][f"ndcg@{cutoff}"]["mean"] == pytest.approx(expected, abs=1e-4)


def test_an_export_has_the_data_s_own_rows(job, tmp_path):
    call("prepare", "--dataset", "ratings.csv", "--protocol", "global.yaml", "--export", tmp_path, cwd=job.folder)
    original, test = (
        pd.read_csv(path, dtype={"user": str}) for path in (job.folder / "ratings.csv", tmp_path / "test.csv")
    )
    assert list(test) == ["user", "item", "rating", "timestamp"]
    assert len(test.merge(original.astype({"rating": int}))) == len(test) > 0


def test_on_ml_100k_too(data_dir, tmp_path):
    (tmp_path / "global.yaml").write_text(FILE)
    data = ["--dataset", "ml-100k", "--data-dir", data_dir, "--protocol", "global.yaml"]
    call("prepare", *data, "--export", ".", cwd=tmp_path)
    found = call_json("train", *data, "--model", "ease", "--set", "l2=200", "--test", "--no-tracking", cwd=tmp_path)
    for cutoff in (20, 50):
        assert found["test"][f"ndcg@{cutoff}"] == pytest.approx(plain_ease(tmp_path, 200, ["train"], cutoff), abs=1e-9)


def test_the_report_shows_how_the_ranks_move(job):
    (change,) = job.report["ranks"]
    assert sorted(change["protocols"]) == ["again", "global", "standard"]
    for position, protocol in enumerate(change["protocols"]):
        by_rank = sorted(change["rows"], key=lambda row: row["ranks"][position])
        means = [job.rows[protocol, row["name"]]["test"][METRIC]["mean"] for row in by_rank]
        assert means == sorted(means, reverse=True)
    assert "Ranks on ratings.csv" in (job.folder / "runs/report/details.tex").read_text()
    assert list(job.rows["global", "ease"]["test"]) == ["recall@20", "recall@50", "ndcg@20", "ndcg@50"]


def test_a_refit_trains_as_long_as_its_seed_did_best_and_is_the_only_one_tested(job, tmp_path):
    row, home = job.rows["again", "bpr-mf"], Workspace(job.folder)
    (sweep,) = (one for one in home.sweeps() if one.path.name == row["sweep"])
    first, refit = sweep.seed(0, 1).load(), sweep.seed(0, 1).refitted.load()
    assert refit.epochs == first.best.number < first.epochs
    assert (first.test, row["looks"], [epoch.validation for epoch in refit.curve]) == (None, 2, [None] * refit.epochs)
    assert row["test"][METRIC]["values"] != job.rows["standard", "bpr-mf"]["test"][METRIC]["values"]

    again = call_json(
        "train", *shlex.split(row["command"])[3:], "--no-tracking", "--workspace", tmp_path, cwd=job.folder
    )
    assert again["test"][METRIC] == refit.test[METRIC] == pytest.approx(row["test"][METRIC]["values"][0])
    tracked = [one.data.metrics for one in mlflow_runs(job.folder)[1] if one.info.run_name.endswith("refitted")]
    assert refit.test[METRIC] in [metrics["test/ndcg_at_20"] for metrics in tracked]


def test_a_sweep_outlives_its_protocol_s_file_and_its_prepared_data(job, tmp_path):
    folder = shutil.copytree(job.folder, tmp_path / "copy")
    shutil.rmtree(folder / "runs/data")
    (folder / "global.yaml").unlink()
    (result,) = call_json("final", "--protocol", "Global", "--model", "ease", cwd=folder)["results"]
    assert result["test"]["ndcg@50"]["mean"] == pytest.approx(job.rows["global", "ease"]["test"]["ndcg@50"]["mean"])


@pytest.mark.parametrize("protocol", ["time-to-split", "{extends: time-to-split, queries: last, refit: true}"])
def test_sequential_lists_under_a_global_split_come_back_to_the_digit(protocol, tmp_path):
    data = ["--dataset", "demo", "--scenario", "sequential", "--protocol", protocol]
    call("tune", "--model", "sasrec", *data, "--set", "hidden=8", "--trials", 1, "--max-epochs", 2, cwd=tmp_path)
    (final,) = call_json("final", "--seeds", 1, cwd=tmp_path)["results"]
    call("recommend", "--as-tested", "--output", "top.csv", cwd=tmp_path)
    back = call_json("score", "--dataset", "demo", "--name", "Back", "--lists", "top.csv", cwd=tmp_path)
    assert back["test"] == final["test"]
    assert len(call_json("report", cwd=tmp_path)["splits"]) == 1
