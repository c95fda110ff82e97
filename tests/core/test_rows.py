"""Which sweeps share a row, and how a report lays the rows out. The results are synthetic."""

import csv
import io
import json

import pytest

from harness.workspace.layout import Workspace
from harness.workspace.records.sweeps import Parent
from tests.core.stored_results import DATA, seeds_by_users, store_final
from tests.helpers import call, call_json

LOW, MIDDLE, HIGH = (seeds_by_users(level, rng_seed=seed) for seed, level in enumerate([0.1, 0.2, 0.3]))
METRIC = "ndcg@20"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def store(workspace, model, values, name=None, parent=None, data=DATA, at=0, **fixed):
    row = {"name": name, "fixed": fixed, "at": at, "parent": parent and Parent(key=parent.record.key, trial=0)}
    return store_final(workspace, model, values, data, row, fixed)


def as_of_format_1(sweep):
    path = sweep.path / "sweep.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps({"format": 1} | {key: record[key] for key in ("key", "prepared", "data_flags", "spec")}))


def rows(workspace, *flags):
    splits = call_json("report", *flags, cwd=workspace.root)["splits"]
    return {result["name"]: result for split in splits for result in split["results"]}


def means(workspace, *flags):
    return {name: round(row["test"][METRIC]["mean"], 1) for name, row in rows(workspace, *flags).items()}


def table(workspace, *flags):
    text = call("report", "--format", "csv", "--metric", METRIC, *flags, cwd=workspace.root).stdout
    return list(csv.reader(io.StringIO(text)))[1:-1]


def test_an_ablation_that_does_better_does_not_take_its_parent_s_row(workspace):
    store(workspace, "diffrec", LOW, hidden=16)
    ablation = store(workspace, "diffrec", HIGH, hidden=16, dropout=0.0)
    assert means(workspace) == {"diffrec": 0.2, "diffrec (dropout=0.0)": 0.4}
    assert [row["trials"] for row in rows(workspace).values()] == [1, 1]
    assert means(workspace, "--sweep", ablation.path.name[-8:]) == {"diffrec (dropout=0.0)": 0.4}


def test_nor_on_another_dataset_of_the_table(workspace):
    store(workspace, "diffrec", LOW)
    store(workspace, "diffrec", HIGH, data=DATA.model_copy(update={"name": "other", "fingerprint": "1"}), dropout=0.0)
    assert [(row[0], row[1:].index("n/a")) for row in table(workspace)] == [
        ("DiffRec", 1),
        ("DiffRec (dropout=0.0)", 0),
    ]


def test_nor_among_records_that_do_not_say_what_was_fixed(workspace):
    as_of_format_1(store(workspace, "diffrec", LOW))
    as_of_format_1(store(workspace, "diffrec", HIGH, dropout=0.0))
    assert means(workspace) == {"diffrec (dropout=0.5)": 0.2, "diffrec (dropout=0.0)": 0.4}


def test_nor_if_such_a_record_has_been_stored_again_before_the_next_sweep_comes(workspace):
    as_of_format_1(store(workspace, "diffrec", HIGH, dropout=0.0))
    (ablation,) = workspace.sweeps()
    ablation.update(ablation.record)
    with workspace.adding_rows():
        store(workspace, "diffrec", LOW)
    assert means(workspace) == {"diffrec (dropout=0.0)": 0.4, "diffrec": 0.2}


@pytest.mark.parametrize(("first", "second", "name"), [("Ours", "Ours", "Ours"), (None, "DiffRec", "diffrec")])
def test_one_name_makes_one_row_and_one_budget(workspace, first, second, name):
    store(workspace, "diffrec", LOW, first)
    store(workspace, "diffrec", HIGH, second, dropout=0.0)
    assert means(workspace) == {name: 0.4}
    assert rows(workspace)[name]["trials"] == 2


def test_one_name_does_not_join_two_models(workspace):
    store(workspace, "ease", LOW[:1])
    store(workspace, "diffrec", HIGH, "EASE")
    assert means(workspace) == {"ease": 0.2, "EASE (diffrec)": 0.4}


def test_an_inherited_row_shows_its_latest_sweep_and_says_when_its_parent_has_moved_on(workspace):
    first = store(workspace, "diffrec", LOW, "Ours")
    store(workspace, "diffrec", HIGH, "w/o", first, dropout=0.0)
    second = store(workspace, "diffrec", MIDDLE, "Ours")
    printed = call("report", cwd=workspace.root).stdout
    assert "w/o has the config of an earlier winner of Ours" in " ".join(printed.split())
    store(workspace, "diffrec", LOW, "w/o", second, at=1, dropout=0.0)
    assert means(workspace) == {"Ours": 0.3, "w/o": 0.2}
    assert call_json("report", cwd=workspace.root)["notes"] == []


