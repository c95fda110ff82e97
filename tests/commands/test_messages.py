"""What the commands say, above all to bad input."""

import socket
import subprocess
import sys

import pytest
from joblib import cpu_count
from torch.cuda import device_count

from harness import durations
from harness.inspection.status import seconds_left
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Rules, Setup
from recommenders.errors import InputError
from tests.core.scripted import Scripted, train
from tests.datasets.samples import HEADER, ROWS
from tests.helpers import call, call_json, demo, environment, mlflow_runs, run, write_csv

COMMANDS = ["tune", "final", "train", "prepare", "catalog", "benchmark", "report", "analyze", "recommend"]
HEAVY = {"torch", "ray", "optuna", "mlflow", "pandas", "numpy", "pyarrow"}


def without(modules, name, *arguments, cwd):
    """Run a command as if these modules were not installed."""
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({sorted(modules)})); "
    script += f"runpy.run_module('harness.{name}', run_name='__main__')"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=cwd, env=environment(), capture_output=True, text=True
    )


def started(folder):
    return [path for path in folder.rglob("*") if path.name in ("sweeps", "mlflow.db")]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_nothing_heavy(name, tmp_path):
    done = without(HEAVY, name, "--help", cwd=tmp_path)
    assert (done.returncode, "--json" in done.stdout) == (0, True)


@pytest.mark.slow
def test_training_needs_neither_ray_nor_optuna_nor_mlflow(tmp_path):
    arguments = ["--model", "diffmm", "--dataset", "demo", "--max-epochs", "1", "--no-tracking"]
    done = without({"ray", "optuna", "mlflow"}, "train", *arguments, cwd=tmp_path)
    assert (done.returncode, "Best epoch 1 of 1, not converged" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model difmm --dataset demo", "Unknown model 'difmm'. Did you mean 'diffmm'?"),
        ("--model diffmm --dataset demo --set hiden=8", "Unknown setting 'hiden'. Did you mean 'hidden'?"),
        ("--model diffmm --dataset demo --set lr=fast", "Invalid setting: lr:"),
        ("--model diffmm --dataset tictok", "Did you mean 'tiktok'?"),
        ("--model diffmm --dataset beauty", "which can come from text), so it does not fit beauty"),
        ("--model diffmm --dataset demo --metric auc", "Unknown metric 'auc'"),
        ("--model diffmm --dataset demo --threads 100000", "--threads 100000 is more than"),
        ("--model diffmm --dataset demo --cpus-per-trial 9000", f"9000 CPUs, and this machine has {cpu_count()}."),
        ("--model diffmm --dataset demo --gpus-per-trial 90", f"90 GPUs, and this machine has {device_count()}."),
        ("--model diffmm --dataset demo --sampler tpee", "Did you mean 'tpe'?"),
        ("--dataset demo", "Give --model and --dataset, or --sweep"),
        ("--sweep any --max-epochs 3", "so it takes no --max-epochs"),
        ("--model diffmm --dataset demo --preset autors", "Unknown preset of diffmm 'autors'"),
        ("--model diffmm --dataset demo --space none.yaml", "none.yaml: No such file"),
    ],
)
def test_bad_input_gives_one_message_and_status_2_before_anything_starts(arguments, message, tmp_path):
    (line,) = call("tune", *arguments.split(), cwd=tmp_path, status=2).stderr.splitlines()
    assert message in line
    assert not started(tmp_path)


@pytest.mark.slow
def test_a_download_that_fails_gives_one_message_too(tmp_path):
    with socket.socket() as dead_end:  # a proxy on loopback that accepts nothing stands for "no network"
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        offline = {"https_proxy": proxy, "HTTPS_PROXY": proxy, "no_proxy": "", "NO_PROXY": ""}
        done = run("tune", "--model", "diffmm", "--dataset", "tiktok", cwd=tmp_path, status=2, **offline)
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("Downloading"))
    assert "Cannot download" in line
    assert not started(tmp_path)


def test_a_dry_run_shows_the_plan_and_starts_nothing(tmp_path):
    (tmp_path / "space.yaml").write_text("extends: diffrec\naxes: {lr: [1e-5, 1e-4], sampler: [ddim, ancestral]}")
    arguments = ["--model", "diffrec", "--dataset", "demo", "--space", "space.yaml", "--set", "steps=5", "--dry-run"]
    printed = " ".join(call("tune", *arguments, "--concurrency", 1, cwd=tmp_path).stdout.split())
    for expected in ("lr 1e-05, 0.0001 by trials", "ddim after training", "Size: 72 trainings", "30, 1 at a time"):
        assert expected in printed
    assert not started(tmp_path)


