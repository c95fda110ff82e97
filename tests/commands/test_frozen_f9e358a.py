"""A workspace that release f9e358a made still opens, reports and goes on. tests/fixtures/README.md describes it."""

import json
import shutil
import tarfile

import pytest
import torch

from harness import api
from harness.experiments.finals import seed_run
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import EVALUATION_RULES
from tests.commands.inline import call, call_json
from tests.helpers import ROOT, mlflow_runs

DIFFREC = (
    "--model diffrec --dataset demo --space space.yaml --set steps=3 --set batch_size=100 --pruner asha --grace 2 "
    "--patience 3"
)


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/workspace-f9e358a.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def sweep_of(folder, model):
    return next(sweep for sweep in Workspace(folder).sweeps() if sweep.record.spec.setup.model == model)


def curves(folder):
    """Every run's epochs. They hold the time at which each ended, so a run that trained again would differ."""
    return {
        path.relative_to(folder): json.loads(path.read_text())["curve"] for path in folder.glob("runs/s*/**/run.json")
    }


def ends(curve):
    return [epoch["ended_at"] for epoch in curve]


def assert_nothing_trained(folder, before):
    assert {path: ends(curve) for path, curve in curves(folder).items()} == {
        path: ends(curve) for path, curve in before.items()
    }


def results(report):
    (split,) = report["splits"]
    return {result["model"]: result for result in split["results"]}


def test_it_reports_the_same_figures_under_the_same_keys(folder):
    then = results(json.loads((folder / "report-f9e358a.json").read_text()))
    report = call_json("report", cwd=folder)
    assert report["evaluation"] == 1
    assert "Missing data" in (folder / "runs/report/report.html").read_text()
    for model, now in results(report).items():
        tests = then[model].pop("test")
        assert {key: now[key] for key in then[model]} == then[model]
        for metric, figures in tests.items():
            assert set(figures) <= set(now["test"][metric])
            for key in ("mean", "std", "values", "place", "behind", "p_users", "p_seeds"):
                assert now["test"][metric][key] == pytest.approx(figures[key])


def test_its_records_are_completed_on_opening_and_its_files_stay_as_they_are(folder):
    sweep = sweep_of(folder, "diffrec")
    stored = (sweep.path / "sweep.json").read_bytes()
    assert sweep.record.options.trials == 6
    assert sweep.record.fixed == {}
    call("report", cwd=folder)
    assert "Sampler: not recorded" in (folder / "runs/report/report.md").read_text()
    assert (sweep.path / "sweep.json").read_bytes() == stored


@pytest.mark.slow
def test_its_archive_gives_its_report_without_its_data(folder):
    report = call_json("report", cwd=folder)
    call("archive", "old.zip", cwd=folder)
    shutil.rmtree(folder / "runs")
    rebuilt = call_json("report", "--archive", "old.zip", cwd=folder)
    assert rebuilt == report


def test_its_winner_recommends_from_the_workspace_and_from_mlflow(folder):
    lists = api.load("diffrec", workspace=folder).recommend(k=3)
    call("final", "--model", "diffrec", "--seeds", 2, cwd=folder)  # tells MLflow that the folder moved
    name = sweep_of(folder, "diffrec").path.name
    (parent,) = (run for run in mlflow_runs(folder)[1] if run.info.run_name == name)
    assert api.load(mlflow_run=parent.info.run_id, workspace=folder).recommend(k=3).equals(lists)


@pytest.mark.slow
def test_a_final_scores_it_again_from_its_weights_and_no_report_mixes_the_rules(folder):
    before, old = curves(folder), results(call_json("report", cwd=folder))
    call("final", "--model", "ease", cwd=folder)
    halfway = call_json("report", cwd=folder)
    assert list(results(halfway)) == ["ease"]
    assert "Missing data" not in (folder / "runs/report/report.html").read_text()

    call("final", "--model", "diffrec", "--seeds", 2, cwd=folder)
    report = call_json("report", cwd=folder)
    assert report["evaluation"] == EVALUATION_RULES
    assert_nothing_trained(folder, before)
    for model, result in results(report).items():  # these two models have next to no ties
        assert result["test"]["ndcg@20"]["values"] == pytest.approx(old[model]["test"]["ndcg@20"]["values"], abs=1e-3)
        assert result["looks"] == old[model]["looks"] + len(result["seeds"])


