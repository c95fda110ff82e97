"""Trials, disks, servers and workspaces that go wrong, on real Ray."""

import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness.tracking.clients import MlflowClient
from harness.workspace.layout import Workspace
from tests.commands.driving import caught, ends_with, in_background, kill_tree, runs, small_sweep
from tests.helpers import ROOT, environment, mlflow_runs, run, run_json, wait_for

pytestmark = pytest.mark.slow


def test_trials_that_diverge_run_out_of_memory_or_raise_fail_alone(tmp_path):
    too_wide = {"lr": [1e-3, 1e30], "bottleneck": [0, 10**14], "hidden": [16, 10**11]}
    sweep = small_sweep(tmp_path, 4, **too_wide)
    trials = run_json("tune", *sweep, "--sampler", "grid", "--concurrency", 1, "--trials", 5, cwd=tmp_path)["trials"]
    assert [trial["state"] for trial in trials] == ["complete"] + ["failed"] * 4
    for trial, cause in zip(trials[1:], ["allocate", "needs about", "needs about", "DivergedError"], strict=True):
        assert cause in trial["cause"]
    assert sorted(run.info.status for run in mlflow_runs(tmp_path)[1]) == ["FAILED"] * 4 + ["FINISHED"] * 2


def test_a_sweep_whose_trials_all_diverge_stops_early_with_the_cause(tmp_path):
    done = run("tune", *small_sweep(tmp_path, 9, lr={"low": 1e13, "high": 1e14}, l2=1e30), cwd=tmp_path, status=1)
    assert "several trials in a row failed" in done.stdout
    assert 5 <= done.stdout.count("failed: DivergedError") == len(runs(tmp_path)) < 13


def test_a_time_budget_pauses_the_sweep(tmp_path):
    done = run("tune", "--model", "diffmm", "--dataset", "demo", "--time-budget", "1s", cwd=tmp_path)
    assert "The time budget is spent" in done.stdout
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(tmp_path)[1]}


def test_a_full_disk_stops_the_sweep_and_loses_no_result(tmp_path):
    mount = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=32m none "$0" && "$@"',
        tmp_path,
    ]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("needs a private mount, for a small disk")
    script = "import sys; from tests.commands.test_faults import fill_the_disk; fill_the_disk(sys.argv[1])"
    done = subprocess.run([*mount, sys.executable, "-c", script, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def fill_the_disk(name):
    """Runs where the folder is a small disk of its own."""
    folder = Path(name)
    assert shutil.disk_usage(folder).total < 10**8
    sweep = [*small_sweep(folder, 20), "--concurrency", 1]

    def fill():
        with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass

    def second_has_started():
        trials = list(runs(folder).values())
        return len(trials) > 1 and not trials[-1].finished and trials

    with in_background("tune", *sweep, cwd=folder) as process:
        with caught(process, second_has_started) as before:
            fill()
        printed = ends_with(process, 1)
    assert "results cannot be written" in printed, printed
    kept = [trial for trial in runs(folder).values() if trial.finished]
    assert kept[: len(before) - 1] == before[:-1]
    assert {trial.state for trial in kept} == {"complete"}
    fill()
    assert "Traceback" not in run("tune", *sweep, cwd=folder, status=1).stderr

    (folder / "filler").unlink()
    total = len(runs(folder)) + 1
    run("tune", *sweep, "--trials", total, cwd=folder)
    assert list(runs(folder).values())[: len(kept)] == kept
    assert [tracked.info.status for tracked in mlflow_runs(folder)[1]] == ["FINISHED"] * (total + 1)


def test_a_tracking_server_that_was_unreachable_catches_up(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        tracked = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1"}
        sweep = [*small_sweep(tmp_path, 3), "--trials", 2, "--concurrency", 1]
        assert "MLflow is behind" in run("tune", *sweep, cwd=tmp_path, **tracked).stderr
    before = runs(tmp_path)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    (home := tmp_path / "server").mkdir()
    serve = f"-m mlflow server --backend-store-uri sqlite:///server.db --host 127.0.0.1 --port {port} --workers 1"
    quiet = environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")  # importing the mirror has turned telemetry off
    server = psutil.Popen([sys.executable, *serve.split()], cwd=home, env=quiet)
    try:
        wait_for(listening)
        printed = run("tune", *sweep, cwd=tmp_path, **tracked).stderr
        assert "MLflow is behind" not in printed
        assert "MLflow failed" not in printed
    finally:
        kill_tree(server)
    client = MlflowClient(f"sqlite:///{home / 'server.db'}")
    found = client.search_runs([client.get_experiment_by_name("demo").experiment_id], "tags.kind = 'trial'")
    assert sorted(copy.data.metrics["score"] for copy in found) == sorted(trial.score for trial in before.values())
    assert (runs(tmp_path), len(found), len(list(home.rglob("curves.png")))) == (before, 2, 1)


def test_a_second_copy_of_a_running_sweep_is_refused(tmp_path):
    sweep = [*small_sweep(tmp_path, 3), "--trials", 2, "--concurrency", 1]
    with in_background("tune", *sweep, cwd=tmp_path) as process:
        with caught(process, lambda: runs(tmp_path)):
            assert "Another command is working on" in run("tune", *sweep, cwd=tmp_path, status=2).stderr
        ends_with(process, 0)
    assert [trial.state for trial in runs(tmp_path).values()] == ["complete"] * 2


def test_two_sweeps_share_a_workspace_that_then_moves(tmp_path):
    (old := tmp_path / "thèse de Zoë").mkdir()
    first = [*small_sweep(old, 3), "--trials", 2, "--concurrency", 1]
    second = ["--model", "ease", "--dataset", "demo", "--trials", 2, "--concurrency", 1, "--threads", 1]
    with in_background("tune", *first, cwd=old) as one, in_background("tune", *second, cwd=old) as other:
        # Neither is held still. It might be writing to MLflow then, and the other would end with its copy behind.
        wait_for(lambda: sum(sweep.is_busy for sweep in Workspace(old).sweeps()) == 2)
        ends_with(other, 0)
        ends_with(one, 0)
    before = list(runs(old).values())

    new = old.rename(tmp_path / "déjà vu #2 100%")
    assert len(run_json("final", "--seeds", 1, "--concurrency", 1, "--workspace", new, cwd=tmp_path)["results"]) == 2
    assert "Continuing" in run("tune", *first, cwd=new).stderr
    assert (list(runs(new).values()), old.exists()) == (before, False)
    client, tracked = mlflow_runs(new)
    assert [copy.info.status for copy in tracked] == ["FINISHED"] * (2 + 4 + 2)
    for parent in (copy for copy in tracked if copy.data.tags["kind"] == "sweep"):
        assert {"history.png", "final.json"} <= {file.path for file in client.list_artifacts(parent.info.run_id)}
