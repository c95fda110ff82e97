"""harness.check, on the CPU."""

import json
import subprocess
import sys

import pytest

from harness.checks import workloads
from tests.helpers import CPU, call, environment

WRONG = """
import torch
from recommenders import api


class Forgetful(api.models.BPRMF):
    def __init__(self, config, data):
        super().__init__(config, data)
        self.updates = 0  # not in the state dict

    def loss(self, batch):
        self.updates += 1
        return super().loss(batch) * (2 if torch.is_autocast_enabled("cpu") else 1)

    def scorer(self):
        score = super().scorer()
        return lambda queries: score(queries) + self.updates


class Backwards(api.models.BPRMF):
    def loss(self, batch):
        return super().loss(batch) * (1 if torch.is_autocast_enabled("cpu") else -1)
"""
WITHOUT_RAY = """
import runpy, sys
sys.modules.update(ray=None, optuna=None, mlflow=None, pytest=None)
runpy.run_module("harness.check", run_name="__main__")
"""


@pytest.mark.slow
def test_it_runs_without_ray_optuna_and_mlflow_and_writes_its_report(tmp_path):
    command = [sys.executable, "-c", WITHOUT_RAY, "--model", "gru4rec", "--device", "cpu", "--json"]
    printed = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment()))
    assert [(step["step"], step["outcome"]) for step in printed["steps"]] == [
        (step, "passed") for step in ("float32", "bf16", "checkpoint", "learning")
    ]
    assert json.loads((tmp_path / "runs/check/report.json").read_text()) == printed


def test_each_step_can_fail_and_the_others_still_run(tmp_path):
    (tmp_path / "wrong.py").write_text(WRONG)
    arguments = ["--model", "wrong.py:Forgetful,wrong.py:Backwards", "--device", "cpu", "--json"]
    steps = json.loads(call("check", *arguments, cwd=tmp_path, status=1).stdout)["steps"]
    outcomes = ["failed", "failed", "failed", "passed", "passed", "failed", "passed", "failed"]
    assert [step["outcome"] for step in steps] == outcomes
    assert "in float32" in steps[5]["detail"]
    assert "Traceback" in (tmp_path / "runs/check/report.txt").read_text()


def test_without_the_dataset_it_times_synthetic_data_and_says_so(tmp_path):
    small = workloads.timed_epoch().model_copy(update={"users": 30, "items": 20, "rows": 100})
    assert workloads.epoch_time(small, tmp_path, CPU).endswith("on synthetic data of the size of tiktok")


@pytest.mark.slow
def test_its_sweep_runs_two_trials_at_once():
    assert workloads.shares_the_device(CPU).startswith("8 trials ran two at a time")
