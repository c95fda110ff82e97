"""A model's own loop, the parts of a loss, and what a slip in a model shows. The data is the synthetic demo."""

import shutil
import subprocess
import sys

import pytest
import torch
from torch import nn

from harness.training.epochs import Updater
from harness.training.rehearsals import finish, scores, start
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Rules
from recommenders import api, plugins
from tests.commands.inline import call, call_json
from tests.core.scripted import Scripted, train
from tests.helpers import ROOT, mlflow_runs

LOOP = "their_loop.py:Autoencoder"
MODELS = """
import torch
from recommenders import api
import their_loop

class Plain(api.Recommender):
    config_class, scenarios, batches = api.GradientConfig, ("cf",), api.user_rows

    def __init__(self, config, data):
        super().__init__(config, data)
        self.layer = torch.nn.Linear(data.item_count, data.item_count)

    def terms(self, batch):
        return self.layer(batch.rows).sub(batch.rows).square().mean(), self.layer.weight.abs().mean()

    def loss(self, batch):
        return sum(self.terms(batch))

    def score(self, queries):
        return self.layer(queries.histories.dense(self.data.item_count))

class Parts(Plain):
    def loss(self, batch):
        fit, size = self.terms(batch)
        return {"fit": fit, "size_loss": size, "off": 0}

class WithTotal(Plain):
    def loss(self, batch):
        fit, size = self.terms(batch)
        return {"loss": fit + size, "fit": fit, "size": size}

class Field(Plain):
    def loss(self, batch):
        return self.layer(batch.x).mean()

class Vector(Plain):
    def loss(self, batch):
        return self.layer(batch.rows).sum(1)

class Detached(Plain):
    def loss(self, batch):
        return self.layer(batch.rows).mean().item()

class Width(Plain):
    def score(self, queries):
        return self.layer(queries.histories.dense())

class Shapes(Plain):
    def terms(self, batch):
        return self.layer(batch.rows[:, 1:])

class Random(Plain):
    def score(self, queries):
        return super().score(queries) + torch.rand(len(queries), self.data.item_count)

class Forgetful(their_loop.Autoencoder):
    def stages(self):
        (stage,) = super().stages()
        stage.epoch[0].load_state_dict = lambda state: None
        return [stage]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples/their_loop.py", tmp_path)
    (tmp_path / "own.py").write_text(MODELS)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plugins.forget()


@pytest.mark.parametrize(("name", "is_exact"), [(LOOP, True), ("own.py:Forgetful", False)])
def test_a_trainer_goes_on_bit_for_bit_from_its_state_dict(folder, name, is_exact):
    unbroken, broken = finish(start(name, epochs=4)), start(name, epochs=4)
    while not broken.done:
        broken.save_checkpoint(folder / "checkpoint")
        broken = start(name, epochs=4)
        broken.load_checkpoint(folder / "checkpoint")
        broken.advance()
    assert list(unbroken.curve[0].figures) == ["train_loss"]
    assert torch.equal(scores(broken), scores(unbroken)) == is_exact
    assert ([one.figures for one in broken.curve] == [one.figures for one in unbroken.curve]) == is_exact


class Counting(api.Trainer):
    def __init__(self, model, losses):
        self.model, self.losses = model, iter(losses)

    def train_epoch(self):
        assert torch.is_grad_enabled()
        assert self.model.training
        self.model.count()
        return next(self.losses, None)

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_a_trainer_stops_on_validation_or_on_its_loss_and_the_best_weights_return():
    model = Scripted([0.1, 0.1, 0.3, 0.6, 0.2, 0.1, 0.1, 0.1])
    first = api.Stage("first", [Counting(model, [{"a": 1, "b": 4.0}, 2.0, 3.0])], api.OnLoss(patience=1))
    model.stages = lambda: [first, api.Stage("last", [Counting(model, [])], api.OnValidation())]
    curve = train(model, patience=2)
    assert curve[0].figures == {"first_loss": 5, "first_a_loss": 1, "first_b_loss": 4}
    assert [(epoch.stage, epoch.stop) for epoch in curve if epoch.stop] == [("first", "patience"), ("last", "patience")]
    assert model.epoch == 4
    with pytest.raises(ValueError, match="must return that"):
        train(model)  # the first trainer has no loss left


@pytest.mark.parametrize("name", ["own.py:Parts", "own.py:WithTotal"])
def test_a_loss_in_parts_trains_as_their_sum_does_and_each_part_is_a_curve(folder, name):
    plain, parts = (finish(start(one, batch_size=64)) for one in ("own.py:Plain", name))
    assert torch.equal(scores(parts), scores(plain))
    figures = parts.curve[-1].figures
    assert figures["train_loss"] == pytest.approx(plain.curve[-1].figures["train_loss"])
    assert figures["train_loss"] == pytest.approx(figures["train_fit_loss"] + figures["train_size_loss"])


def test_the_parts_of_a_loss_are_not_read_from_the_device():
    weight = nn.Parameter(torch.ones(3, device="meta"))  # reading a value of such a tensor raises
    objective = api.Objective("fit", lambda _: {"a": weight.sum(), "b": weight.mean(), "off": 0.0}, [weight], lr=1)
    updater = Updater(objective, torch.optim.SGD, Rules())
    for _ in range(2):
        updater.update(None)
    assert list(updater.totals) == ["fit_loss", "fit_a_loss", "fit_b_loss", "fit_off_loss"]
    assert updater.totals["fit_a_loss"].is_meta


@pytest.mark.parametrize(
    ("name", "shown", "cause"),
    [
        ("Field", ["batch.x"], "has no attribute 'x' (own.py, line 34). Its fields are users, rows"),
        ("Vector", [], "the loss from loss() (own.py, line 37) must be a scalar, but has the shape ("),
        ("Detached", [], "has no gradient. Look for .item()"),
        ("Width", ["dense()"], "'width' (own.py, line 46). dense(width): Binary rows, (rows, width), usually as wide"),
        ("Shapes", ["self.terms(batch)", "rows[:, 1:]"], "cannot be multiplied"),
    ],
)
def test_train_shows_the_user_s_frames_and_a_plain_cause(folder, name, shown, cause):
    said = call("train", "--model", f"own.py:{name}", "--dataset", "demo", "--no-tracking", cwd=folder, status=1).stderr
    assert cause in said
    assert all(line in said for line in shown)
    assert said.count('File "') == said.count('own.py", line') == len(shown)
    (log,) = folder.glob("runs/single/*/output.log")
    assert str(log) in said
    assert "loop.py" in log.read_text()


@pytest.mark.slow
def test_the_contract_names_a_random_scorer_and_blames_nothing_else(folder):
    source = "from harness.contract import Contract\nclass TestIt(Contract):\n    models = 'own.py:Random'\n"
    (folder / "test_it.py").write_text(source)
    words = [sys.executable, "-m", "pytest", "-q", "-k", "not learns"]
    printed = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False).stdout
    assert "its scores are random. In scoring" in printed
    assert "1 failed" in printed
    assert "state dict" not in printed


@pytest.mark.slow
def test_a_sweep_shows_a_slip_and_mirrors_the_parts_of_a_loss(folder):
    brief = ["--dataset", "demo", "--trials", 1, "--max-epochs", 2]
    done = call("tune", "--model", "own.py:Field", *brief, cwd=folder, status=1)
    assert "(own.py, line 34). Its fields are users, rows" in done.stdout
    ending = Workspace(folder).sweeps()[0].trial(0).log.read_text().partition("In your code:")[2]
    assert ending.count('File "') == ending.count("batch.x") == 1
    call_json("tune", "--model", "own.py:Parts", *brief, cwd=folder)
    client, runs = mlflow_runs(folder)
    (trial,) = (run for run in runs if "train/train_fit_loss" in run.data.metrics)
    assert len(client.get_metric_history(trial.info.run_id, "train/train_size_loss")) == 2
