"""Merging workspaces of synthetic results."""

import shutil

import pytest

from harness.workspace.layout import Workspace
from tests.core.stored_results import seeds_by_users, store_final
from tests.helpers import call, call_json

VALUES = seeds_by_users(0.2)


def with_looks(workspace, model, values=VALUES):
    sweep = store_final(workspace, model, values)
    for seed in sweep.final().seeds:
        workspace.add_to_ledger(sweep.seed(0, seed).load(), sweep.seed(0, seed))
    return sweep


def add_trial(workspace, key):
    (sweep,) = workspace.sweeps()
    sweep.trial(1).save(sweep.trials()[0].model_copy(update={"trial": 1, "key": key}))


def merged(ours, theirs):
    return [one["outcome"] for one in call_json("sweeps", "merge", theirs.root, cwd=ours.root)["sweeps"]]


def budgets(workspace):
    (split,) = call_json("report", cwd=workspace.root)["splits"]
    return {row["name"]: (row["sweeps"], row["trials"], row["looks"]) for row in split["results"]}


def contents(workspace):
    return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}


@pytest.fixture
def ours(tmp_path):
    workspace = Workspace(tmp_path / "ours")
    with_looks(workspace, "diffrec")
    return workspace


@pytest.fixture
def copy(ours, tmp_path):
    return Workspace(shutil.copytree(ours.root, tmp_path / "copy"))


def test_results_come_with_their_ledger_once_and_the_other_workspace_is_only_read(ours, tmp_path):
    theirs = Workspace(tmp_path / "theirs")
    with_looks(theirs, "bpr-mf", VALUES[:3])
    before = contents(theirs)
    assert "seeds is not equal: 3 in bpr-mf-" in call("sweeps", "merge", theirs.root, cwd=ours.root).stderr
    assert merged(ours, theirs) == ["already here"]
    assert budgets(ours) == {"bpr-mf": (1, 1, 3), "diffrec": (1, 1, 5)}
    assert contents(theirs) == before


def test_a_copy_that_went_further_brings_the_sweep_up_to_date(ours, copy):
    add_trial(copy, "theirs")
    assert merged(copy, ours) == ["already here"]
    assert merged(ours, copy) == ["brought up to date"]
    assert budgets(ours) == budgets(copy) == {"diffrec": (1, 2, 5)}


def test_copies_that_went_different_ways_are_both_kept_and_share_no_count(ours, copy):
    add_trial(ours, "ours")
    add_trial(copy, "theirs")
    assert merged(ours, copy) + merged(ours, copy) == ["added", "already here"]
    assert budgets(ours) == {"diffrec": (2, 3, 5)}


def test_another_sweep_of_the_same_name_replaces_nothing_and_keeps_its_looks(ours, tmp_path):
    theirs, (own,) = Workspace(tmp_path / "theirs"), ours.sweeps()
    store_final(theirs, "diffrec", VALUES[:2]).path.rename(theirs.runs / "sweeps" / own.path.name)
    (sweep,) = theirs.sweeps()
    theirs.add_to_ledger(sweep.seed(0, 1).load(), sweep.seed(0, 1))
    before = contents(ours)
    assert merged(ours, theirs) == ["added"]
    assert before.items() <= contents(ours).items()
    listed = call_json("sweeps", "list", cwd=ours.root)["sweeps"]
    assert sorted((one["final_seeds"], one["test_looks"]) for one in listed) == [(2, 1), (5, 5)]


def test_a_sweep_that_was_dropped_in_either_stays_dropped(ours, copy):
    copy.sweeps()[0].drop("a bug")
    merged(ours, copy)
    assert ours.sweeps() == []


def test_what_cannot_be_merged_is_refused(ours, copy, tmp_path):
    assert "itself" in call("sweeps", "merge", ".", cwd=ours.root, status=2).stderr
    assert "has no sweep" in call("sweeps", "merge", tmp_path / "none", cwd=ours.root, status=2).stderr
    with copy.sweeps()[0].locked():
        assert "A command is working on" in call("sweeps", "merge", copy.root, cwd=ours.root, status=2).stderr
