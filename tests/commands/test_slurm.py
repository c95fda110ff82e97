"""The manual's Slurm script, on a tiny suite. The tests play Slurm's part, with a stand-in for scontrol."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from harness.workspace.layout import Workspace
from tests.commands.driving import ends_with, kill_tree, runs
from tests.commands.test_tracking import project
from tests.helpers import GUARDED, ROOT, environment, wait_for

pytestmark = pytest.mark.slow

(SCRIPT,) = re.findall(r"^```bash\n(#!.*?)^```", (ROOT / "docs/operations.md").read_text("utf-8"), re.M | re.S)
MODEL = {"model": "blurred.py:Blurred", "space": "space.yaml"}
SUITE = {"scenario": "cf", "models": [MODEL], "trials": 6, "seeds": 1, "max_epochs": 4}
# It notes how it was called, and the states of the trials at that moment.
SCONTROL = """#!/bin/sh
echo "$@" >> scontrol.log
cat runs/sweeps/*/trials/*/run.json > trials.log
"""


def lab(folder, datasets):
    project(folder)
    (folder / "suite.yaml").write_text(json.dumps(SUITE | {"datasets": datasets}))
    (folder / "job.sh").write_text(SCRIPT.replace("eval4direc", "suite.yaml --address inline --threads 1"))
    (folder / "datasets").mkdir()
    (programs := folder / ".venv/bin").mkdir(parents=True)
    (programs / "activate").write_text(f'PATH="{programs}:{Path(sys.executable).parent}:$PATH"')
    (programs / "scontrol").write_text(SCONTROL)
    (programs / "scontrol").chmod(0o755)
    return folder


@contextmanager
def job(folder):
    """Without a network."""
    variables = environment(SLURM_JOB_ID="7", PYTHONPATH=GUARDED, NETWORK_LOG=os.devnull)
    with (folder / "slurm-7.out").open("w") as log:
        process = psutil.Popen(["bash", "job.sh"], cwd=folder, env=variables, stdout=log, stderr=subprocess.STDOUT)
        process.printed = (folder / "slurm-7.out").read_text
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process)


def test_the_job_stops_in_good_order_before_it_requeues_itself_and_then_goes_on(tmp_path):
    (lab(tmp_path, ["demo"]) / "hold").touch()
    warning = signal.Signals["SIG" + re.search(r"--signal=B:(\w+)@", SCRIPT)[1]]
    with job(tmp_path) as process:
        wait_for(lambda: process.poll() is not None or len(runs(tmp_path)) == 6)
        process.send_signal(warning)
        assert "Interrupted" in ends_with(process, 128 + warning)
    assert '"interrupted"' in (tmp_path / "trials.log").read_text()
    assert '"running"' not in (tmp_path / "trials.log").read_text()
    finished = {place: run for place, run in runs(tmp_path).items() if run.state == "complete"}
    assert finished

    (tmp_path / "hold").unlink()
    with job(tmp_path) as process:
        ends_with(process, 0)
    assert {place: runs(tmp_path)[place] for place in finished} == finished
    assert (Workspace(tmp_path).report / "table.tex").exists()
    assert (tmp_path / "scontrol.log").read_text() == "requeue 7\n"


def test_a_missing_dataset_ends_the_job_before_any_training(tmp_path):
    with job(lab(tmp_path, ["demo", "yelp"])) as process:
        assert "yelp needs a manual download" in ends_with(process, 2)
    assert (runs(tmp_path), (tmp_path / "scontrol.log").exists()) == ({}, False)
