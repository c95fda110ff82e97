"""--precision and --compile: they change the arithmetic, and stay with the result."""

import shutil

import pytest
import torch

from harness import api
from harness.workspace.folders import RunFolder
from harness.workspace.layout import Workspace
from tests.commands.inline import call, call_json
from tests.core.scripted import Scripted, train
from tests.helpers import mlflow_runs

SMALL = ["--model", "diffrec", "--dataset", "demo", "--set", "hidden=16", "--set", "steps=2", "--max-epochs", 3]


def losses(folder, *flags):
    run = RunFolder(folder / call_json("train", *flags, "--no-tracking", cwd=folder)["folder"]).load()
    return [epoch.figures["train_loss"] for epoch in run.curve]


def test_bf16_is_an_approximation_that_is_recorded_reported_and_replayed(tmp_path):
    exact, rough = losses(tmp_path, *SMALL), losses(tmp_path, *SMALL, "--precision", "BF16")
    assert rough != exact
    assert rough == pytest.approx(exact, rel=0.02)

    call("tune", *SMALL, "--precision", "bf16", "--trials", 1, cwd=tmp_path)
    call("final", "--seeds", 1, cwd=tmp_path)
    (result,) = call_json("report", cwd=tmp_path)["splits"][0]["results"]
    assert (result["precision"], result["compile"]) == ("bf16", False)
    assert "(trained in bf16)" in (tmp_path / "runs/report/report.md").read_text()
    assert {run.data.params["precision"] for run in mlflow_runs(tmp_path)[1]} == {"bf16"}
    config = Workspace(tmp_path).sweeps()[0].final_config
    assert losses(tmp_path, "--model", "diffrec", "--dataset", "demo", "--config", config) == rough


def test_an_unknown_precision_is_refused(tmp_path):
    assert "bf16" in call("train", *SMALL, "--precision", "fp16", cwd=tmp_path, status=2).stderr
    with pytest.raises(api.InputError, match="precision"):
        api.train("diffrec", "demo", precision="half", workspace=tmp_path)


@pytest.mark.parametrize(("precision", "expected"), [("float32", 0), ("tf32", 2)])
def test_a_gpu_may_use_tf32_only_when_asked_and_only_in_an_epoch(precision, expected):
    def modes():
        return [torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision]

    model, before = Scripted([0.5]), modes()
    model.count = lambda: {"tf32": modes().count("tf32")}
    assert train(model, max_epochs=1, precision=precision)[0].figures["tf32"] == expected
    assert modes() == before


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="compiling for a CPU needs g++")
def test_a_compiled_model_without_random_draws_trains_as_the_plain_one(tmp_path):
    flags = ["--model", "bpr-mf", "--dataset", "demo", "--set", "lr=0.03", "--max-epochs", 3]
    graphs = torch._dynamo.utils.counters["stats"]
    plain, before = losses(tmp_path, *flags), graphs["unique_graphs"]
    assert losses(tmp_path, *flags, "--compile") == pytest.approx(plain, rel=1e-4)
    assert graphs["unique_graphs"] > before
