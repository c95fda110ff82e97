"""The README's commands, and the wheel."""

import json
import subprocess
import sys
import zipfile

import pytest

from harness.workspace.layout import Workspace
from tests.helpers import ROOT, environment

pytestmark = pytest.mark.slow


def test_make_demo(tmp_path):
    done = subprocess.run(
        ["make", "demo", f"DEMO_WORKSPACE={tmp_path}"], cwd=ROOT, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Test results on demo (multimodal, standard, synthetic") == 1
    diffmm, popularity = (sweep.final() for sweep in Workspace(tmp_path).sweeps())
    assert (diffmm.seeds, popularity.seeds) == ([1, 2, 3, 4, 5], [1])
    assert diffmm.test["ndcg@20"].mean > 2 * popularity.test["ndcg@20"].mean


def test_the_wheel_holds_its_cards_and_spaces_without_shadowing_a_data_module(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"harness", "recommenders"}
    (site / "harness/_declarations/data/yelp.yaml").unlink()  # shows that it is the wheel's copy that gets read
    command = [sys.executable, "-m", "harness.catalog", "--json"]
    listed = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment(PYTHONPATH=str(site))))
    assert {card["name"] for card in listed["datasets"]} == {path.stem for path in ROOT.glob("data/*.yaml")} - {"yelp"}
    assert listed["models"][0]["axes"]
