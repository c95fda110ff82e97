"""From a new model to a paper, on synthetic data and with real Ray: rows, lists, source, status, the archive."""

import csv
import html
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pandas as pd
import pyarrow.parquet as pq
import pytest

from harness import api
from harness.workspace.layout import Workspace
from tests.helpers import call, call_json, mlflow_runs, own_project

pytestmark = pytest.mark.slow

MODEL, ODD = "my_sequential.py:GatedSASRec", "w/o R&D_2"
SMALL = {"hidden": 16, "layers": 1, "history": 5}
SUITE = {
    "datasets": "ratings.csv",
    "scenario": "sequential",
    "trials": 2,
    "seeds": 2,
    "max_epochs": 3,
    "models": [
        "ease",
        {"name": "Ours", "model": MODEL, "set": SMALL, "space": "space.yaml"},
        {"name": ODD, "from": "Ours", "set": {"gate": False}},
        {"name": "w/o λ", "from": "Ours", "set": {"smoothing": 0}, "retune": True},
    ],
    "report": {"metrics": ["ndcg@20", "hr@50"], "reference": "Ours", "groups": {"Ablations": [ODD, "w/o λ"]}},
}


@pytest.fixture(scope="module")
def paper(tmp_path_factory, ray_session):
    folder = own_project(tmp_path_factory.mktemp("paper"))
    (folder / "space.yaml").write_text("axes: {lr: [0.01, 0.03]}")
    (folder / "suite.yaml").write_text(json.dumps(SUITE))
    call("benchmark", "suite.yaml", cwd=folder)
    call("prepare", "--dataset", "ratings.csv", "--scenario", "sequential", "--export", "split", cwd=folder)
    subprocess.run([sys.executable, "other_tool.py", "split", "other.csv"], cwd=folder, check=True)
    call("score", "--dataset", "ratings.csv", "--lists", "other.csv", "--name", "Other", "--deterministic", cwd=folder)
    report = call_json("report", cwd=folder)
    return SimpleNamespace(folder=folder, report=report, rows=rows_in(report))


@pytest.fixture
def copy(paper, tmp_path):
    return shutil.copytree(paper.folder, tmp_path / "copy")


def rows_in(report):
    (split,) = report["splits"]
    return {row["name"]: row for row in split["results"]}


def files_in(folder):
    return {path.name: path.read_bytes() for path in (folder / "runs/report").rglob("*.*")}


def edit(folder, old, new):
    source = folder / "my_sequential.py"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def test_one_ablation_inherits_the_winner_and_the_other_is_tuned_afresh(paper):
    ours, inherited, retuned = (paper.rows[name] for name in ("Ours", ODD, "w/o λ"))
    assert list(paper.rows) == ["Other", "ease", "Ours", ODD, "w/o λ"]
    assert (inherited["config"], inherited["from"], inherited["trials"]) == (
        ours["config"] | {"gate": False},
        "Ours",
        1,
    )
    assert (retuned["fixed"], retuned["from"], retuned["trials"]) == (SMALL | {"smoothing": 0}, None, 2)
    assert len({row["test"]["ndcg@20"]["mean"] for row in paper.rows.values()}) == 5
    assert all(list(row["test"]) == SUITE["report"]["metrics"] for row in paper.rows.values())
    assert paper.report["splits"][0]["reference"]["name"] == "Ours"


def test_a_name_stays_text_in_every_format(paper):
    files = {name: content.decode("utf-8-sig", "replace") for name, content in files_in(paper.folder).items()}
    assert all(r"w/o R\&D\_2" in files[name] for name in ("table.tex", "details.tex", "appendix.tex", "report.md"))
    assert html.escape(ODD) in files["report.html"]
    assert ODD not in files["report.html"]
    assert ODD in {row["name"] for row in csv.DictReader(io.StringIO(files["cells.csv"]))}


