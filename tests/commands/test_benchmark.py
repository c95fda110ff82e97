"""From a suite to its report, studies and lists: on a user's own CSV and models, and real MLflow."""

import csv
import html
import io
import json
import shlex
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from harness import api
from harness.reporting.gathering import gather
from harness.reporting.significance import holm
from harness.training.seeds import derive
from harness.workspace.layout import Workspace
from tests import helpers
from tests.commands.inline import call, call_json
from tests.helpers import mlflow_runs, own_project, run, write_csv

FILE = "=R&D_5%<b>.csv"
TASTE, FLAKY, BROKEN = "my_models.py:TasteDiffusion", "more.py:Flaky", "more.py:Broken"
MORE = f"""
import torch
from my_models import TasteDiffusion

class Flaky(TasteDiffusion):
    def __init__(self, config, data):
        if torch.initial_seed() == {derive(3, "initialise")}:
            raise RuntimeError("bad luck")
        super().__init__(config, data)

class Broken(TasteDiffusion):
    def loss(self, batch):
        raise RuntimeError("no good")

class Deaf(TasteDiffusion):
    def denoise(self, noisy, timesteps):
        return torch.zeros_like(noisy)
"""
METRIC = "ndcg@20"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = own_project(tmp_path_factory.mktemp("project"), FILE)
    (folder / "more.py").write_text(MORE)
    (folder / "space.yaml").write_text("axes: {lr: [0.01, 0.02]}")
    own = [{"model": name, "space": "space.yaml"} for name in (BROKEN, TASTE, FLAKY)]
    content = {"datasets": FILE, "scenario": "cf", "trials": 2, "max_epochs": 4, "models": [*own, "ease", "diffmm"]}
    (folder / "suite.yaml").write_text(json.dumps(content))
    done = call_json("benchmark", "suite.yaml", cwd=folder, status=1)
    (split,) = done["report"]["splits"]
    results, looks = {one["model"]: one for one in split["results"]}, len(Workspace(folder).looks())
    return SimpleNamespace(folder=folder, done=done, split=split, results=results, looks=looks)


def queries(job, model, seed):
    result = job.results[model]
    (sweep,) = (sweep for sweep in Workspace(job.folder).sweeps() if sweep.path.name == result["sweep"])
    return sweep.seed(result["trial"], seed).queries().to_pandas()


def first_seed(job, model):
    return pytest.approx(job.results[model]["test"][METRIC]["values"][0], rel=1e-12)


def per_user(job, model):
    return np.mean([queries(job, model, seed)[METRIC] for seed in job.results[model]["seeds"]], axis=0)


def test_cells_that_fail_or_cannot_run_do_not_stop_the_rest(job):
    results = {cell["model"]: cell for cell in job.done["cells"]}
    states = {BROKEN: "failed", TASTE: "done", FLAKY: "failed", "ease": "done", "diffmm": "skipped"}
    assert {model: cell["state"] for model, cell in results.items()} == states
    assert "no good" in results[BROKEN]["reason"]
    assert "bad luck" in results[FLAKY]["reason"]
    assert "multimodal" in results["diffmm"]["reason"]
    budgets = {model: (one["trials"], one["seeds"], one["looks"]) for model, one in job.results.items()}
    assert budgets == {"ease": (2, [1], 1), TASTE: (2, [1, 2, 3, 4, 5], 5), FLAKY: (2, [1, 2, 4, 5], 4)}


def test_running_it_again_trains_and_tests_nothing(job):
    before = {path: path.stat().st_mtime_ns for path in job.folder.glob("runs/sweeps/*/*/*/*.safetensors")}
    looks = Workspace(job.folder).looks()
    again = call_json("benchmark", "suite.yaml", "--model", "ease,TasteDiffusion", cwd=job.folder)
    assert [one["test"][METRIC]["values"] for one in again["report"]["splits"][0]["results"]] == [
        job.results[model]["test"][METRIC]["values"] for model in ("ease", TASTE)
    ]
    assert ({path: path.stat().st_mtime_ns for path in before}, Workspace(job.folder).looks()) == (before, looks)


