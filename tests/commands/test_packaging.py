"""make demo, and the wheel in a clean environment."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from harness.workspace.layout import Workspace
from recommenders.scenarios import SCENARIOS
from tests.helpers import ROOT, environment, own_project

pytestmark = pytest.mark.slow


def succeed(*command, cwd):
    clean = {name: value for name, value in environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_make_demo_ends_with_a_report_of_all_five_scenarios(tmp_path):
    printed = succeed("make", "--no-print-directory", "demo", f"DEMO_WORKSPACE={tmp_path}", cwd=ROOT)
    assert f"{tmp_path}/runs/report/report.html" in printed
    page = (tmp_path / "runs/report/report.html").read_text("utf-8")
    for scenario in SCENARIOS:
        assert f"On demo (synthetic) [{scenario}, " in page
    assert sorted(len(sweep.final().seeds) for sweep in Workspace(tmp_path).sweeps()) == [1] * 4 + [3] * 6


def test_the_installed_wheel_does_the_main_job_beside_a_user_s_own_data_module(tmp_path):
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if "-info" not in name} == {"harness", "recommenders"}
    python = tmp_path / "venv/bin/python"
    succeed(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    succeed(python, "-m", "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel, cwd=tmp_path)

    project = own_project(tmp_path / "project", "data/ratings.csv")
    (project / "data.py").write_text("WIDTH = 24\n")
    source = project / "my_models.py"
    source.write_text(
        source.read_text().replace("import torch\n", "import data, torch\n").replace("(64", "(data.WIDTH")
    )
    model, brief = "my_models.py:TasteDiffusion", ["--trials", "2", "--max-epochs", "2"]
    for arguments in (
        ["harness.tune", "--model", "diffmm", "--dataset", "demo", "--set", "steps=2", *brief],
        ["harness.tune", "--model", model, "--dataset", "data/ratings.csv", "--space", "my_space.yaml", *brief],
        ["harness.final", "--seeds", "2"],
    ):
        succeed(python, "-m", *arguments, cwd=project)
    table = succeed(python, "-m", "harness.report", "--format", "latex", cwd=project)
    assert ("\nDiffMM & " in table, "\nTasteDiffusion & " in table) == (True, True)
    firsts = {trial.setup.model: trial for sweep in Workspace(project).sweeps() for trial in sweep.trials()[:1]}
    assert firsts[model].config["hidden"] == 24
    shutil.rmtree(tmp_path / "venv")  # pytest keeps its last folders, and this one takes gigabytes
