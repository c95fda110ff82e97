"""Commands that are stopped or broken midway, on real Ray."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from harness.workspace.layout import Workspace
from tests.helpers import command, environment, mlflow_runs, run, run_json, wait_for

pytestmark = pytest.mark.slow

TUNE = ["--model", "diffmm", "--dataset", "demo", "--set", "steps=2", "--set", "hidden=16", "--max-epochs", 12]


def trials(folder):
    return [trial for sweep in Workspace(folder).sweeps() for trial in sweep.trials()]


@contextmanager
def in_background(name, *arguments, cwd):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = psutil.Popen(command(name, *arguments), cwd=cwd, env=environment(), start_new_session=True, **pipes)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_goes_on_after_a_signal(stop, tmp_path):
    with in_background("tune", *TUNE, "--trials", 50, cwd=tmp_path) as process:
        wait_for(lambda: trials(tmp_path) and trials(tmp_path)[0].finished)
        children = process.children(recursive=True)
        send = os.kill if stop == signal.SIGTERM else os.killpg  # a terminal's Ctrl-C reaches the whole group
        send(process.pid, stop)
        status = process.wait(120)
        if stop == signal.SIGKILL:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        else:
            printed = process.stdout.read()
            assert status == 130, printed
            assert "Best so far: trial" in printed
            assert "Next: python -m harness.final" in printed
            assert "Traceback" not in printed
            assert "RUNNING" not in {run.info.status for run in mlflow_runs(tmp_path)[1]}
    before = trials(tmp_path)
    total = len(before) + 1
    result = run_json("tune", *TUNE, "--trials", total, cwd=tmp_path)
    assert [trial["state"] in ("complete", "pruned") for trial in result["trials"]] == [True] * total
    for old, new in zip(before, trials(tmp_path), strict=False):
        assert new == old if old.finished else new.config == old.config
    statuses = [run.info.status for run in mlflow_runs(tmp_path)[1]]
    assert (len(statuses), "RUNNING" in statuses) == (total + 1, False)


def test_a_lost_worker_fails_its_trial_and_the_sweep_goes_on(tmp_path):
    with in_background("tune", *TUNE, "--trials", 4, cwd=tmp_path) as process:
        wait_for(lambda: any(trial.curve for trial in trials(tmp_path)))
        for child in process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "Trainable" in " ".join(child.cmdline()):
                    child.kill()
        printed = process.communicate(timeout=600)[0]
    assert process.returncode == 0, printed
    assert "its worker was lost" in printed
    assert [trial.finished for trial in trials(tmp_path)] == [True] * 4


def test_a_sweep_whose_trials_all_diverge_stops_early_with_the_cause(tmp_path):
    result = run_json("tune", *TUNE, "--set", "lr=1e30", cwd=tmp_path, status=1)
    assert (result["stop_reason"], result["best"]) == ("failures", None)
    assert 5 <= len(result["trials"]) < 13
    assert all("DivergedError" in trial["cause"] for trial in result["trials"])


def test_a_time_budget_pauses_the_sweep(tmp_path):
    done = run("tune", "--model", "diffmm", "--dataset", "demo", "--time-budget", "1s", cwd=tmp_path)
    assert "The time budget is spent" in done.stdout
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(tmp_path)[1]}
