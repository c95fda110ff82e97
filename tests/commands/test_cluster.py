"""Commands that join a Ray cluster on loopback. Its GPU is declared, and no hardware stands behind it."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from ray._private.services import find_gcs_addresses

from harness.execution.ray.runtime import address_to_join
from harness.requests import SAMPLERS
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
)
from tests.helpers import GUARDED, environment, mlflow_runs, run, run_json

pytestmark = pytest.mark.slow

ONE_A_NODE = ["--cpus-per-trial", 8, "--gpus-per-trial", 0]


@contextmanager
def node(call, log):
    script = f"import sys\nfrom tests.commands.nodes import *\nwith {call} as up: print(up); sys.stdin.read()"
    guarded = environment(PYTHONPATH=GUARDED, NETWORK_LOG=str(log), CUDA_VISIBLE_DEVICES="0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-u", "-c", script], env=guarded, **pipes) as process:
        yield process, process.stdout.readline().strip()


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    log = tmp_path_factory.mktemp("cluster") / "network.log"
    with node("local_ray(cpus=8, gpus=1)", log) as (_, address):
        guard = {"PYTHONPATH": GUARDED, "NETWORK_LOG": str(log)}
        yield SimpleNamespace(address=address, join=["--address", address], log=log, guard=guard)
    assert "blocked" not in log.read_text()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_two_by_three_grid_with_a_budget_of_twenty_trains_six_times(head, sampler, tmp_path):
    sweep = small_sweep(tmp_path, 2, lr=[1e-3, 1e-2], hidden=[4, 8, 16])
    options = ["--trials", 20, "--sampler", sampler, *head.join, *ONE_A_NODE]
    result = run_json("tune", *sweep, *options, cwd=tmp_path, **head.guard)
    found = sorted((trial["config"]["lr"], trial["config"]["hidden"], trial["state"]) for trial in result["trials"])
    assert found == [(lr, hidden, "complete") for lr in (1e-3, 1e-2) for hidden in (4, 8, 16)]
    assert result["stop_reason"] == "space-exhausted"


def test_four_trials_at_a_time_share_one_gpu(head, tmp_path):
    sweep = [*small_sweep(tmp_path, 10**6), *head.join, "--gpus-per-trial", 0.25]
    with in_background("tune", *sweep, "--concurrency", 5, cwd=tmp_path, **head.guard) as process:
        with caught(process, lambda: sum(trial.epochs > 1 for trial in runs(tmp_path).values()) == 4):
            process.send_signal(signal.SIGINT)
        assert "The cluster has room for 4 at a time" in ends_with(process, 130)
    assert sorted(trial.environment.get("gpu", "none") for trial in runs(tmp_path).values()) == [*"0000", "none"]


def test_a_sweep_and_its_final_each_outlive_a_node(head, tmp_path):
    storage = tmp_path / "shared storage"
    place = [*head.join, *ONE_A_NODE, "--storage", storage.as_uri()]

    def lose_a_node_during(name, *arguments, kind):
        def busy_on_both_nodes():
            going = [run for run in runs(tmp_path, kind).values() if not run.finished and run.curve]
            return len({run.environment["node"] for run in going}) == len(list(storage.rglob("*.pt"))) == 2 and going

        with (
            node(f"local_node('{head.address}', cpus=8, gpus=0)", head.log) as (second, _),
            in_background(name, *arguments, *place, cwd=tmp_path, **head.guard) as process,
        ):
            with caught(process, busy_on_both_nodes) as before:
                kill_tree(second)
            printed = ends_with(process, 0)
        assert "lost its worker" in printed
        after = {run.key: run for run in runs(tmp_path, kind).values()}
        assert {run.state for run in after.values()} == {"complete"}
        assert [after[run.key].curve[0] for run in before] == [run.curve[0] for run in before]
        (moved,) = (after[run.key] for run in before if after[run.key].environment["node"] != run.environment["node"])
        assert numbers(moved) == numbers(replay(tmp_path, "diffrec", moved.seed, trial=str(moved.trial)))
        return printed

    lose_a_node_during("tune", *small_sweep(tmp_path, 200), "--trials", 3, kind="trials")
    assert "Test results on demo" in lose_a_node_during("final", "--seeds", 2, *OFTEN, kind="finals")
    assert [path.name for path in storage.rglob("*") if path.is_file()] == ["sweep.json"]
    assert len(list(tmp_path.glob("runs/sweeps/*/finals/*/weights.safetensors"))) == 2
    assert [tracked.info.status for tracked in mlflow_runs(tmp_path)[1]] == ["FINISHED"] * (1 + 3 + 2)


def test_a_node_that_cannot_see_the_storage_stops_the_command_and_fails_no_trial(head, tmp_path):
    sweep = [*small_sweep(tmp_path, 2), *head.join, *ONE_A_NODE, "--storage", "store"]
    sweep += ["--concurrency", 1]  # a node that another test has killed may still be listed
    with in_background("tune", *sweep, cwd=tmp_path, **head.guard) as process:
        with caught(process, lambda: runs(tmp_path)):
            (tmp_path / "store").rename(tmp_path / "out of sight")
        assert "cannot see" in ends_with(process, 2)
    assert [trial.state for trial in runs(tmp_path).values()] == ["interrupted"]


def test_a_command_joins_the_cluster_that_ray_s_variable_names(head, tmp_path):
    sweep = [*small_sweep(tmp_path, 2), "--trials", 1, "--gpus-per-trial", 1]
    run("tune", *sweep, cwd=tmp_path, RAY_ADDRESS=head.address, **head.guard)
    assert [trial.environment["gpu"] for trial in runs(tmp_path).values()] == ["0"]


def test_auto_finds_a_cluster_of_this_machine(head):
    """It is not joined here, since it may be that of another test."""
    before, found, after = find_gcs_addresses(), address_to_join("auto"), find_gcs_addresses()
    assert {head.address, found} <= {*before, *after}


def test_an_address_where_nothing_answers_is_refused(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = run("tune", "--model", "ease", "--dataset", "demo", "--address", address, cwd=tmp_path, status=2)
    assert f"No Ray cluster answers at {address}" in done.stderr