def test_the_report_s_tests_are_scipy_s_on_values_that_average_to_the_cell(job):
    figures = {model: one["test"][METRIC] for model, one in job.results.items()}
    assert {model: per_user(job, model).mean() for model in figures} == {
        model: pytest.approx(one["mean"]) for model, one in figures.items()
    }
    assert figures["ease"]["place"] == 1
    users = [stats.ttest_rel(per_user(job, "ease"), per_user(job, model)) for model in (TASTE, FLAKY)]
    seeds = [stats.ttest_1samp(figures[model]["values"], figures["ease"]["mean"]) for model in (TASTE, FLAKY)]
    for key, tests in {"p_users": users, "p_seeds": seeds}.items():
        expected = holm([test.pvalue for test in tests])
        assert [figures[model][key] for model in (TASTE, FLAKY)] == pytest.approx(expected, rel=1e-6, abs=0)
    assert figures[TASTE]["interval"][0] <= users[0].confidence_interval().low
    assert not any(one["star"] for one in figures.values())  # one rival was cut short, and the other lost a seed
    assert "is behind the best baseline, EASE" in job.split["verdict"]
    assert "but that is unsettled, because" in job.split["verdict"]


@pytest.mark.slow
def test_the_command_that_the_report_gives_settles_a_comparison(job, tmp_path):
    folder = shutil.copytree(job.folder, tmp_path / "copy")
    (settle,) = job.results[TASTE]["settle"]
    call("final", *shlex.split(settle)[3:], "--seeds", 2, cwd=folder)
    call("final", "--model", TASTE, "--seeds", 2, cwd=folder)  # without the flag, the longer runs still stand
    (split,) = call_json("report", "--model", f"ease,{TASTE}", cwd=folder)["splits"]
    assert [result["settle"] for result in split["results"]] == [[], []]
    assert all(result["converged"] for result in split["results"])
    assert "unsettled" not in split["verdict"]


def test_a_server_gets_the_data_only_on_request(job, tmp_path, monkeypatch):
    folder, elsewhere = shutil.copytree(job.folder, tmp_path / "copy"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    call("final", "--model", "ease", cwd=folder)
    (sweep,) = (one for one in mlflow_runs(tmp_path)[1] if one.data.tags["kind"] == "sweep")
    assert {path.name for path in folder.glob("mlruns/**/winner/*")} == {"run.json", "weights.safetensors"}

    recommend = ["recommend", "--mlflow-run", sweep.info.run_id, "--k", 1]
    expected = call(*recommend, cwd=folder).stdout
    assert "harness.prepare" in call(*recommend, cwd=elsewhere, status=2).stderr
    call("final", "--model", "ease", "--upload-data", cwd=folder)
    assert call(*recommend, cwd=elsewhere).stdout == expected


def test_identical_models_get_no_star(job):
    home = Workspace(job.folder)
    cell = next(cell for cell in gather(home, home.sweeps()).results if cell.model == TASTE)
    (split,) = gather(home, [cell.folder]).splits
    split.results.append(cell)
    column = split.column(METRIC)
    assert column.comparisons[0].p == {"both": 1, "users": 1, "seeds": 1}
    assert [(column.place(one), column.starred(one)) for one in split.results] == [(1, False)] * 2


def test_every_format_keeps_names_as_text_and_shows_a_missing_seed(job, tmp_path):
    printed = call("report", "--output", tmp_path, "--stars", "seeds", cwd=job.folder).stdout
    files = {path.name: path.read_text("utf-8-sig") for path in tmp_path.glob("*.*")}
    for text in (printed, *(files[name] for name in ("report.html", "report.md", "table.tex", "table.csv"))):
        assert "(4 of 5)" in text
        assert "a paired t-test over seeds" in text
    assert html.escape(FILE) in files["report.html"]
    assert "5%<b>" not in files["report.html"]
    assert r"=R\&D\_5\%\textless{}b\textgreater{}.csv" in files["table.tex"]
    for name in ("table.csv", "cells.csv"):
        assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(files[name])) for cell in row)
    for result in job.results.values():
        assert f'href="#{result["sweep"]}"' in files["report.html"]
        assert f'id="{result["sweep"]}"' in files["report.html"]


def test_a_cell_s_command_regenerates_it(job, tmp_path):
    arguments = [*shlex.split(job.results[TASTE]["command"])[3:], "--no-tracking", "--workspace", tmp_path]
    assert call_json("train", *arguments, cwd=job.folder)["test"][METRIC] == first_seed(job, TASTE)


def test_another_split_gets_another_column_and_edited_code_another_sweep(job, tmp_path):
    folder = shutil.copytree(job.folder, tmp_path / "copy")
    rows = list(csv.reader((folder / FILE).read_text("utf-8").splitlines()))
    write_csv(folder / FILE, rows[:-200])
    call("benchmark", "suite.yaml", "--model", "ease", "--trials", 1, cwd=folder)
    splits = call_json("report", cwd=folder)["splits"]
    assert sorted(len(split["results"]) for split in splits) == [1, 3]
    assert all(split["data"]["fingerprint"][:8] in call("report", cwd=folder).stdout for split in splits)

    source = folder / "my_models.py"
    source.write_text(source.read_text().replace("* 0.1", "* 0.2"))
    assert "has changed since" in call("final", "--model", TASTE, cwd=folder, status=2).stderr
    assert "has changed since" in call("recommend", "--model", TASTE, cwd=folder, status=2).stderr