def test_final_without_a_sweep(tmp_path):
    assert "has no sweep" in call("final", cwd=tmp_path, status=2).stderr


def test_a_single_run_on_own_data_is_tracked(tmp_path):
    write_csv(tmp_path / "[bold]r.csv", [HEADER, *ROWS])
    result = call_json("train", "--model", "popularity", "--dataset", "[bold]r.csv", cwd=tmp_path)
    assert (result["epochs"], result["best_epoch"], "test" in result) == (1, 1, False)
    assert set(result["seconds"]) == {"epoch", "validation"}
    (tracked,) = mlflow_runs(tmp_path)[1]
    assert (tracked.info.status, tracked.data.metrics["score"]) == ("FINISHED", result["validation"]["ndcg@20"])


def test_prepare_says_when_counts_differ_from_the_published_ones(tmp_path):
    write_csv(tmp_path / "r.csv", [HEADER, *ROWS, ROWS[0]])
    published = "{standard: {where: '[red]the report', users: 8, items: 7, interactions: 57}}"
    (tmp_path / "shop.yaml").write_text(f"name: shop\nlayouts: [{{files: r.csv}}]\npublished: {published}")
    printed = " ".join(call("prepare", "--dataset", "shop.yaml", cwd=tmp_path).stdout.split())
    for expected in ("interactions 56 57", "Different from [red]the report: interactions.", "dropped: repeated pair 1"):
        assert expected in printed
    found = call_json("prepare", "--dataset", "shop.yaml", cwd=tmp_path)
    counts = {"users": 8, "items": 7, "interactions": 56, "train": 40, "validation": 8, "test": 8}
    assert {key: found[key] for key in counts} == counts
    assert found["fingerprint"] in printed


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("20m", 1200), ("1.5H", 5400), ("1h 30min", 5400)])
def test_durations(text, seconds):
    assert durations.seconds(text) == seconds


@pytest.mark.parametrize("text", ["20", "-5m", "0s", "5ms", "soon"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(InputError, match="not a duration"):
        durations.seconds(text)


def run_of(epochs, state):
    """Each epoch takes ten seconds, and the rules allow ten epochs."""
    setup = Setup(model="m", model_version=1, data=demo("cf").info, rules=Rules(max_epochs=10))
    curve = train(Scripted([0.1] * 10), max_epochs=10)[:epochs]
    timed = [epoch.model_copy(update={"seconds": 9, "validation_seconds": 1}) for epoch in curve]
    return Run(setup=setup, config={}, seed=0, curve=timed, state=state)


def test_the_time_left():
    assert seconds_left([run_of(2, "running")], total=3, slots=1) == 80 + 100 + 100
    assert seconds_left([run_of(4, "pruned"), run_of(1, "running")], total=5, slots=2) == (30 + 3 * 40) / 2
    assert seconds_left([run_of(4, "pruned"), run_of(6, "running")], total=2, slots=2) == 40


def test_the_time_left_goes_by_the_present_stage_and_by_the_trial_that_a_seed_repeats():
    quick = {"stage": "backbone", "final_stage": False, "seconds": 1, "validation_seconds": 0}
    backbone = [epoch.model_copy(update=quick) for epoch in run_of(10, "complete").curve]
    trial, seed = run_of(2, "interrupted"), run_of(0, "running")
    trial.curve, seed.curve = backbone + trial.curve, backbone[:3]
    assert seconds_left([trial], total=1, slots=1) == 80
    assert seconds_left([seed], total=2, slots=1, precedents=[trial]) == 107 + 110


def test_a_suite_says_each_thing_about_its_data_once(tmp_path):
    rows = (f"user{user},item{(3 * user + turn) % 11}\n" for user in range(20) for turn in range(6))
    (tmp_path / "untimed.csv").write_text("user,item\n" + "".join(rows))
    (tmp_path / "suite.yaml").write_text("{datasets: untimed.csv, scenario: cf, models: [ease, itemknn, rp3beta]}")
    assert call("benchmark", "suite.yaml", "--dry-run", cwd=tmp_path).stderr.count("no timestamps") == 1
