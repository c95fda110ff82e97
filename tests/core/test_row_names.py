"""A row keeps the name that it got when it was made. The results are synthetic."""

from itertools import permutations

import pytest

from harness.workspace.layout import Workspace
from harness.workspace.merging import merge
from tests.core.stored_results import seeds_by_users, store_final
from tests.helpers import call, call_json

VALUES = seeds_by_users(0.2, seeds=1, users=5)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "ours")


def store(workspace, model="diffrec", name=None, **fixed):
    """Its row's name is not stored, as in a workspace of an earlier release."""
    return store_final(workspace, model, VALUES, row={"name": name, "fixed": fixed}, settings=fixed)


def add(workspace, model="diffrec", name=None, **fixed):
    with workspace.adding_rows():
        return store(workspace, model, name, **fixed)


def titles(workspace, *sweeps):
    rows = workspace.rows()
    return [rows[sweep].title for sweep in sweeps]


def test_a_new_sweep_renames_no_row_and_joins_the_row_of_its_fixed_settings(workspace):
    sweeps = [add(workspace, hidden=hidden) for hidden in (16, 32, 16, 32)]
    assert titles(workspace, *sweeps) == ["DiffRec", "DiffRec (hidden=32)"] * 2


def test_opening_a_sweep_stores_the_names(workspace):
    first = store(workspace, hidden=16)
    record = store(Workspace(workspace.root / "elsewhere"), hidden=32).record
    second, _ = workspace.open_sweep(record)
    store(workspace, dropout=0.0)
    assert titles(workspace, first, second) == ["DiffRec", "DiffRec (hidden=32)"]


def test_the_rows_of_an_earlier_release_keep_their_names_and_looking_writes_nothing(workspace):
    old = [store(workspace, hidden=16, steps=3), store(workspace, hidden=32, steps=3)]
    names = ["DiffRec (hidden=16)", "DiffRec (hidden=32)"]
    assert titles(workspace, *old) == names
    assert not workspace.row_names.exists()
    new = add(workspace)
    assert titles(workspace, *old, new) == [*names, "DiffRec"]


def test_a_model_that_comes_after_its_ablation_takes_its_own_name(workspace):
    sweeps = [add(workspace, dropout=0.0), add(workspace), add(workspace)]
    assert titles(workspace, *sweeps) == ["DiffRec (dropout=0.0)", "DiffRec", "DiffRec"]


@pytest.mark.parametrize("order", list(permutations([{}, {"hidden": 16}, {"hidden": 16, "dropout": 0.0}])))
def test_in_any_order_sweeps_share_a_row_only_if_they_fix_the_same(workspace, order):
    sweeps = [add(workspace, **fixed) for fixed in order * 2]
    found = titles(workspace, *sweeps)
    assert len(set(found)) == 3
    assert found[:3] == found[3:]


def test_a_dropped_sweep_holds_no_name(workspace):
    botched = add(workspace, lr=5.0)
    botched.drop("a bug")
    sweeps = [botched, add(workspace), add(workspace, lr=5.0)]
    assert titles(workspace, *sweeps) == ["DiffRec", "DiffRec", "DiffRec (lr=5.0)"]


def test_the_user_renames_a_row_and_takes_the_name_away_again(workspace):
    plain, ablation = add(workspace), add(workspace, dropout=0.0)
    for name, title in (("w/o dropout", "w/o dropout"), ("", "DiffRec (dropout=0.0)"), ("diffrec", "DiffRec")):
        with workspace.adding_rows():
            ablation.update(ablation.record.model_copy(update={"name": name}))
        assert titles(workspace, plain, ablation) == ["DiffRec", title]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ([("ease", None), ("diffrec", "EASE")], ["EASE", "EASE (diffrec)"]),
        ([("diffrec", "EASE"), ("ease", None)], ["EASE", "EASE (built-in)"]),
        ([("diffrec", "ease"), ("ease", None)], ["ease", "EASE"]),
    ],
)
def test_of_two_models_with_one_name_the_later_gives_way(workspace, order, expected):
    sweeps = [add(workspace, model, name) for model, name in order * 2]
    assert titles(workspace, *sweeps) == expected * 2
    assert len({row.name for row in workspace.rows().values()}) == 2


def test_a_merged_ablation_does_not_join_the_row_whose_name_it_had_at_home(workspace, tmp_path):
    theirs = Workspace(tmp_path / "theirs")
    add(theirs, dropout=0.0)
    add(workspace)
    merge(workspace, theirs)
    assert sorted(row.title for row in workspace.rows().values()) == ["DiffRec", "DiffRec (dropout=0.0)"]


def test_an_archive_keeps_the_names(workspace):
    add(workspace, hidden=16)
    add(workspace, hidden=32)
    call("archive", "all.zip", cwd=workspace.root)
    (split,) = call_json("report", "--archive", "all.zip", cwd=workspace.root)["splits"]
    assert [result["name"] for result in split["results"]] == ["diffrec", "diffrec (hidden=32)"]
