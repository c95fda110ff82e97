"""Models that raise, exit, crash or hang, and terminals that go away, on real Ray."""

import json
import signal
import subprocess
import sys

import pytest
import torch

from tests.commands.driving import caught, ends_with, in_background, runs, small_sweep, under_way
from tests.helpers import command, environment, run

pytestmark = pytest.mark.slow

MODEL = """
import ctypes, sys, time
from typing import Literal

from recommenders import api


class Config(api.models.BPRConfig):
    fault: Literal["raise", "exit", "crash", "sleep", "spin", "frozen", "slow"] = "slow"


class Faulty(api.models.BPRMF):
    config_class = Config

    def loss(self, batch):
        fault = self.config.fault
        print("about to", fault)
        if fault == "raise":
            return {}["absent"]
        if fault == "exit":
            sys.exit(3)
        if fault == "crash":
            ctypes.string_at(0)
        if fault == "frozen":  # native code that keeps Python's lock
            ctypes.PyDLL(None).sleep(10**6)
        while fault == "spin":
            pass
        time.sleep(10**6 if fault == "sleep" else 2)
        return super().loss(batch)
"""


def test_each_fault_fails_its_trial_with_its_cause_and_a_log_and_a_slow_one_goes_on(tmp_path):
    (tmp_path / "faulty.py").write_text(MODEL)
    (tmp_path / "space.yaml").write_text("axes: {fault: [raise, exit, slow, crash, sleep, spin]}")
    model = ["--model", "faulty.py:Faulty", "--dataset", "demo", "--space", "space.yaml", "--set", "batch_size=200"]
    flags = ["--sampler", "grid", "--max-epochs", 1, "--silence-limit", "10s", "--concurrency", 1, "--threads", 1]
    done = run("tune", *model, *flags, "--json", cwd=tmp_path)
    assert len(json.loads(done.stdout)["trials"]) == 6  # Ray's own reports of the dead workers stay out of it
    trials = {trial.config["fault"]: (place / "output.log", trial) for place, trial in runs(tmp_path).items()}
    expected = {"raise": "KeyError", "exit": "SystemExit: 3", "crash": "it crashed 3 times (Segm", "sleep": "it hung"}
    for fault, cause in (expected | {"spin": "it hung"}).items():
        log, trial = trials[fault]
        assert trial.cause.startswith(cause), (fault, trial.cause)
        assert str(log) in done.stderr
        assert f"about to {fault}" in log.read_text()
        assert 'faulty.py", line' in log.read_text()
    assert (trials["slow"][1].state, trials["slow"][1].seconds > 10) == ("complete", True)


def test_a_run_that_hangs_in_native_code_ends_too(tmp_path):
    (tmp_path / "faulty.py").write_text(MODEL)
    model = ["--model", "faulty.py:Faulty", "--dataset", "demo", "--set", "fault=frozen", "--trials", 1]
    run("tune", *model, "--silence-limit", "3s", "--concurrency", 1, "--threads", 1, cwd=tmp_path, status=1)
    ((place, trial),) = runs(tmp_path).items()
    assert trial.cause.startswith("it hung 3 times in native code")
    assert 'faulty.py", line' in (place / "output.log").read_text()


@pytest.fixture
def in_a_terminal():
    """Under nohup, a command would inherit that SIGHUP is ignored, and would rightly go on."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.usefixtures("in_a_terminal")
def test_a_closed_terminal_interrupts_a_sweep_in_good_order(tmp_path):
    with in_background("tune", *small_sweep(tmp_path, 400), "--concurrency", 1, cwd=tmp_path) as process:
        with caught(process, lambda: under_way(tmp_path)):
            process.send_signal(signal.SIGHUP)
        ends_with(process, 130)
    assert "running" not in {trial.state for trial in runs(tmp_path).values()}
    assert not list(tmp_path.glob("runs/sweeps/*/reserve"))


def test_a_closed_pipe_does_not_stop_a_sweep(tmp_path):
    arguments = command("tune", *small_sweep(tmp_path, 2), "--trials", 2, "--concurrency", 1)
    with subprocess.Popen(
        arguments, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(600) == 0
    assert [trial.state for trial in runs(tmp_path).values()] == ["complete"] * 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA reserves more addresses than that by itself.")
def test_a_sweep_runs_under_a_limit_on_its_addresses(tmp_path):
    limited = ["bash", "-c", 'ulimit -v 8000000 && exec "$@"', "bash", *command("tune", *small_sweep(tmp_path, 2))]
    subprocess.run([*limited, "--trials", "1"], cwd=tmp_path, env=environment(), check=True, timeout=300)
    assert [trial.state for trial in runs(tmp_path).values()] == ["complete"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA reserves more addresses than that by itself.")
def test_a_limit_on_addresses_that_ray_cannot_fit_is_refused_in_one_line(tmp_path):
    script = """
import psutil, resource
from harness.console.running import run
from harness.execution.ray.runtime import local_ray

def start() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, resource.RLIM_INFINITY))
    with local_ray(cpus=1, gpus=0):
        pass

run(start)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr.count("\n"), "`ulimit -v` allows" in done.stderr) == (2, 1, True)
