"""A sweep's decisions, against a real study and a real MLflow store. The tests play the workers' part."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from harness.datasets.loading import DataRequest
from harness.execution.jobs import JobEvent
from harness.execution.recording import Recorder
from harness.experiments.finals import FinalQueue
from harness.experiments.resolving import SweepRequest, open_sweep, resolve_sweep
from harness.experiments.single import TrainRequest, train_once
from harness.experiments.sweep import SweepQueue, SweepResult
from harness.reporting.sweep_diagnostics import front
from harness.search.spaces import built_in_space, paper_grids
from harness.search.study import Study
from harness.tracking.mirror import MlflowMirror
from harness.workspace.layout import Workspace
from harness.workspace.records import Rules
from recommenders.errors import InputError
from tests.core.scripted import Scripted, train
from tests.helpers import CPU, mlflow_runs


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    mlflow_runs(folder)
    return folder / "mlflow.db"


@pytest.fixture
def workspace(tmp_path, empty_store):
    folder = tmp_path / "é 100%20?"
    folder.mkdir()
    shutil.copy(empty_store, folder)
    return Workspace(folder)


def recorder(workspace, sweep, kind):
    return Recorder(sweep, MlflowMirror(workspace, sweep.record.spec.setup, sweep), kind, lambda *_: None)


def sweep_for(workspace, model="diffmm", rules=None, pruner="asha", **fixed):
    request = SweepRequest(model, DataRequest("demo"), rules or Rules(), fixed, pruner=pruner, grace=5)
    return open_sweep(workspace, resolve_sweep(workspace, request))


def plan_for(workspace, trials, **fixed):
    sweep = sweep_for(workspace, **fixed)
    study = Study(sweep.record.spec, sweep.study, grace=sweep.record.spec.grace)
    return SweepQueue(recorder(workspace, sweep, "trial"), sweep.store(None), None, study, trials, None)


def play(plan, values, until=None, job=None):
    """Report a curve for the plan's next job, and return the model that drew it."""
    job, model = job or plan.next_job(), Scripted(values)
    for position, epoch in enumerate(train(model, max_epochs=len(values))[:until]):
        if not plan.on_event(job, JobEvent(position=position, epochs=[epoch])):
            break
    return model


def test_the_grids_are_the_papers():
    assert paper_grids() == {
        "lr": [1e-5, 5e-5, 1e-4, 5e-4, 1e-3],
        "l2": [0, 1e-5, 1e-4],
        "hidden": [64, 128, 256],
        "history": [10, 20, 30, 50, 100, 200],
        "schedule": ["linear", "exponential", "sqrt", "cosine"],
        "steps": [2, 3, 5, 10, 20, 50, 100, 200, 500, 1000],
    }


def test_a_fixed_setting_leaves_the_space_and_beats_the_preset():
    space = built_in_space("diffmm", "tiktok", {"L2": "1e-5", "keep-rate": "1"})
    assert list(space.axes) == ["lr", "hidden", "schedule", "steps"]
    assert (space.reference["l2"], space.reference["keep_rate"], space.reference["contrast"]) == (1e-5, 1, "main")
    with pytest.raises(InputError, match=r"rules out part of the grid of steps.*inference_steps"):
        built_in_space("diffmm", "tiktok", {"inference_steps": "3"})


def test_a_trial_s_score_is_its_best_check_with_that_check_s_weights(workspace):
    plan = plan_for(workspace, 2)
    first, second = play(plan, [0.1, 0.5, 0.2]), play(plan, [0.1, 0.3, 0.3])
    best = SweepResult(plan.trials, plan.stop_reason()).best
    assert (best.trial, best.score, best.best.number, best.converged) == (0, 0.5, 2, False)
    assert (first.epoch, second.epoch) == (2, 2)
    assert [trial.value for trial in plan.study._study.trials] == pytest.approx([0.5, 0.3])


