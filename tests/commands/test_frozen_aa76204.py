"""A workspace that release aa76204 made still opens, reports and goes on. tests/fixtures/README.md describes it."""

import json
import tarfile

import pytest
import torch

from harness import api
from harness.workspace.layout import Workspace
from tests.commands.inline import call, call_json
from tests.commands.test_frozen_f9e358a import assert_nothing_trained, curves, ends, sweep_of
from tests.helpers import ROOT

DIFFREC = "--model diffrec --dataset demo --set steps=3 --set batch_size=100 --grace 2 --patience 3 --max-epochs 30"
KEPT = ("sweep", "trial", "config", "seeds", "trials", "sweeps", "looks", "fixed", "from", "converged", "title")


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/workspace-aa76204.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def rows_of(report):
    return {result["name"]: result for result in report["splits"][0]["results"]}


def assert_same_results(report, folder):
    then = json.loads((folder / "report-aa76204.json").read_text())
    assert rows_of(report).keys() == rows_of(then).keys()
    assert report["splits"][0]["controls"][0]["gain"] == then["splits"][0]["controls"][0]["gain"]
    for name, now in rows_of(report).items():
        old = rows_of(then)[name]
        assert old.keys() <= now.keys()
        assert {key: now[key] for key in KEPT} == {key: old[key] for key in KEPT}
        for metric, figures in old["test"].items():
            for key in ("mean", "std", "values", "place", "behind", "interval"):
                assert now["test"][metric][key] == pytest.approx(figures[key])


def test_it_reports_the_same_figures_and_runs_none_of_its_own_code(folder):
    report = call_json("report", cwd=folder)
    assert_same_results(report, folder)
    assert [name for name, row in rows_of(report).items() if row["stale"]] == ["my_models.py:TasteDiffusion"]
    assert "Long tail" in (folder / "runs/report/report.html").read_text()
    assert {sweep["state"] for sweep in call_json("sweeps", "check", cwd=folder)["sweeps"]} == {"current"}
    own = rows_of(call_json("report", cwd=folder))["my_models.py:TasteDiffusion"]
    assert not own["stale"]
    assert any("no more than popularity" in caveat for caveat in own["caveats"])


def test_its_archive_gives_its_report(folder):
    report = call_json("report", "--archive", "archive-aa76204.zip", cwd=folder)
    assert_same_results(report, folder)
    assert not any(row["stale"] for row in rows_of(report).values())


@pytest.mark.slow
def test_the_commands_that_made_it_find_their_work_done(folder):
    before, names = curves(folder), {sweep.path.name for sweep in Workspace(folder).sweeps()}
    for flags in ("space.yaml --trials 5", "wider.yaml --trials 1", "space.yaml --trials 2 --control"):
        call("tune", *DIFFREC.split(), "--space", *flags.split(), cwd=folder)
    ablation = ["--from", "diffrec", "--name", "w/o dropout", "--set", "dropout=0", "--dataset", "demo"]
    call("tune", *ablation, cwd=folder)
    call("final", "--seeds", 2, cwd=folder)
    call("analyze", "long-tail", "--name", "diffrec", "--seeds", 2, cwd=folder)
    assert {sweep.path.name for sweep in Workspace(folder).sweeps()} == names
    assert_nothing_trained(folder, before)
    assert_same_results(call_json("report", cwd=folder), folder)
    assert len(api.load(name="w/o dropout", workspace=folder).recommend(k=3)) == 3 * 400


@pytest.mark.slow
def test_its_paused_and_interrupted_trials_go_on_from_their_checkpoints(folder):
    sweep = sweep_of(folder, "bpr-mf")
    checkpoints = [torch.load(sweep.trial(number).path / "resume/checkpoint.pt") for number in range(3)]
    tuned = call_json("tune", "--sweep", sweep.path.name, "--trials", 3, cwd=folder)
    assert tuned["stop_reason"] == "trials"
    for trial, checkpoint in zip(sweep.trials(), checkpoints, strict=True):
        saved = [json.loads(epoch) for epoch in checkpoint["curve"]]
        assert trial.state == "complete"
        assert [epoch.ended_at for epoch in trial.curve[: len(saved)]] == ends(saved)