def test_a_further_seed_of_its_final_watches_what_the_stored_seeds_watched(folder):
    sweep = sweep_of(folder, "diffrec")
    trial, stored = sweep.trial(5).load(), sweep.seed(5, 1).load()
    stored.config["inference_steps"] = 3  # as if this seed had watched another choice than the trial's best
    sweep.seed(5, 1).save(stored)
    added = seed_run(sweep, trial, 3)
    assert trial.scored_config["inference_steps"] == 1
    assert added.config["inference_steps"] == 3
    assert added.variants == [{"inference_steps": 1}]


def test_an_old_winner_whose_scores_had_collapsed_gives_way(folder):
    from safetensors.torch import load_file, save_file

    sweep = sweep_of(folder, "ease")
    weights = sweep.seed(0, 1).weights
    save_file({name: 0 * value for name, value in load_file(weights).items()}, weights, {"harness_format": "1"})
    (result,) = call_json("final", "--model", "ease", cwd=folder)["results"]
    assert result["trial"] == 1
    assert "collapsed" in sweep.trials()[0].cause


def test_the_command_that_made_a_sweep_finds_it_complete(folder):
    before = curves(folder)
    tuned = call_json("tune", *DIFFREC.split(), "--max-epochs", 60, "--trials", 6, cwd=folder)
    assert tuned["sweep"] == sweep_of(folder, "diffrec").path.name
    assert [trial["state"] for trial in tuned["trials"]].count("pruned") == 2
    assert_nothing_trained(folder, before)


@pytest.mark.slow
def test_its_interrupted_trial_goes_on_from_its_checkpoint_and_the_next_takes_the_shared_stage(folder):
    sweep = sweep_of(folder, "ddrm")
    saved = [json.loads(epoch) for epoch in torch.load(sweep.trial(1).path / "resume/checkpoint.pt")["curve"]]
    tuned = call_json("tune", "--sweep", sweep.path.name, "--trials", 3, cwd=folder)
    assert tuned["sweep"] == sweep.path.name
    _, resumed, new = sweep.trials()
    assert resumed.state == "complete"
    assert resumed.epochs == 24 > len(saved)
    assert [epoch.ended_at for epoch in resumed.curve[: len(saved)]] == ends(saved)
    assert all(epoch.shared for epoch in new.curve if not epoch.final_stage)


@pytest.mark.slow
def test_the_records_weights_and_checkpoints_are_all_that_it_needs(folder):
    call("final", "--model", "diffrec,ease", "--seeds", 2, cwd=folder)
    before, report = curves(folder), call_json("report", cwd=folder)
    folder = folder.rename(folder.with_name(f"{folder.name}-bare"))  # this process keeps the old mlflow.db open
    shutil.rmtree(folder / "runs/artifacts")
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".json" and path.name not in ("weights.safetensors", "checkpoint.pt"):
            path.unlink()

    for model in ("diffrec", "ease"):
        call("tune", "--sweep", sweep_of(folder, model).path.name, cwd=folder)
    call("final", "--model", "diffrec,ease", "--seeds", 2, cwd=folder)
    assert_nothing_trained(folder, before)
    for model, result in results(call_json("report", cwd=folder)).items():
        assert result["test"] == results(report)[model]["test"]
    assert sum(run.data.tags["kind"] == "trial" for run in mlflow_runs(folder)[1]) == 6 + 3
    assert sweep_of(folder, "diffrec").final_config.exists()
