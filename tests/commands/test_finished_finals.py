"""What harness.final passes over, what makes it look again, and the final of a trial that did not win."""

import shlex
import shutil

import pytest

from harness import api
from harness.workspace.layout import Workspace
from tests.commands.inline import MACHINE, call, call_json
from tests.helpers import mlflow_runs

TUNE = ["--model", "bpr-mf", "--dataset", "demo", "--max-epochs", 1, "--set", "hidden=8", "--pruner", "none"]
FINAL = ["final", "--seeds", 2]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    call("tune", *TUNE, "--trials", 2, cwd=folder)
    call(*FINAL, cwd=folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def written(folder):
    files = [path for path in folder.glob("runs/sweeps/**/*") if path.is_file() and path.name != "lock"]
    return {path: path.stat().st_mtime_ns for path in files}


def test_a_finished_final_is_shown_again_and_nothing_is_written(folder):
    before, (sweep,) = written(folder), Workspace(folder).sweeps()
    done = call(*FINAL, cwd=folder)
    assert f"{100 * sweep.final().test['ndcg@20'].mean:.2f}" in done.stdout
    assert (done.stderr, written(folder)) == ("", before)


def test_many_finished_finals_are_counted_and_not_shown(folder):
    (sweep,) = Workspace(folder).sweeps()
    for number in range(8):
        shutil.copytree(sweep.path, sweep.path.with_name(f"copy-{number}"))
    assert call(*FINAL, cwd=folder).stdout.splitlines() == [
        "9 finals had nothing to do. The report has their results.",
        "Next: python -m harness.report",
    ]
    assert len(call_json(*FINAL, cwd=folder)["results"]) == 9


def test_another_seed_or_a_lost_file_is_noticed(folder):
    (sweep,) = Workspace(folder).sweeps()
    assert call_json("final", "--seeds", 3, cwd=folder)["results"][0]["seeds"] == [1, 2, 3]
    lost = sweep.final_seed(sweep.final(), 2).per_query
    lost.unlink()
    call("final", "--seeds", 3, cwd=folder)
    assert lost.exists()


@pytest.mark.slow
def test_a_new_winner_or_a_lost_database_is_noticed(folder):
    (sweep,) = Workspace(folder).sweeps()
    best = call_json("tune", *TUNE, "--trials", 3, "--try", "lr=0.1", cwd=folder)["best"]["number"]
    assert call_json(*FINAL, cwd=folder)["results"][0]["trial"] == best == 2
    before = written(folder)
    (folder / "mlflow.db").unlink()
    shutil.move(folder, moved := folder.with_name("moved"))  # MLflow would remember the database by its path
    call(*FINAL, cwd=moved)
    (parent,) = [run for run in mlflow_runs(moved)[1] if run.data.tags["kind"] == "sweep"]
    assert (parent.data.tags["final_trial"], parent.info.run_name) == ("2", sweep.path.name)
    assert sorted(written(moved).values()) == sorted(before.values())


def test_a_busy_sweep_is_skipped_and_the_hint_finishes_its_own_sweep_alone(folder):
    (first,) = Workspace(folder).sweeps()
    printed = call("tune", "--model", "popularity", "--dataset", "demo", "--workspace", folder, cwd=folder.parent)
    (second,) = set(Workspace(folder).sweeps()) - {first}
    hint = shlex.split(printed.stdout.splitlines()[-1])
    assert hint == [
        *("Next:", "python", "-m", "harness.final", "--seeds", "5", "--sweep", second.path.name),
        *("--threads=1", "--address=inline", "--workspace", str(folder)),
    ]
    with first.locked():
        assert f"Skipping {first.path.name}: another command" in call("final", "--seeds", 3, cwd=folder).stderr
        assert "Another command is working" in call("final", "--model", "bpr-mf", cwd=folder, status=2).stderr
    assert (first.final().seeds, second.final().seeds) == ([1, 2], [1])
    results = call_json("final", *hint[4:], cwd=folder.parent)["results"]
    assert [result["sweep"] for result in results] == [second.path.name]


@pytest.mark.slow
def test_a_trial_that_lost_becomes_a_row_that_pays_for_the_search(folder):
    workspace = Workspace(folder)
    (search,) = workspace.sweeps()
    winner = search.final()
    loser = search.trial(1 - winner.trial).load()
    flags = [*FINAL, "--trial", loser.trial, "--name", "Cheap", "--set", "batch_size=512"]
    (result,) = call_json(*flags, cwd=folder)["results"]
    assert (result["name"], result["config"]) == ("Cheap", loser.config | {"batch_size": 512})
    assert call_json(*flags, cwd=folder)["results"] == [result]
    asked = {"trial": loser.trial, "name": "Cheap", "settings": {"batch_size": 512}, "seeds": 2}
    (again,) = api.final(**asked, machine=MACHINE, workspace=folder)
    assert (again.sweep, again.config) == (result["sweep"], result["config"])
    assert search.final() == winner
    assert [look.config for look in workspace.looks()] == [winner.config] * 2 + [result["config"]] * 2

    call("report", cwd=folder)
    report = (workspace.report / "report.md").read_text()
    assert f"Cheap has the tuned config of trial {loser.trial} of" in report
    assert "earlier winner" not in report
    budgets = report.partition("Tuning budgets")[2].splitlines()
    cells = [cell.strip() for cell in next(line for line in budgets if line.startswith("| Cheap")).split("|")]
    assert (cells[3], cells[-2]) == ("3", "2")  # the search's two trials and its own; its own looks


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--trial", 0], "give one --name"),
        (["--set", "lr=1"], "one --trial"),
        (["--trial", 7, "--name", "Cheap"], "are 0, 1, not 7"),
        (["--trial", 0, "--name", "BPR-MF"], "is the row of a search"),
    ],
)
def test_a_trial_that_cannot_be_a_row_is_refused(original, flags, message):
    assert message in call("final", *flags, cwd=original, status=2).stderr
    assert len(Workspace(original).sweeps()) == 1