@pytest.mark.parametrize(("fixed", "charged"), [({}, [2, 2, 1]), ({"lr": 5.0}, [1, 1, 0])])
def test_a_dropped_sweep_supplies_no_row_and_still_counts_for_its_own(workspace, fixed, charged):
    store(workspace, "diffrec", LOW)
    botched = store(workspace, "diffrec", HIGH, **fixed)
    workspace.add_to_ledger(botched.seed(0, 1).load(), botched.seed(0, 1))
    call("sweeps", "drop", botched.path.name, "--reason", "a bug", cwd=workspace.root)
    assert means(workspace) == {"diffrec": 0.2}
    assert [rows(workspace)["diffrec"][key] for key in ("sweeps", "trials", "looks")] == charged
    assert "was dropped (a bug)" in call("report", cwd=workspace.root).stdout
    listed = call_json("sweeps", "list", cwd=workspace.root)["sweeps"]
    assert {one["name"]: one["dropped"] for one in listed}[botched.path.name] == "a bug"


@pytest.fixture
def paper(workspace):
    ours = store(workspace, "diffrec", MIDDLE, "Ours")
    store(workspace, "diffrec", HIGH, "a=b, c", ours, dropout=0.0)
    store(workspace, "bpr-mf", LOW)
    return workspace


def test_the_reference_improves_on_its_best_rival_and_not_on_its_ablation(paper):
    (split,) = call_json("report", "--reference", "ours", cwd=paper.root)["splits"]
    found, gain = split["reference"]["test"][METRIC], MIDDLE.mean() / LOW.mean() - 1
    assert (found["best_rival"], found["improvement"], found["star"]) == ("bpr-mf", pytest.approx(gain), True)
    assert {one["name"]: one["lead"] for one in found["against"]} == {
        "a=b, c": pytest.approx(MIDDLE.mean() - HIGH.mean()),
        "bpr-mf": pytest.approx(MIDDLE.mean() - LOW.mean()),
    }
    assert table(paper, "--reference", "Ours")[-1] == ["Improv.", f"'+{100 * gain:.2f}%*"]


def test_a_reference_that_is_behind_gets_no_star(paper):
    (split,) = call_json("report", "--reference", "BPR-MF", cwd=paper.root)["splits"]
    assert not split["reference"]["test"][METRIC]["star"]
    assert " loses to its best rival, a=b, c " in split["reference"]["verdict"]


def test_order_groups_labels_and_digits(paper):
    flags = [
        "--group",
        "Mine=a=b, c",
        "--group",
        "Mine=Ours",
        "--order",
        "Ours",
        "--label",
        "a=b, c=λ=0",
        "--digits",
        3,
    ]
    assert [row[0] for row in table(paper, *flags)] == ["BPR-MF†", "Mine", "Ours", "λ=0"]
    latex = (paper.report / "table.tex").read_text()
    for part in (r"\label{tab:results-cf-standard}", r"\textit{Mine}", r"$\lambda$=0 & ", f"{100 * HIGH.mean():.3f} "):
        assert part in latex


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--reference", "Our"], "Did you mean 'Ours'?"),
        (["--order", "Ours,nobody"], "Unknown row 'nobody'"),
        (["--group", "Ours"], "HEADING=ROW"),
        (["--label", "Ours= "], "1 to 80 printable"),
        (["--metric", "ndcg@0"], "between 1 and 1,000"),
        (["--workspace", ".", "--workspace", "other"], "harness.sweeps merge"),
    ],
)
def test_a_slip_in_the_layout_is_refused(paper, flags, message):
    assert message in call("report", *flags, cwd=paper.root, status=2).stderr


def test_at_80_columns_no_word_or_figure_is_broken(paper, monkeypatch):
    flags = ["--metric", "hr@5,hr@10,hr@20,ndcg@5,ndcg@10,ndcg@20"]
    wide = call("report", *flags, cwd=paper.root).stdout
    monkeypatch.setenv("COLUMNS", "80")
    narrow = call("report", *flags, cwd=paper.root).stdout
    assert {word for word in narrow.split() if "─" not in word} == {word for word in wide.split() if "─" not in word}
    figures = [line for line in narrow.splitlines() if line.startswith(("Ours  ", "BPR-MF", "─"))]
    assert max(map(len, figures)) <= 80
    assert sum(line.count(" ± ") for line in figures) == 12
