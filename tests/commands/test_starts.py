"""A new sweep starts from what the workspace and the harness know."""

import pytest

from harness.experiments.knowledge import known_configs
from harness.experiments.resolving import resolve_sweep
from harness.requests import DataRequest
from harness.sweep_requests import NewSearch
from harness.workspace.layout import Workspace
from tests.commands.inline import call, call_json

MODEL = """
from recommenders import api

class Config(api.ModelConfig):
    power: float = 1.0

class Mine(api.Recommender):
    config_class = Config
    scenarios = ("cf",)

    def __init__(self, config, data):
        super().__init__(config, data)
        rows = data.histories.dense(data.item_count)
        self.similar = (rows.T @ rows) / (1 + rows.sum(0)) ** config.power

    def stages(self):
        return [api.Stage("fit", [api.Step(lambda: None)], api.After(1))]

    def score(self, queries):
        return queries.histories.dense(self.data.item_count) @ self.similar
"""
CHILD = """
class Child(Mine):
    def score(self, queries):
        return super().score(queries).sqrt()
"""


def tune(folder, *flags, model="mine.py:Mine", trials=5):
    flags = ["--model", model, "--dataset", "demo", "--space", "space.yaml", "--trials", trials, *flags]
    return call_json("tune", *flags, cwd=folder)


def origins(swept):
    return [trial["origin"] for trial in swept["trials"]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    (tmp_path / "space.yaml").write_text("axes: {power: {low: 0, high: 2}}")
    return tmp_path


def test_after_an_edit_the_best_configs_that_differ_are_trained_afresh_and_the_appendix_says_so(folder):
    (folder / "space.yaml").write_text("axes: {power: [0.2, 0.4, 0.6, 0.8]}")
    before = tune(folder, trials=4)
    assert origins(before) == ["sampler"] * 4
    best, *others = sorted(before["trials"], key=lambda trial: -trial["score"])
    best_unlike_it = next(one for one in others if abs(one["config"]["power"] - best["config"]["power"]) > 0.3)
    (folder / "mine.py").write_text(MODEL.replace("(1 + rows", "(30 + rows"))

    after = tune(folder, trials=3)
    assert origins(after) == ["workspace"] * 2 + ["sampler"]
    for start, earlier in zip(after["trials"], [best, best_unlike_it], strict=False):
        assert start["config"] == earlier["config"]
        assert start["start"]["name"] == f"{before['sweep']}:{earlier['number']}"
        assert start["score"] != earlier["score"]

    call("final", "--sweep", after["sweep"], "--seeds", 1, cwd=folder)
    call("report", cwd=folder)
    appendix = (folder / "runs/report/appendix.tex").read_text("utf-8")
    assert "2 from earlier sweeps in this workspace. They were chosen on demo, so demo was a source." in appendix


def test_a_subclass_starts_from_its_parent_and_a_cold_sweep_from_nothing(folder):
    parent = tune(folder, trials=3)
    (folder / "child.py").write_text("from mine import Mine\n" + CHILD)
    child = tune(folder, model="child.py:Child", trials=1)
    assert child["trials"][0]["config"] == parent["best"]["config"]
    assert origins(child) == ["workspace"]

    cold = tune(folder, "--cold", trials=2)
    assert cold["sweep"] != parent["sweep"]
    assert origins(cold) == ["sampler"] * 2
    assert origins(call_json("tune", "--sweep", cold["sweep"], "--trials", 3, cwd=folder)) == ["sampler"] * 3


def test_an_ablation_of_another_class_starts_from_its_row(folder):
    row = tune(folder, "--name", "Ours", trials=3)
    (folder / "other.py").write_text(MODEL.replace("Mine", "Other"))
    models = """
      - {name: Ours, model: mine.py:Mine}
      - {name: Ablated, from: Ours, model: other.py:Other, retune: true}
    """
    (folder / "suite.yaml").write_text(f"datasets: demo\nspace: space.yaml\ntrials: 3\nseeds: 1\nmodels:{models}")
    call("benchmark", "suite.yaml", cwd=folder)
    (ablated,) = [sweep for sweep in Workspace(folder).sweeps() if sweep.record.name == "Ablated"]
    assert ablated.trials()[0].start.name == f"{row['sweep']}:{row['best']['number']}"


def test_a_damaged_record_of_an_earlier_sweep_does_not_stop_a_new_one(folder):
    tune(folder, trials=1)
    (earlier,) = Workspace(folder).sweeps()
    earlier.trial(0).record.write_text("{")
    (folder / "mine.py").write_text(MODEL.replace("(1 + rows", "(30 + rows"))
    assert origins(tune(folder, trials=1)) == ["sampler"]


def test_a_built_in_model_starts_from_its_shipped_configs_on_the_paper_s_grid(tmp_path):
    swept = call_json("tune", "--model", "ease", "--dataset", "demo", "--trials", 2, cwd=tmp_path)
    reference, start = swept["trials"]
    assert reference["origin"] == "reference"
    assert start["origin"] == "tuned"
    (sweep,) = Workspace(tmp_path).sweeps()
    assert start["config"]["l2"] in sweep.record.spec.axes["l2"]


def test_a_control_starts_from_its_model_and_not_the_reverse(tmp_path):
    flags = ["--model", "diffrec", "--dataset", "demo", "--trials", 1, "--max-epochs", 1, "--set", "hidden=8"]
    model = call_json("tune", *flags, cwd=tmp_path)["sweep"]
    control = call_json("tune", *flags, "--control", cwd=tmp_path)["sweep"]
    workspace = Workspace(tmp_path)

    def sources(name):
        (sweep,) = [one for one in workspace.sweeps() if one.path.name == name]
        return [one.start.name for one in known_configs(workspace, sweep.record) if one.start.kind == "workspace"]

    assert sources(control) == [f"{model}:0"]
    assert sources(model) == []


def test_no_start_comes_from_another_split_of_the_same_data(folder):
    tune(folder, trials=1)
    assert origins(tune(folder, "--protocol", "{split: {by: user-random}}", trials=1)) == ["sampler"]


def test_other_real_data_comes_before_what_ships_and_the_demo_after_it(tmp_path, data_dir):
    flags = ["--model", "ease", "--trials", 1, "--data-dir", data_dir]
    call("tune", *flags, "--dataset", "ml-100k", cwd=tmp_path)
    call("tune", *flags, "--dataset", "demo", cwd=tmp_path)
    workspace = Workspace(tmp_path, data_dir)
    record = resolve_sweep(workspace, NewSearch("ease", DataRequest("ml-1m", data_dir))).record
    first, second, *_, last = ((one.start.kind, one.start.datasets) for one in known_configs(workspace, record))
    assert (first, second, last) == (("workspace", ["ml-100k"]), ("tuned", ["ml-1m"]), ("workspace", ["demo"]))
