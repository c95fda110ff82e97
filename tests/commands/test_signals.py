"""A sweep and its final, each stopped midway and run again, on real Ray."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from harness.workspace.layout import Workspace
from tests.commands.driving import (
    OFTEN,
    caught,
    ends_with,
    in_background,
    kill_tree,
    numbers,
    replay,
    runs,
    small_sweep,
    under_way,
)
from tests.helpers import mlflow_runs, run_json, wait_for

pytestmark = pytest.mark.slow

EPOCHS = 60


def stop_midway(name, arguments, folder, kind, number):
    """Signal the command's whole group once it has finished a run and is within another. Returns the records."""
    earlier = {run.key for run in runs(folder, kind).values() if run.finished}

    def moment():
        return {run.key for run in runs(folder, kind).values() if run.finished} > earlier and under_way(folder, kind)

    with in_background(name, *arguments, "--concurrency", 1, cwd=folder) as process:
        with caught(process, moment):
            children = process.children(recursive=True)
            os.killpg(process.pid, number)
        if number == signal.SIGKILL:
            process.wait()
        else:
            assert "Interrupted. The same command goes on" in ends_with(process, 130)
            assert "RUNNING" not in {run.info.status for run in mlflow_runs(folder)[1]}
        wait_for(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children), 30)
    return runs(folder, kind)


def is_worker(process):
    with suppress(psutil.NoSuchProcess):
        title = " ".join(process.cmdline())  # it differs between a worker's steps and within them
        return title.startswith("ray::") and "Agent" not in title and "IDLE" not in title
    return False


def assert_went_on(before, after):
    for place, old in before.items():
        new = after[place].model_copy(update={"test": None})
        # An epoch's record has the time when it ended, so one that was trained again would differ.
        if old.finished:
            assert new == old
        elif old.curve:  # a quick run can be stopped before its record has an epoch
            assert new.curve[0] == old.curve[0]
    assert not all(run.finished for run in before.values())


def test_the_same_commands_go_on_after_each_signal_as_if_unbroken(tmp_path):
    sweep = small_sweep(tmp_path, EPOCHS)
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
    states = [stop_midway("tune", [*sweep, "--trials", 50], tmp_path, "trials", number) for number in stops]
    total = len(states[-1]) + 1
    result = run_json("tune", *sweep, "--trials", total, cwd=tmp_path)
    assert [(trial["state"], trial["epochs"]) for trial in result["trials"]] == [("complete", EPOCHS)] * total
    for before in states:
        assert_went_on(before, runs(tmp_path))
    resumed = next(place for place, run in states[-1].items() if not run.finished)
    trial = runs(tmp_path)[resumed]
    assert numbers(replay(tmp_path, "diffrec", trial=str(trial.trial))) == numbers(trial)

    before = stop_midway("final", ["--seeds", 3, *OFTEN], tmp_path, "finals", signal.SIGKILL)
    (final,) = run_json("final", "--seeds", 3, *OFTEN, cwd=tmp_path)["results"]
    assert_went_on(before, runs(tmp_path, "finals"))
    assert len(Workspace(tmp_path).looks()) == 3
    seed = next(run.seed for run in before.values() if not run.finished)
    unbroken = replay(tmp_path, "diffrec", seed, config_file=Workspace(tmp_path).sweeps()[0].final_config, test=True)
    assert unbroken.test == {name: spread["values"][seed - 1] for name, spread in final["test"].items()}

    client, tracked = mlflow_runs(tmp_path)
    assert [run.info.status for run in tracked] == ["FINISHED"] * (1 + total + 3)
    for run in tracked:
        steps = sorted(point.step for point in client.get_metric_history(run.info.run_id, "val/ndcg_at_20"))
        assert steps == ([] if run.data.tags["kind"] == "sweep" else list(range(1, EPOCHS + 1)))
    assert list(tmp_path.rglob("*.pt")) == []


def test_a_killed_worker_s_trial_goes_on_from_its_checkpoint(tmp_path):
    with in_background("tune", *small_sweep(tmp_path, EPOCHS), "--trials", 1, cwd=tmp_path) as process:
        with caught(process, lambda: under_way(tmp_path)) as (before,):
            for worker in wait_for(lambda: list(filter(is_worker, process.children(recursive=True)))):
                kill_tree(worker)
        assert "Trial 0 lost its worker" in ends_with(process, 0)
    (after,) = runs(tmp_path).values()
    assert (after.state, after.curve[0]) == ("complete", before.curve[0])
    assert numbers(after) == numbers(replay(tmp_path, "diffrec", trial="0"))


def test_kill_9_among_paused_trials_loses_nothing(tmp_path):
    (tmp_path / "space.yaml").write_text("axes: {lr: {low: 1e-3, high: 1e-2}, hidden: 16, steps: 2}")
    sweep = ["--model", "diffrec", "--dataset", "demo", "--space", "space.yaml", "--max-epochs", EPOCHS, "--trials", 8]
    sweep += ["--cold", "--threads", 1, "--concurrency", 1]

    def several_paused():
        found = runs(tmp_path)
        return sum(run.state == "paused" for run in found.values()) >= 2 and found

    with in_background("tune", *sweep, cwd=tmp_path) as process, caught(process, several_paused) as before:
        kill_tree(process)
    result = run_json("tune", *sweep, cwd=tmp_path)
    after = runs(tmp_path)
    assert result["stop_reason"] == "trials"
    assert {run.state for run in after.values()} <= {"complete", "pruned"}
    paused = {place: run for place, run in before.items() if run.state == "paused"}
    for place, run in paused.items():
        assert after[place].curve[: run.epochs] == run.curve  # with the times at which its epochs ended
    resumed = next(after[place] for place in paused if after[place].state == "complete")
    assert numbers(replay(tmp_path, "diffrec", trial=str(resumed.trial))) == numbers(resumed)
    assert list(tmp_path.rglob("*.pt")) == []