def test_the_appendix_has_every_range_and_every_value(paper):
    appendix, config = files_in(paper.folder)["appendix.tex"].decode(), paper.rows["Ours"]["config"]
    ours = appendix.partition("Settings of Ours")[2].partition(r"\end{table*}")[0]
    assert rf"lr & 0.01, 0.03 & {config['lr']} \\" in ours
    assert ours.count("& fixed &") == len(config) - 1
    assert "Compute spent on" in appendix


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_table_and_the_appendix_compile(copy):
    folder = copy / "runs/report"
    subprocess.run(["pdflatex", "-halt-on-error", "preview.tex"], cwd=folder, check=True, capture_output=True)
    shown = subprocess.check_output(["pdftotext", "-layout", "preview.pdf", "-"], cwd=folder, text=True)
    assert all(part in shown for part in ("w/o R&D", "Improv.", "Settings of Ours"))


def test_a_model_s_own_lists_give_its_figures_to_the_digit(paper, copy):
    for seed in (1, 2):
        call("recommend", "--name", ODD, "--as-tested", "--k", 50, "--seed", seed, "--output", f"{seed}.csv", cwd=copy)
    call("score", "--dataset", "ratings.csv", "--name", "Back", "--lists", "1.csv", "2.csv", cwd=copy)
    rows = rows_in(call_json("report", "--metric", "ndcg@20,hr@50,mrr@5,recall@3", cwd=copy))
    back, own = ({metric: one["values"] for metric, one in rows[name]["test"].items()} for name in ("Back", ODD))
    assert back == own
    assert len(own) == 4
    assert rows[ODD]["looks"] == paper.rows[ODD]["looks"] == 4  # a second look for each seed gave hr@50


def test_check_ins_come_back_to_the_digit_too(tmp_path, ray_session):
    call("tune", "--model", "visit-count", "--dataset", "demo", "--trials", 1, cwd=tmp_path)
    (final,) = call_json("final", cwd=tmp_path)["results"]
    call("recommend", "--as-tested", "--output", "top.parquet", cwd=tmp_path)
    flags = ["--dataset", "demo", "--name", "Back", "--deterministic", "--lists"]
    assert call_json("score", *flags, "top.parquet", cwd=tmp_path)["test"] == final["test"]
    pd.read_parquet(tmp_path / "top.parquet").query("query == 1").drop(columns="query").to_csv(tmp_path / "first.csv")
    assert "has no column query" in call("score", *flags, "first.csv", cwd=tmp_path, status=2).stderr