def test_laggards_are_pruned_on_their_best_value_but_never_the_reference(workspace):
    plan = plan_for(workspace, 4)
    reference = plan.next_job()
    play(plan, [0.1, 0.6, 0.1, 0.1, 0.1, 0.1])
    play(plan, [0.1, 0.2, 0.3, 0.4, 0.5, 0.9])
    play(plan, [0.7, 0.1, 0.1, 0.1, 0.1, 0.1])
    play(plan, [0.1] * 5 + [0.8], job=reference)
    assert [(trial.state, trial.epochs) for trial in plan.trials] == [
        ("complete", 6),
        ("complete", 6),
        ("pruned", 5),
        ("complete", 6),
    ]
    assert [trial.state.name for trial in plan.study._study.trials] == ["COMPLETE", "COMPLETE", "PRUNED", "COMPLETE"]
    assert SweepResult(plan.trials, "trials").best.config["schedule"] == "linear-variance"
    outcomes = {
        run.info.run_name: (run.info.status, run.data.tags.get("outcome")) for run in mlflow_runs(workspace.root)[1]
    }
    assert (outcomes["trial 1"], outcomes["trial 2"]) == (("FINISHED", "complete"), ("KILLED", "pruned"))


@pytest.mark.parametrize(("schedule", "total"), [("linear", 9), ("linear-variance", 9), (None, 13)])
def test_a_small_space_is_covered_once_and_then_ends(workspace, schedule, total):
    fixed = {"lr": 1e-3, "steps": 5} | ({"schedule": schedule} if schedule else {"hidden": 64})
    plan = plan_for(workspace, 30, **fixed)
    while plan.has_work:
        play(plan, [len(plan.trials) % 7 / 10])
    assert len({str(trial.config) for trial in plan.trials}) == len(plan.trials) == total
    assert plan.stop_reason() == "space-exhausted"


def test_tpe_learns_from_the_scores(workspace):
    plan = plan_for(workspace, 20)
    rates = paper_grids()["lr"]
    while job := plan.next_job():
        (epoch,) = train(Scripted([0.9 - 0.2 * rates.index(job.run.config["lr"])]), max_epochs=1)
        plan.on_event(job, JobEvent(epochs=[epoch]))
    assert sum(trial.config["lr"] <= 5e-5 for trial in plan.trials[10:]) >= 8


def test_a_sweep_goes_on_where_a_crash_left_it(workspace):
    crashed = plan_for(workspace, 3)
    play(crashed, [0.4])
    play(crashed, [0.1, 0.2, 0.6], until=2)
    asked_but_unrecorded = crashed.study.ask()

    plan = plan_for(workspace, 4)
    for values in ([0.1, 0.2, 0.6], [0.3], [0.2]):
        play(plan, values)
    assert [(trial.score, trial.epochs) for trial in plan.trials] == [(0.4, 1), (0.6, 3), (0.3, 1), (0.2, 1)]
    assert (plan.trials[1].config, plan.trials[2].config) == (crashed.trials[1].config, asked_but_unrecorded)
    client, runs = mlflow_runs(workspace.root)
    children = {run.info.run_name: run for run in runs if run.data.tags["kind"] == "trial"}
    assert (len(runs), {run.info.status for run in children.values()}) == (5, {"FINISHED"})
    history = client.get_metric_history(children["trial 1"].info.run_id, "val/ndcg_at_20")
    assert sorted((point.step, point.value) for point in history) == [(1, 0.1), (2, 0.2), (3, 0.6)]


def test_failures_never_win_and_five_in_a_row_end_the_sweep(workspace):
    plan = plan_for(workspace, 30)
    play(plan, [0.1])
    while job := plan.next_job():
        plan.on_event(job, JobEvent(epochs=train(Scripted([0.9, 0.9]), max_epochs=2)[:1]))
        plan.on_event(job, JobEvent(failure="out of memory"))
    assert (len(plan.trials), plan.stop_reason()) == (6, "failures")
    assert SweepResult(plan.trials, "failures").best.trial == 0
    failed = [run for run in mlflow_runs(workspace.root)[1] if run.info.status == "FAILED"]
    assert [run.data.tags["cause"] for run in failed] == ["out of memory"] * 5


def test_finalists_are_ranked_by_mean_validation_over_all_their_seeds(workspace):
    plan = plan_for(workspace, 4)
    for score in (0.9, 0.8, 0.7, 0.1):
        play(plan, [score])
    finals = FinalQueue(recorder(workspace, plan.sweep, "seed"), plan.store, None, top=3, seeds=2)
    for score in (0.8, 0.2, 0.6, 0.6, 0.9):
        play(finals, [score])
    finals.on_event(finals.next_job(), JobEvent(failure="diverged"))
    assert [(entry.trial, entry.validation.mean) for entry in finals.standings()] == [(1, 0.6), (0, 0.5)]


