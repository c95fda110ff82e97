"""Runs commands in the background, and catches them at a chosen moment."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress

import psutil
import torch

from harness.experiments.single import TrainRequest, train_once
from harness.requests import DataRequest
from harness.workspace.folders import CHECKPOINT
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from tests.helpers import CPU, command, environment, wait_for


def small_sweep(folder, epochs, **axes):
    """The arguments of a sweep whose trials all last ``epochs`` epochs, with frequent checkpoints."""
    axes = {"lr": {"low": 1e-3, "high": 1e-2}, "hidden": 16, "steps": 2} | axes
    (folder / "space.yaml").write_text(json.dumps({"axes": axes}))
    rules = ["--pruner", "none", "--max-epochs", epochs, "--patience", epochs]
    return ["--model", "diffrec", "--dataset", "demo", "--space", "space.yaml", *rules, *OFTEN]


OFTEN = ["--checkpoint-every", "0.2s", "--threads", 1]


def runs(folder, kind="trials"):
    return {path.parent: Run.read(path) for path in sorted(folder.glob(f"runs/sweeps/*/{kind}/*/run.json"))}


def under_way(folder, kind="trials"):
    """The running runs that have a checkpoint in the first half of their epochs."""
    found = []
    for place, run in runs(folder, kind).items():
        with suppress(FileNotFoundError):
            if run.state == "running" and len(torch.load(place / CHECKPOINT)["curve"]) < run.setup.rules.max_epochs / 2:
                found.append(run)
    return found


@contextmanager
def in_background(name, *arguments, cwd, **changes):
    """Yields the process, whose ``printed()`` is its output so far."""
    with tempfile.NamedTemporaryFile("r") as log:
        pipes = {"stdout": log, "stderr": subprocess.STDOUT, "start_new_session": True}
        process = psutil.Popen(command(name, *arguments), cwd=cwd, env=environment(**changes), **pipes)
        process.printed = lambda: os.pread(log.fileno(), 10**6, 0).decode()
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process)


def kill_tree(process):
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


@contextmanager
def caught(process, moment):
    """Holds the driver still at a time when ``moment()`` is true, and yields that value."""

    def stopped():
        assert process.poll() is None, process.printed()
        if moment():
            process.send_signal(signal.SIGSTOP)
            if found := moment():
                return found
            process.send_signal(signal.SIGCONT)
        return None

    yield wait_for(stopped)
    with suppress(psutil.NoSuchProcess):
        process.send_signal(signal.SIGCONT)


def ends_with(process, status):
    try:
        ended_with = process.wait(600)
    except psutil.TimeoutExpired:
        ended_with = "no end in ten minutes"
    assert ended_with == status, process.printed()
    assert "Traceback" not in process.printed(), process.printed()
    return process.printed()


def replay(folder, model, seed=0, settings=None, **what):
    request = TrainRequest(model, DataRequest("demo"), seed, settings or {}, tracking=False, **what)
    return train_once(Workspace(folder), request, CPU, lambda _: None)[0]


def numbers(run):
    """All that a run computed, without its timings."""
    return [(epoch.stage, epoch.number, epoch.figures, epoch.validation) for epoch in run.curve], run.validation