def test_the_archive_alone_gives_the_same_report_and_holds_no_rows(paper, copy, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    call("archive", empty / "paper.zip", cwd=copy)
    rebuilt = call_json("report", "--archive", "paper.zip", cwd=empty)
    assert rebuilt | {"files": None} == paper.report | {"files": None}
    assert files_in(empty) == files_in(paper.folder)

    with zipfile.ZipFile(empty / "paper.zip") as archive:
        names = archive.namelist()
        (source,) = (name for name in names if name.endswith(".py"))
        assert archive.read(source) == (copy / "my_sequential.py").read_bytes()
        assert not [name for name in names if name.startswith("runs/data") or name.endswith(".safetensors")]
        tables = [pq.read_table(io.BytesIO(archive.read(name))) for name in names if name.endswith(".parquet")]
        assert len(tables) == 8
        assert all("top" not in table.column_names and table["user"][0].as_py() == 0 for table in tables)
        assert not [name for name in names if name.endswith("run.json") and b'"host"' in archive.read(name)]
    call("archive", empty / "paper.zip", "--with-data", cwd=copy)
    assert any(name.endswith("arrays.safetensors") for name in zipfile.ZipFile(empty / "paper.zip").namelist())


def test_neither_an_archive_nor_a_plain_report_runs_the_code_that_it_names(copy):
    record = json.loads((copy / "runs/suite.json").read_text())
    record["style"]["metrics"].append("my_parts.py:precision")
    (copy / "runs/suite.json").write_text(json.dumps(record))
    for name in ("my_sequential.py", "my_parts.py"):
        (copy / name).write_text("open('ran', 'w')")
    call("archive", "paper.zip", cwd=copy)
    call("report", "--archive", "paper.zip", cwd=copy)
    call("report", "--archive", "paper.zip", "--metric", "my_parts.py:precision", cwd=copy, status=2)
    assert not (copy / "ran").exists()


def test_an_archive_replaces_no_other_file_and_a_broken_one_is_refused(copy):
    (copy / "thesis.zip").write_text("years of work")
    assert "is not an earlier archive" in call("archive", "thesis.zip", cwd=copy, status=2).stderr
    assert "Cannot open the archive" in call("report", "--archive", "thesis.zip", cwd=copy, status=2).stderr


def test_an_edited_docstring_orphans_nothing(paper, copy):
    edit(copy, "A new sequential", "A novel sequential")
    edit(copy, "    gate: bool", '    """Its settings."""\n\n    gate: bool')
    looks = Workspace(copy).looks()
    assert rows_in(call_json("benchmark", "suite.yaml", cwd=copy)["report"]) == paper.rows
    assert Workspace(copy).looks() == looks
    assert call("recommend", "--name", "Ours", "--k", 1, cwd=copy).stdout


def test_a_real_edit_shows_its_diff_until_it_is_accepted(paper, copy):
    edit(copy, "Field(0.1,", "Field(0.10, title='',")
    sweep = paper.rows["Ours"]["sweep"]
    refused = call("final", "--name", "Ours", cwd=copy, status=2).stderr
    for text in (refused, call("sweeps", "diff", sweep, cwd=copy).stdout):
        assert "+    smoothing: float = Field(0.10, title='', ge=0, lt=1)" in text
    call("sweeps", "accept-edit", sweep, "--reason", "only a title", cwd=copy)
    report = call_json("benchmark", "suite.yaml", cwd=copy)["report"]
    assert rows_in(report) == paper.rows
    assert "an edit to the source of Ours was declared harmless (only a title)" in " ".join(report["notes"])


def test_tune_names_a_row_takes_over_a_winner_and_starts_afresh_after_a_drop(paper, copy):
    flags = ["--from", "Ours", "--set", "layers=2", "--name", "deeper"]
    first = call_json("tune", *flags, cwd=copy)
    assert first["best"]["config"] == paper.rows["Ours"]["config"] | {"layers": 2}
    assert call_json("tune", *flags, cwd=copy)["sweep"] == first["sweep"]
    call("sweeps", "drop", first["sweep"], cwd=copy)
    second = call_json("tune", *flags, cwd=copy)
    assert (second["sweep"] != first["sweep"], second["best"]["inherited_from"]) == (True, None)
    call("tune", "--sweep", second["sweep"], "--name", "Deeper still", cwd=copy)
    assert [one["name"] for one in call_json("final", "--name", "deeper still", "--seeds", 1, cwd=copy)["results"]] == [
        "Deeper still"
    ]


def test_set_alone_makes_a_row_of_its_own_even_at_the_default_of_an_axis(paper, copy):
    ease = ["--model", "ease", "--dataset", "ratings.csv", "--scenario", "sequential", "--max-epochs", 3]
    (setting, default), *_ = api.train("ease", "demo", tracking=False, workspace=copy).config.items()
    call("tune", *ease, "--set", f"{setting}={default}", cwd=copy)
    call("final", "--model", "ease", cwd=copy)
    rows = rows_in(call_json("report", "--model", "ease", cwd=copy))
    assert list(rows) == ["ease", f"ease ({setting}={default})"]
    assert rows["ease"]["sweep"] == paper.rows["ease"]["sweep"]


def test_status_counts_what_is_done_and_estimates_the_rest(paper, copy):
    done = call_json("status", cwd=copy)
    assert ({row["state"] for row in done["rows"]}, done["seconds_left"]) == ({"done"}, 0)

    sweeps = {sweep.record.name: sweep for sweep in Workspace(copy).sweeps()}
    shutil.rmtree(sweeps[ODD].path)
    for part in ("finals", "trials/0001"):
        shutil.rmtree(sweeps["Ours"].path / part)
    sweeps["Ours"].final_record.unlink()
    with sweeps["Ours"].locked():
        rows = {row["name"]: row for row in call_json("status", cwd=copy)["rows"]}
    assert (rows["Ours"]["state"], rows["Ours"]["trials"], rows["Ours"]["trials_wanted"]) == ("tuning", 1, 2)
    assert rows["Ours"]["seconds_left"] == pytest.approx(
        3 * sweeps["Ours"].trials()[0].seconds
    )  # a trial and two seeds
    assert rows[ODD]["state"] == "waiting"
    assert "2 of 4 done, about " in call("status", cwd=copy).stdout


def test_a_setting_is_plotted_on_validation_without_a_look(paper, copy):
    looks = Workspace(copy).looks()
    flags = ["--setting", "smoothing", "--values", "0.9,0.1", "--name", "Ours", "--seeds", 1, "--metric", "ndcg@20"]
    ((panel,),) = (study["panels"] for study in call_json("analyze", "setting", *flags, cwd=copy)["studies"])
    tuned, other = (value["mean"] for value in panel["series"][0]["values"])
    (sweep,) = (one for one in Workspace(copy).sweeps() if one.record.name == "Ours")
    assert (panel["points"], tuned) == (["0.1", "0.9"], sweep.final().validation["ndcg@20"].values[0])
    assert (other != tuned, Workspace(copy).looks()) == (True, looks)

    (study,) = call_json("analyze", "setting", *flags, "--on-test", cwd=copy)["studies"]
    first_seed = paper.rows["Ours"]["test"]["ndcg@20"]["values"][0]
    assert study["panels"][0]["series"][0]["values"][0]["mean"] == pytest.approx(first_seed, rel=1e-12)
    assert len(Workspace(copy).looks()) == len(looks) + 1


def test_groups_by_history_length_add_up_to_the_whole(paper, copy):
    (study,) = call_json("analyze", "history-length", "--seeds", 2, "--metric", "ndcg@20", cwd=copy)["studies"]
    (panel,) = study["panels"]
    counts = [int(point.partition("(")[2].rstrip(")")) for point in panel["points"]]
    lengths = (
        pd.concat(pd.read_csv(copy / f"split/{part}.csv") for part in ("train", "validation")).groupby("user").size()
    )
    assert counts[0] == (lengths <= int(panel["points"][0].split()[-2])).sum()
    ours = next(series["values"] for series in panel["series"] if series["label"] == "Ours")
    whole = sum(count * value["mean"] for count, value in zip(counts, ours, strict=True)) / len(lengths)
    assert whole == pytest.approx(paper.rows["Ours"]["test"]["ndcg@20"]["mean"])


def test_a_new_user_with_a_known_user_s_history_gets_that_user_s_list(paper, monkeypatch):
    monkeypatch.chdir(paper.folder)
    rows = pd.concat(pd.read_csv(f"split/{part}.csv", dtype=str) for part in ("train", "validation", "test"))
    winner, history = api.load(name="Ours"), rows.query("user == '00003'")["item"]
    assert list(winner.recommend(history=history, k=5)["item"]) == list(winner.recommend("00003", k=5)["item"])
    assert (
        "has no item 'x'" in call("recommend", "--model", "ease", "--history", "x", cwd=paper.folder, status=2).stderr
    )


def test_the_printed_link_names_a_view_of_the_trials_scores_even_after_the_experiment_is_deleted(paper, copy):
    client, _ = mlflow_runs(copy)
    client.delete_experiment(client.get_experiment_by_name("ratings.csv").experiment_id)
    printed = call("tune", "--sweep", paper.rows["Ours"]["sweep"], cwd=copy).stdout
    number, key = re.search(
        r"http://127.0.0.1:5000/#/experiments/(\d+)/runs\?viewStateShareKey=(\w+)", printed
    ).groups()
    tags = client.get_experiment(number).tags
    view = json.loads(tags[f"mlflow.sharedViewState.{key}"])
    shown = client.search_runs([number], view["searchFilter"], order_by=[f"{view['orderByKey']} DESC"])
    (sweep,) = (one for one in Workspace(copy).sweeps() if one.record.name == "Ours")
    scores = sorted((trial.score for trial in sweep.trials()), reverse=True)
    assert [run.data.metrics["score"] for run in shown] == scores
    assert {"metrics.`score`", "params.`lr`"} <= set(view["selectedColumns"])
    assert tags["mlflow.note.content"].startswith("Ours is best on ratings.csv")
    assert client.get_run(key).inputs.dataset_inputs[0].dataset.digest == sweep.record.setup.data.fingerprint
