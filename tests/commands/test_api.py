"""harness.api, also from a process that has a Ray session of its own."""

import importlib
import os
import runpy
import signal
import sys

import optuna
import pandas as pd
import pytest
import ray

from harness import api
from harness.workspace.layout import Workspace
from recommenders import plugins
from tests.commands.inline import MACHINE, call_json
from tests.helpers import own_project


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(own_project(tmp_path))
    yield tmp_path
    plugins.forget()


@pytest.mark.slow
def test_the_example_script_runs_and_leaves_the_caller_s_ray_alone(ray_session, project, monkeypatch, capsys):
    # The API imports these on first use, and each sets variables of its own when it is first imported.
    for module in ("harness.tracking", "sklearn"):
        importlib.import_module(module)
    kept, variables, on_interrupt = ray.put("mine"), dict(os.environ), signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(sys, "argv", ["own_csv.py", "ratings.csv", "2", "3"])
    runpy.run_path("own_csv.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert ray.get(kept) == "mine"
    assert dict(os.environ) == variables
    assert signal.getsignal(signal.SIGINT) == on_interrupt

    for result in api.final():
        assert f"{result.model}: test NDCG@20 {result.test['ndcg@20'].mean():.2%}" in printed
        (told,) = call_json("final", "--model", result.model, cwd=project)["results"]
        assert result.test["ndcg@20"].to_dict() == dict(
            zip(told["seeds"], told["test"]["ndcg@20"]["values"], strict=True)
        )
    swept = api.tune("ease", "ratings.csv", trials=2, stopping=api.Stopping(max_epochs=3))
    assert (len(swept.trials), swept.score, swept.stop_reason) == (2, swept.trials["score"].max(), "trials")
    winner = api.load("EASE")
    pd.testing.assert_frame_equal(winner.recommend(k=3), pd.concat(winner.batches(k=3), ignore_index=True))
    assert winner.recommend("00003", k=3)["rank"].tolist() == [1, 2, 3]


def test_a_wide_space_with_tried_configs_and_an_own_sampler_inherits_the_paper_s_trials(project):
    ease = ["--model", "ease", "--dataset", "demo"]
    first = call_json("tune", *ease, "--trials", 2, "--try", "L2 = 77", cwd=project)
    assert [trial["config"]["l2"] for trial in first["trials"]] == [500, 77]

    sampler = optuna.samplers.PartialFixedSampler({"l2": 12.5}, optuna.samplers.RandomSampler())
    swept = api.tune("ease", "demo", space="wide", trials=2, tries=[{"l2": 3}], sampler=sampler, machine=MACHINE)
    assert swept.trials["l2"].tolist() == [500, 77, 3, 12.5]
    assert swept.trials["score"].tolist()[:2] == [trial["score"] for trial in first["trials"]]
    api.final(sweep=swept.sweep, machine=MACHINE)
    (row,) = call_json("report", cwd=project)["splits"][0]["results"]
    assert row["trials"] == 4


def test_prepare_gives_the_file_s_own_rows(project):
    data = api.prepare(project / "ratings.csv")
    rows = pd.read_csv("ratings.csv", dtype={"user": str}).rename(columns={"timestamp": "time"})
    parts = pd.concat([data.train, data.validation, data.test])
    assert len(parts.merge(rows.astype({"time": float}), on=["user", "item", "time"])) == len(parts) > 5000


def test_train_meets_test_only_when_asked(project):
    options = {"settings": {"hidden": 16}, "stopping": api.Stopping(max_epochs=2), "tracking": False}
    plain, tested = (api.train("multivae", "demo", test=test, **options) for test in (False, True))
    assert (plain.test, plain.validation, plain.config["hidden"]) == (None, tested.validation, 16)
    assert (plain.curve["epoch"].tolist(), plain.curve["ndcg@20"].max()) == ([1, 2], plain.validation["ndcg@20"])
    assert (len(Workspace(project).looks()), tested.test["ndcg@20"] > 0) == (1, True)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: api.tune("ease", "demo", trials=0), "trials takes a whole number"),
        (lambda: api.tune(dict, "demo"), "by its name"),
        (lambda: api.prepare(pd.DataFrame()), "Save a DataFrame first"),
        (lambda: api.final(), "has no sweep"),
        (lambda: api.load(mlflow_run="0"), "MLFLOW_TRACKING_URI is not set"),
    ],
)
def test_wrong_input(wrong, message):
    with pytest.raises(api.InputError, match=message):
        wrong()


def test_a_strict_suite_trains_nothing_if_one_cell_cannot_run(project):
    (project / "suite.yaml").write_text("{datasets: demo, scenario: cf, models: [ease, sasrec]}")
    with pytest.raises(api.InputError, match="sasrec on demo"):
        api.benchmark("suite.yaml", strict=True, machine=MACHINE)
    assert Workspace(project).sweeps() == []
