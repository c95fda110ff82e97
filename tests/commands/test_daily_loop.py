"""Before a suite, beside it and after it: its estimate, the status and the list of sweeps. The data is synthetic."""

import json
import shutil
import time

import pytest

from harness.inspection.status import workspace_status
from harness.workspace.layout import Workspace
from harness.workspace.suites import PlannedCell, ReportStyle, SuiteRecord
from recommenders.registry import MODELS, model_class
from tests.commands.inline import call, call_json
from tests.core.stored_results import add_trials, seeds_by_users, store_final
from tests.helpers import ROOT

SUITE = """
datasets: demo
scenario: cf
trials: 1
seeds: 2
max_epochs: 2
models:
  - ease
  - {name: Ours, model: "my_models.py:TasteDiffusion"}
  - {name: Faster, from: Ours, set: {lr: 0.1}}
"""


def stored(home, model="bpr-mf", **row):
    return store_final(home, model, seeds_by_users(0.2, seeds=2, users=5), row=row)


def change(folder, **changes):
    folder.save(folder.load().model_copy(update=changes))


def test_the_status_counts_the_suite_s_cells_and_tells_rows_of_one_name_apart(tmp_path):
    home = Workspace(tmp_path)
    abandoned, kept = stored(home), store_final(home, "bpr-mf", seeds_by_users(0.2, 2, 5), settings={"hidden": 8})
    abandoned.final_record.unlink()
    shutil.rmtree(abandoned.path / "finals")
    assert workspace_status(home).seconds_left > 0

    cell = PlannedCell(name="bpr-mf", dataset="made-up", record=kept.record, trials=1, seeds=2)
    SuiteRecord(name="suite.yaml", cells=[cell], slots=1, style=ReportStyle()).write(home.suite_record)
    printed = call("status", cwd=tmp_path).stdout
    assert "1 of 1 done. That leaves out 1 outside the suite" in printed
    assert all(f"bpr-mf ({sweep.path.name[-8:]})" in printed for sweep in (abandoned, kept))
    assert workspace_status(home).seconds_left == 0
    with abandoned.locked():
        assert workspace_status(home).seconds_left > 0


def test_watching_shows_the_running_trial_and_a_paused_one_s_best_until_ctrl_c(tmp_path, monkeypatch):
    sweep = stored(Workspace(tmp_path))
    add_trials(sweep, 1)
    change(sweep.trial(0), state="paused")
    change(sweep.trial(1), state="running")
    assert call_json("status", cwd=tmp_path)["running"] == []  # a killed command has left that record

    first = sweep.trial(1).load().curve[0]
    second = first.model_copy(update={"number": 77, "validation": {"ndcg@20": 0.005}})
    between_looks = iter([lambda: None, lambda: change(sweep.trial(1), curve=[first, second])])

    def wait(seconds):
        if (step := next(between_looks, None)) is None:
            raise KeyboardInterrupt
        step()

    with sweep.locked(), monkeypatch.context() as patch:
        (row,) = call_json("status", cwd=tmp_path)["rows"]
        patch.setattr(time, "sleep", wait)
        printed = call("status", "--watch", cwd=tmp_path).stdout
    assert row["best"] == sweep.trial(0).load().score
    shown = [line.split()[2:8] for line in printed.splitlines() if "trial 1" in line]
    assert shown == [["trial", "1", "train", "1", "1.00", "1.00"], ["trial", "1", "train", "77", "0.50", "1.00"]]


def test_the_sweeps_are_listed_in_the_order_in_which_they_began(tmp_path):
    home = Workspace(tmp_path)
    for model, began in {"ease": 1e9, "bpr-mf": 2e9, "multivae": 1.5e9}.items():
        trial = stored(home, model, note=f"[b]{model}'s note", at=3e9 - began).trial(0)
        change(trial, curve=[trial.load().curve[0].model_copy(update={"ended_at": began})])
    listed = call_json("sweeps", "list", cwd=tmp_path)["sweeps"]
    assert [one["row"] for one in listed] == ["ease", "multivae", "bpr-mf"]
    assert listed[0]["test"] == pytest.approx(seeds_by_users(0.2, seeds=2, users=5).mean())
    (line,) = (line for line in call("sweeps", "list", cwd=tmp_path).stdout.splitlines() if "[b]ease's note" in line)
    assert "2001-09-0" in line