def test_a_broken_tracking_store_loses_nothing_and_catches_up(workspace, caplog, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "no-such-scheme://nowhere")
    play(plan_for(workspace, 1), [0.1, 0.5])
    request = TrainRequest("popularity", DataRequest("demo"), 0, {}, {})
    missed, _ = train_once(workspace, request, CPU, lambda _: None)
    assert "goes on without it" in caplog.text
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert not plan_for(workspace, 1).has_work
    train_once(workspace, request, CPU, lambda _: None)
    scores = [run.data.metrics["score"] for run in mlflow_runs(workspace.root)[1] if "score" in run.data.metrics]
    assert (sorted(scores), workspace.untracked_runs()) == ([missed.score, missed.score, 0.5], [])


def test_a_tracking_store_that_recovers_is_brought_up_to_date_by_the_same_command(workspace):
    plan = plan_for(workspace, 2)
    with plan.recorder.mirror as mirror, closing(sqlite3.connect(workspace.tracking_database)) as database:
        job = plan.next_job()
        database.execute("ALTER TABLE metrics RENAME TO away")
        play(plan, [0.1, 0.5], job=job)
        play(plan, [0.2])
        assert mirror.behind
        database.execute("ALTER TABLE away RENAME TO metrics")
    found = {run.info.run_name: run.data.metrics.get("score") for run in mlflow_runs(workspace.root)[1]}
    assert found == {plan.sweep.path.name: None, "trial 0": 0.5, "trial 1": 0.2}


def test_a_trial_fails_only_if_it_keeps_losing_its_worker_without_getting_further(workspace):
    plan = plan_for(workspace, 1)
    for reached in (1, 2, 3, 4, 4, 4):
        job = plan.next_job()
        play(plan, [0.1] * 9, until=reached, job=job)
        assert not plan.on_event(job, JobEvent(lost="killed"))
    assert (plan.next_job(), plan.trials[0].state) == (None, "failed")
    assert "lost 3 times" in plan.trials[0].cause


def test_one_trial_trains_a_shared_stage_and_another_takes_over_if_it_fails(workspace):
    plan = plan_for(workspace, 3)
    jobs = [plan.next_job() for _ in range(3)]
    assert [plan.on_event(job, JobEvent(wants=stage)) for job, stage in zip(jobs, "aab", strict=True)] == [1, 0, 1]
    assert plan.next_job() is None
    plan.on_event(jobs[0], JobEvent(failure="diverged"))
    again = plan.next_job()
    assert (again.run.trial, plan.on_event(again, JobEvent(wants="a"))) == (1, True)


def test_a_sweep_from_before_pruners_and_own_spaces_goes_on(workspace):
    plan = plan_for(workspace, 1)
    play(plan, [0.4])
    sweep, trial = plan.sweep.path / "sweep.json", plan.sweep.trial(0).path / "run.json"
    old_sweep, old_trial = json.loads(sweep.read_text()), json.loads(trial.read_text())
    old_sweep["spec"] = {key: old_sweep["spec"][key] for key in ("setup", "axes", "reference")}
    del old_trial["variants"], old_trial["scored"], old_trial["curve"][0]["shared"]
    sweep.write_text(json.dumps(old_sweep))
    trial.write_text(json.dumps(old_trial))
    assert plan_for(workspace, 1).trials == plan.trials


def test_only_what_changes_a_score_starts_a_new_sweep(workspace, caplog):
    caplog.set_level("INFO")

    opened = partial(sweep_for, workspace)
    first = opened()
    assert opened("Di_MM", layers="1") == first
    assert opened(rules=Rules(max_epochs=9), layers=2) != first
    assert f"It is not {first.path.name}, which differs in max_epochs, layers." in caplog.text
    assert opened(pruner="none") != first
    with first.locked(), pytest.raises(InputError, match="Another command"), opened().locked():
        pass


def test_the_front_keeps_what_nothing_cheaper_matches(workspace):
    plan = plan_for(workspace, 4)
    for score, seconds in [(0.5, 3), (0.2, 1), (0.2, 2), (0.4, 4)]:
        play(plan, [score])
        plan.trials[-1].curve[0].validation_seconds = seconds
    assert [(point.trial, point.inference_seconds) for point in front(plan.trials)] == [(1, 1), (0, 3)]


def test_a_record_from_a_later_release_is_refused(workspace):
    record = plan_for(workspace, 1).sweep.path / "sweep.json"
    record.write_text(record.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(InputError, match="has format 3"):
        plan_for(workspace, 1)