@pytest.mark.slow
def test_the_lists_are_those_that_were_tested_and_the_same_from_mlflow(job, tmp_path):
    call("recommend", "--model", "TasteDiffusion", "--as-tested", "--output", tmp_path / "top.parquet", cwd=job.folder)
    lists = pd.read_parquet(tmp_path / "top.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(job.folder)
        winner, data = api.load(TASTE), api.prepare(FILE)
    tested = queries(job, TASTE, winner.seed).set_index("user")
    hits = lists.merge(data.test, on=["user", "item"]).groupby("user").size()
    recall = (hits / data.test.groupby("user").size()).fillna(0)
    assert recall[tested.index].to_numpy() == pytest.approx(tested["recall@20"].to_numpy())
    assert (lists["user"].iloc[0], lists["item"].iloc[0][0]) == ("00000", "é")

    (sweep,) = (one for one in mlflow_runs(job.folder)[1] if one.info.run_name == job.results[TASTE]["sweep"])
    shutil.copy(job.folder / "my_models.py", tmp_path)
    uri = f"sqlite:///{job.folder}/mlflow.db"
    run("recommend", "--mlflow-run", sweep.info.run_id, "--output", "top.csv", cwd=tmp_path, MLFLOW_TRACKING_URI=uri)
    fresh = pd.read_csv(tmp_path / "top.csv", dtype={"user": str, "score": np.float32})
    pd.testing.assert_frame_equal(fresh, winner.recommend())
    assert fresh.merge(pd.concat([data.train, data.validation, data.test]), on=["user", "item"]).empty


def test_named_users(job):
    printed = call(
        "recommend", "--model", "ease", "--user", "00007", "--user", "00002", "--k", 2, cwd=job.folder
    ).stdout
    assert [line[:7] for line in printed.splitlines()] == ["user,ra", "00007,1", "00007,2", "00002,1", "00002,2"]
    refused = call("recommend", "--model", "ease", "--user", "7", cwd=job.folder, status=2)
    assert (refused.stdout, "has no user '7'. Its ids look like '00000'" in refused.stderr) == ("", True)
    assert "Several models have a final" in call("recommend", cwd=job.folder, status=2).stderr


@pytest.mark.slow
def test_a_study_shows_the_tuned_metric_and_overwrites_no_other(job, tmp_path):
    folder = shutil.copytree(job.folder, tmp_path / "copy")
    for flags in (["--model", "ease"], ["--model", "ease", "--metric", "hr@5"], ["--model", f"ease,{TASTE}"]):
        (study,) = call_json("analyze", "history-length", "--seeds", 1, *flags, cwd=folder)["studies"]
    assert sorted((one.panels[0].y_label, len(one.trials)) for one in Workspace(folder).analyses()) == [
        ("Test HR@5 (%)", 1),
        ("Test NDCG@20 (%)", 1),
        ("Test NDCG@20 (%)", 2),
    ]
    means = [value["mean"] for series in study["panels"][0]["series"] for value in series["values"]]
    assert list(pd.read_csv(study["files"]["history-length.csv"])["value"]) == pytest.approx(means)


@pytest.fixture(scope="module")
def studied(job, tmp_path_factory, ray_session):
    """On Ray, whose workers can measure a run's peak memory."""
    folder = shutil.copytree(job.folder, tmp_path_factory.mktemp("studied") / "project")
    arguments = ["all", "--model", "ease,TasteDiffusion", "--seeds", 1, "--metric", METRIC]
    done = helpers.call_json("analyze", *arguments, cwd=folder)
    panels = {
        panel["title"].partition(" (")[0]: {
            series["label"]: dict(zip(panel["points"], series["values"], strict=True)) | {"note": series["note"]}
            for series in panel["series"]
        }
        for study in done["studies"]
        for panel in study["panels"]
    }
    return SimpleNamespace(folder=folder, done=done, panels=panels, arguments=arguments)


@pytest.mark.slow
def test_every_study_gives_its_files_and_joins_the_report(studied):
    assert (len(studied.done["studies"]), studied.done["failures"]) == (9, [])
    for study in studied.done["studies"]:
        folder = studied.folder / next(iter(study["files"].values()))
        assert folder.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
        assert folder.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    page = call("report", "--format", "html", cwd=studied.folder).stdout
    assert all(f'href="figures/{study["name"]}.pdf"' in page for study in studied.done["studies"])
    runs = mlflow_runs(studied.folder)[1]
    assert any("missing=0.5" in one.info.run_name for one in runs)
    assert "RUNNING" not in {one.info.status for one in runs}


@pytest.mark.slow
def test_the_unchanged_point_is_the_final_s_and_damage_hurts(job, studied):
    for title in ("Missing data", "Noisy data"):
        for label, model in {"EASE": "ease", "TasteDiffusion": TASTE}.items():
            curve = studied.panels[title][label]
            assert curve["0"]["mean"] == first_seed(job, model) != curve["50"]["mean"]
    assert studied.panels["Missing data"]["EASE"]["50"]["mean"] < studied.panels["Missing data"]["EASE"]["0"]["mean"]
    assert all(value["mean"] > 0 for value in list(studied.panels["Efficiency"]["TasteDiffusion"].values())[:3])


@pytest.mark.slow
def test_a_point_is_what_training_with_its_settings_gives(job, studied, tmp_path):
    arguments = [*shlex.split(job.results[TASTE]["command"])[3:], "--no-tracking", "--workspace", tmp_path]
    for setting, point in {
        "noise=uniform": studied.panels["Noise distribution"]["TasteDiffusion"]["uniform"],
        "schedule=cosine": studied.panels["Noise schedule"]["TasteDiffusion"]["cosine"],
    }.items():
        assert call_json("train", *arguments, "--set", setting, cwd=job.folder)["test"][METRIC] == point["mean"]
    assert studied.panels["Noise schedule"]["EASE"]["note"] == "has no setting schedule"
    signal = studied.panels["Signal left after the last step"]["TasteDiffusion"]
    assert signal["100"]["mean"] < signal["2"]["mean"] < 1
    short, long = (studied.panels["Inference steps"][f"TasteDiffusion (T = {count})"] for count in (5, 100))
    assert short["10"] is None
    assert long["2"] == studied.panels["Training steps"]["TasteDiffusion (2 inference steps)"]["100"] != long["100"]


@pytest.mark.slow
def test_a_study_run_again_adds_no_look(studied):
    looks = Workspace(studied.folder).looks()
    assert helpers.call_json("analyze", *studied.arguments, cwd=studied.folder) == studied.done
    assert Workspace(studied.folder).looks() == looks


@pytest.mark.slow
def test_a_setting_without_effect_is_said_to_have_none(job, tmp_path):
    home, model = ["--workspace", tmp_path], ["--model", "more.py:Deaf"]
    call("tune", *model, "--dataset", "demo", "--trials", 1, "--max-epochs", 2, *home, cwd=job.folder)
    (study,) = call_json("analyze", "schedule", "--values", "sqrt,cosine", "--seeds", 1, *home, cwd=job.folder)[
        "studies"
    ]
    (series,) = study["panels"][0]["series"]
    assert (series["values"], series["note"].endswith("it has no effect")) == ([None, None], True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("analyze misssing", "Did you mean 'missing'?"),
        ("analyze missing --values 150", "whole numbers from 1 to 99"),
        ("analyze schedule --values cosin", "No model takes 'cosin'"),
        ("analyze long-tail --values 1", "--values goes with"),
        ("analyze noise --model ease,diffrec", "diffrec has not been tuned"),
        ("report --format pdf", "Unknown format"),
        ("recommend --model ease --output top.xlsx", ".csv or .parquet"),
        ("benchmark suite.yaml --model diffmm", "No cell of the suite can run"),
    ],
)
def test_bad_input_is_refused_before_any_run(job, arguments, message):
    assert message in call(*arguments.split(), cwd=job.folder, status=2).stderr
    assert len(Workspace(job.folder).looks()) == job.looks


@pytest.mark.slow
def test_a_suite_can_give_its_models_equal_time(tmp_path, ray_session):
    models = ["bpr-mf", "multivae"]
    content = {"datasets": "demo", "scenario": "cf", "trials": 1, "seeds": 2, "max_epochs": 12, "models": models}
    (tmp_path / "suite.yaml").write_text(json.dumps(content))
    done = helpers.call_json("benchmark", "suite.yaml", "--compute-budget", "2s", cwd=tmp_path)
    assert [cell["trials"] for cell in done["cells"]] == [None, None]
    (split,) = done["report"]["splits"]
    assert [result["model"] for result in split["results"]] == models
    assert all(result["seconds"] >= 2 for result in split["results"])
    assert "Best validation score against time" in (tmp_path / "runs/report/report.html").read_text()
    assert helpers.call_json("benchmark", "suite.yaml", "--compute-budget", "2s", cwd=tmp_path) == done
