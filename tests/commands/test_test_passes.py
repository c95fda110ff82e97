"""The passes over the test rows, and those of recommend: their progress, and that more cores change no result."""

import logging
import shutil

import psutil
import pytest

from harness import api
from harness.evaluation import progress
from harness.experiments import tested_seeds
from harness.training.devices import using_threads
from harness.workspace.layout import Workspace
from tests import helpers
from tests.commands.inline import call


def test_a_long_pass_says_how_far_it_has_got(monkeypatch, caplog):
    counter = progress.Progress(3000)
    with caplog.at_level(logging.INFO, "harness"):
        counter.add(1000)
        monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
        counter.add(1000)
        counter.add(1000)
    assert [message.partition(", about")[0] for message in caplog.messages] == ["Ranked for 2,000 of 3,000 queries"]


@pytest.mark.slow
def test_more_processes_and_threads_give_the_same_lists(tmp_path, monkeypatch):
    one = helpers.own_project(tmp_path / "one")
    call(
        "tune", "--model", "my_models.py:TasteDiffusion", "--dataset", "demo", "--trials", 1, "--max-epochs", 2, cwd=one
    )
    assert "Tested" not in call("final", "--seeds", 3, cwd=one).stderr
    two = shutil.copytree(one, tmp_path / "two", ignore=shutil.ignore_patterns("test.parquet", "ledger"))

    monkeypatch.setattr(tested_seeds, "LONG_SECONDS", 0)
    children = set(psutil.Process().children())
    printed = helpers.call("final", "--seeds", 3, "--device", "cpu", "--threads", 1, "--concurrency", 2, cwd=two).stderr
    assert "2 at a time" in printed
    assert "(3 of 3 done)." in printed
    assert [
        child for child in set(psutil.Process().children()) - children if "popen_loky" in str(child.cmdline())
    ] == []

    (alone,), (together,) = Workspace(one).sweeps(), Workspace(two).sweeps()
    assert together.final().test == alone.final().test
    for seed in (1, 2, 3):
        assert together.seed(0, seed).queries() == alone.seed(0, seed).queries()
    assert sorted(look.seed for look in Workspace(two).looks()) == [1, 2, 3]

    lists = []
    for threads in (1, 2):
        with using_threads(threads):
            lists.append(api.load(workspace=two).recommend())
    assert lists[0].drop(columns="score").equals(lists[1].drop(columns="score"))
    assert lists[0]["score"].tolist() == pytest.approx(lists[1]["score"].tolist(), abs=1e-5)
