"""--address inline: jobs in the command's own thread. test_reuse.py compares its scores with Ray's."""

import json
import subprocess
import sys

import pytest
import torch

from harness import api
from harness.requests import RuleRequest
from harness.workspace.layout import Workspace
from tests.commands.driving import numbers, replay, runs
from tests.commands.inline import INLINE, MACHINE, call, call_json
from tests.helpers import environment

MODELS = """
import os, signal
from recommenders import api

class Stopping(api.models.Ease):
    def __init__(self, config, data):
        super().__init__(config, data)
        print("the model speaks")
        breakpoint()

class Picky(api.models.Ease):
    def __init__(self, config, data):
        if config.l2 == 13:
            raise RuntimeError("no good")
        super().__init__(config, data)

class Signalled(api.models.BPRMF):
    steps = 0

    def loss(self, batch):
        self.steps += 1
        if self.steps == 5 and "SIGNAL" in os.environ:
            signal.raise_signal(signal.Signals[os.environ["SIGNAL"]])
        return super().loss(batch)
"""
WITHOUT_RAY = "import runpy, sys; sys.modules['ray'] = None; runpy.run_module('harness.tune', run_name='__main__')"
ONE_BATCH = ["--dataset", "demo", "--set", "batch_size=100000", "--set", "hidden=8"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "own.py").write_text(MODELS)
    return tmp_path


@pytest.mark.slow
def test_a_debugger_stops_in_a_model_and_ray_is_never_imported(folder):
    (folder / "space.yaml").write_text("{axes: {l2: [11, 22]}, reference: false}")
    sweep = ["--model", "own.py:Stopping", "--dataset", "demo", "--space", "space.yaml", "--sampler", "grid"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_RAY, *sweep, *map(str, INLINE), "--json"],
        input="p f'l2 is {config.l2:g}'\ncontinue\nquit\n",
        cwd=folder,
        env=environment(PYTHONBREAKPOINT=""),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 130, done.stderr
    assert "l2 is 11" in done.stderr
    assert "the model speaks" in done.stderr
    assert [trial["state"] for trial in json.loads(done.stdout)["trials"]] == ["complete", "interrupted"]


def test_a_run_that_fails_leaves_its_traceback_and_the_sweep_goes_on(folder):
    (folder / "space.yaml").write_text("{axes: {l2: [13, 14]}, reference: false}")
    sweep = ["--model", "own.py:Picky", "--dataset", "demo", "--space", "space.yaml", "--sampler", "grid"]
    failed, complete = call_json("tune", *sweep, cwd=folder)["trials"]
    assert failed["cause"].startswith("RuntimeError: no good (own.py, line ")
    assert complete["state"] == "complete"
    (stored,) = Workspace(folder).sweeps()
    assert 'own.py", line' in stored.trial(0).log.read_text()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_stops_a_run_which_then_goes_on_from_its_checkpoint(folder, name, monkeypatch):
    sweep = ["--model", "own.py:Signalled", *ONE_BATCH, "--trials", 1, "--max-epochs", 8]
    with monkeypatch.context() as patch:
        patch.setenv("SIGNAL", name)
        call("tune", *sweep, "--checkpoint-every", "0.000001s", cwd=folder, status=130)
    (stopped,) = runs(folder).values()
    assert stopped.state == "interrupted"
    assert stopped.epochs == 4

    call("tune", *sweep, cwd=folder)
    (resumed,) = runs(folder).values()
    assert resumed.curve[:4] == stopped.curve
    unbroken = replay(folder, "bpr-mf", settings=resumed.config, rules=RuleRequest(max_epochs=8))
    assert [epoch.figures for epoch in resumed.curve] == [epoch.figures for epoch in unbroken.curve]


def test_trials_that_paused_on_their_way_replay_exactly(folder):
    (folder / "space.yaml").write_text("{axes: {lr: [0.0001, 0.1, 0.001]}, reference: false}")
    sweep = ["--model", "bpr-mf", *ONE_BATCH, "--space", "space.yaml", "--sampler", "grid"]
    said = call("tune", *sweep, "--pruner", "pause", "--grace", 2, "--max-epochs", 12, cwd=folder).stderr
    complete = [run for run in runs(folder).values() if run.state == "complete"]
    assert any(f"trial {run.trial}: paused" in said for run in complete)
    for run in complete:
        assert numbers(replay(folder, "bpr-mf", trial=str(run.trial))) == numbers(run)


def test_the_api_trains_inline_and_records_no_peak_that_may_be_the_caller_s(folder):
    swept = api.tune("ease", "demo", trials=2, machine=MACHINE, workspace=folder)
    (final,) = api.final(machine=MACHINE, workspace=folder)
    assert final.validation["ndcg@20"].tolist() == [swept.score]
    if not torch.cuda.is_available():
        assert {run.peak_bytes for run in runs(folder).values()} == {None}


@pytest.mark.parametrize(("flag", "value"), [("--concurrency", 2), ("--silence-limit", "5s")])
def test_what_needs_workers_of_their_own_is_refused(folder, flag, value):
    refused = call("tune", "--model", "ease", "--dataset", "demo", flag, value, cwd=folder, status=2)
    assert f"takes no {flag}" in refused.stderr
