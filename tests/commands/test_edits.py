"""After an edit, no report shows the earlier code's results as today's."""

import json
import shlex
import shutil

import pytest

from harness.workspace.layout import Workspace
from tests.commands.inline import INLINE, call, call_json
from tests.helpers import ROOT, run, run_json

OWN_SUITE = """
datasets: demo
trials: 1
seeds: 2
max_epochs: 3
controls: true
models:
  - {name: Ours, model: my_models.py:TasteDiffusion, set: {hidden: 8}}
  - {name: Plain, from: Ours, set: {dropout: 0}}
"""
WRAPPER = '''
import torch
from recommenders import api

class Solver:
    """Like an authors' script, it is no module of the model."""

    def __init__(self, items):
        self.similar = torch.randn(items, items)

class Theirs(api.Recommender):
    config_class = api.ModelConfig
    scenarios = ("cf",)

    def __init__(self, config, data):
        super().__init__(config, data)
        self.solver = Solver(data.item_count)

    def stages(self):
        return [api.Stage("fit", [api.Step(self.fit)], api.After(1))]

    def fit(self):
        rows = self.data.histories.dense(self.data.item_count)
        self.solver.similar = rows.T @ rows

    def score(self, queries):
        return queries.histories.dense(self.data.item_count) @ self.solver.similar

class WithScoringAxis(Theirs):
    affects = {"power": api.SCORING}

    class config_class(api.ModelConfig):
        power: float = 1.0
'''


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def rows_of(report):
    return {result["name"]: result for result in report["splits"][0]["results"]}


def follow(command, folder):
    """Run a command that a report has printed."""
    for part in command.split(" && "):
        _, _, module, *arguments = shlex.split(part)
        call(module.removeprefix("harness."), *arguments, cwd=folder)


@pytest.mark.slow
def test_what_an_edit_has_made_stale_is_marked_or_left_out_until_it_is_redone(tmp_path):
    shutil.copy(ROOT / "examples/my_models.py", tmp_path)
    (tmp_path / "suite.yaml").write_text(OWN_SUITE)
    call("benchmark", "suite.yaml", cwd=tmp_path)
    call("analyze", "long-tail", "--name", "Ours", "--seeds", 2, cwd=tmp_path)
    assert not any(row["stale"] for row in rows_of(call_json("report", cwd=tmp_path)).values())

    edit(tmp_path / "my_models.py", "torch.tanh(", "F.gelu(")
    assert [row["state"] for row in call_json("status", cwd=tmp_path)["rows"]] == ["stale"] * 3
    cells = call_json("benchmark", "suite.yaml", "--dry-run", cwd=tmp_path)["cells"]
    assert all("has changed since" in cell["stale"] for cell in cells)
    rows = rows_of(call_json("report", cwd=tmp_path))
    assert all(row["stale"] for row in rows.values())

    follow(rows["Ours"]["settle"][0], tmp_path)
    report = call_json("report", cwd=tmp_path)
    rows, latex = rows_of(report), (tmp_path / "runs/report/table.tex").read_text()
    assert {name for name, row in rows.items() if row["stale"]} == {"Plain", "Ours w/o diffusion"}
    assert report["splits"][0]["controls"] == []
    assert {line.partition(" &")[0] for line in latex.splitlines() if r"\P}$ &" in line or r"\P\ddagger" in line} == {
        "Plain",
        r"Ours w/o diffusion$^{\dagger}$",
    }
    assert f"{rows['Plain']['sweep']} -{{}}-redo" in latex
    assert "Long tail" not in (tmp_path / "runs/report/report.html").read_text()
    call("archive", "paper.zip", cwd=tmp_path)
    assert call_json("report", "--archive", "paper.zip", cwd=tmp_path) == report

    (study,) = (note for note in report["notes"] if "study is left out" in note)
    for command in (rows["Plain"]["settle"][0], rows["Ours w/o diffusion"]["settle"][0], study.split("`")[1]):
        follow(command, tmp_path)
    report = call_json("report", cwd=tmp_path)
    assert not any(row["stale"] for row in rows_of(report).values())
    assert len(report["splits"][0]["controls"]) == 1
    assert "Long tail" in (tmp_path / "runs/report/report.html").read_text()
    assert [row["state"] for row in call_json("status", cwd=tmp_path)["rows"]] == ["done"] * 3


def test_a_model_with_state_outside_its_state_dict_never_meets_test(tmp_path):
    (tmp_path / "theirs.py").write_text(WRAPPER)
    model = ["--model", "theirs.py:Theirs", "--dataset", "demo"]
    said = call("train", *model, "--test", "--no-tracking", cwd=tmp_path, status=1).stderr
    assert "Something that it learns is not in its state dict" in said
    call("tune", *model, cwd=tmp_path)
    assert "not in its state dict" in call("final", "--seeds", 2, cwd=tmp_path, status=1).stderr
    assert Workspace(tmp_path).looks() == []

    (tmp_path / "space.yaml").write_text("axes: {power: [1, 2]}")
    model[1] = "theirs.py:WithScoringAxis"
    (trial,) = call_json("tune", *model, "--space", "space.yaml", cwd=tmp_path, status=1)["trials"]
    assert "not in its state dict" in trial["cause"]


@pytest.mark.slow
def test_an_edit_to_built_in_code_counts_only_if_it_changes_a_result(tmp_path):
    checkout, folder = tmp_path / "checkout", tmp_path / "work"
    for part in ("harness", "recommenders", "data", "search_spaces"):
        shutil.copytree(ROOT / part, checkout / part)
    folder.mkdir()
    (folder / "ours.py").write_text("from recommenders import api\nclass Ours(api.models.Ease): pass")
    suite = {"datasets": "demo", "trials": 1, "models": ["ease", "ours.py:Ours", "rp3beta"]}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    place = {"cwd": folder, "PYTHONPATH": str(checkout)}

    def results():
        return rows_of(run_json("benchmark", "suite.yaml", *INLINE, **place)["report"])

    first, ease = results(), checkout / "recommenders/baselines/ease.py"
    ease.write_text(f"{ease.read_text()}\nUNUSED = 1\n")
    assert results() == first

    ease.write_text(f"{ease.read_text()}\nrank = Ease.scorer\nEase.scorer = lambda self: lambda q: -rank(self)(q)\n")
    assert {row["name"] for row in run_json("status", **place)["rows"] if row["stale"]} == {"ease", "ours.py:Ours"}
    stale = {name: row["stale"] for name, row in rows_of(run_json("report", **place)).items()}
    assert stale == {"ease": True, "ours.py:Ours": True, "rp3beta": False}
    assert "+rank = Ease.scorer" in run("sweeps", "diff", first["ease"]["sweep"], **place).stdout
    negated = results()
    assert negated["rp3beta"]["sweep"] == first["rp3beta"]["sweep"]
    for name in ("ease", "ours.py:Ours"):
        assert negated[name]["test"]["hr@20"]["mean"] < first[name]["test"]["hr@20"]["mean"] / 5
        assert not negated[name]["stale"]