@pytest.mark.slow
def test_a_note_stays_until_another_is_given_and_one_trial_warns_of_no_edge(tmp_path):
    (tmp_path / "space.yaml").write_text("axes: {l2: [500, 600, 700]}")
    tune = ["--model", "ease", "--dataset", "demo", "--space", "space.yaml", "--trials", 1]
    for flags, note in [(["--note", "first"], "first"), ([], "first"), (["--note", ""], None)]:
        assert "edge" not in call("tune", *tune, *flags, cwd=tmp_path).stderr
        assert [one["note"] for one in call_json("sweeps", "list", cwd=tmp_path)["sweeps"]] == [note]
    call("tune", *tune, "--metric", "hr@5", cwd=tmp_path)
    assert call("tune", *tune, "--metric", "hr@10", cwd=tmp_path).stderr.count("The earlier sweep") == 1


@pytest.mark.slow
def test_an_estimate_follows_a_suite_through_its_run_and_an_edit(tmp_path):
    def estimated(*flags):
        found = call_json("benchmark", "suite.yaml", "--estimate", *flags, cwd=tmp_path)
        low, high = found["seconds"]
        assert 0 < low < high <= 4 * low
        assert all((cell["state"] == "done") == (cell["seconds"] == [0, 0]) for cell in found["cells"])
        return ["stale" if cell["stale"] else cell["state"] for cell in found["cells"]]

    source = shutil.copy(ROOT / "examples/my_models.py", tmp_path / "my_models.py")
    (tmp_path / "suite.yaml").write_text(SUITE)
    assert estimated() == ["waiting"] * 3
    assert (Workspace(tmp_path).row_folders(), Workspace(tmp_path).looks()) == ([], [])

    assert call("benchmark", "suite.yaml", cwd=tmp_path).stderr.count("://") == 1
    again = call("benchmark", "suite.yaml", cwd=tmp_path)
    assert "ease (done), Ours (done), Faster (done)" in again.stdout
    assert len(again.stderr.splitlines()) <= 1
    assert "report.html" not in again.stdout.splitlines()[-1]
    assert estimated() == ["done"] * 3
    assert estimated("--seeds", 3) == ["done", "waiting", "waiting"]
    assert "differ in patience" in call("benchmark", "suite.yaml", "--dry-run", "--patience", 4, cwd=tmp_path).stdout

    source.write_text(source.read_text().replace("torch.tanh(", "F.gelu("))
    assert estimated() == ["done", "stale", "stale"]
    source.write_text(source.read_text().replace("F.gelu(", "F.no_such_function("))
    broken = call("benchmark", "suite.yaml", "--estimate", cwd=tmp_path)
    assert "no_such_function" in broken.stderr
    assert "no estimate for the whole suite" in broken.stdout


@pytest.mark.slow
def test_every_built_in_model_can_be_timed(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.training.costs.WARMING_BATCHES", 1)
    monkeypatch.setattr("harness.suites.estimates.PART_SECONDS", 0.005)
    kinds = {name: model_class(name) for name in MODELS}
    groups = [
        {"scenario": kind.scenarios[0], "models": [{"model": name, "set": dict(kind.small_settings)}]}
        for name, kind in kinds.items()
    ]
    (tmp_path / "all.yaml").write_text(json.dumps({"datasets": "demo", "trials": 1, "max_epochs": 2, "groups": groups}))
    cells = call_json("benchmark", "all.yaml", "--estimate", cwd=tmp_path)["cells"]
    assert [cell["model"] for cell in cells if cell["seconds"]] == list(MODELS)
