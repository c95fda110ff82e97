"""A damaged file is named with a remedy that works, or is set aside and made again."""

import shutil
import subprocess

import pytest

from harness.workspace.layout import Workspace
from tests.commands.inline import call, call_json
from tests.helpers import command, mlflow_runs

TUNE = ["tune", "--model", "ease", "--dataset", "demo", "--trials", 2]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    call(*TUNE, cwd=folder)
    call("final", cwd=folder)
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy")


def lists(folder, **options):
    return call("recommend", "--k", 1, cwd=folder, **options)


@pytest.mark.parametrize("damage", [lambda content: content[:99], lambda _: b"\xff\xfe\xfa", lambda _: b"[]"])
def test_a_damaged_trial_costs_only_that_trial(folder, damage):
    (sweep,) = Workspace(folder).sweeps()
    first, record = sweep.trials()[0], sweep.trial(1).record
    record.write_bytes(damage(record.read_bytes()))
    assert "Delete its folder" in call("report", cwd=folder, status=2).stderr
    shutil.rmtree(record.parent)
    assert [trial["state"] for trial in call_json(*TUNE, cwd=folder)["trials"]] == ["complete"] * 2
    assert sweep.trials()[0] == first


def test_damaged_weights_are_made_again(sound, folder):
    (weights,) = folder.glob("runs/sweeps/*/finals/*/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:999])
    assert "Delete its folder, and run harness.final" in lists(folder, status=2).stderr
    shutil.rmtree(weights.parent)
    call("final", cwd=folder)
    assert lists(folder).stdout == lists(sound).stdout


def test_a_damaged_mlflow_database_is_set_aside_and_made_again(sound, folder):
    database = folder / "mlflow.db"
    database.write_bytes(database.read_bytes()[:5000])
    assert "was damaged" in call("final", cwd=folder).stderr
    assert len(mlflow_runs(folder)[1]) == len(mlflow_runs(sound)[1])
    assert [path.stat().st_size for path in folder.glob("mlflow.db.damaged-*")] == [5000]


@pytest.mark.slow
def test_a_read_only_workspace_still_reports(folder):
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && "$@"', folder]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount")
    report = command("report", "--workspace", folder, "--format", "markdown")
    done = subprocess.run([*mount, *report], capture_output=True, text=True, check=True)
    assert ("| EASE" in done.stdout, "--output" in done.stderr) == (True, True)
