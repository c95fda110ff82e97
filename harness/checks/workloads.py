"""The check's two larger steps: a sweep whose trials share the device, and a timed epoch of a real size."""

import importlib.util
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Literal

import torch

from harness.checks.findings import NotInstalledError, WrongResultError
from harness.datasets.loading import open_dataset
from harness.declarations import Declaration, read_declaration, shipped
from harness.evaluation.holdouts import training_data
from harness.requests import DataRequest
from harness.search.spaces import configure
from harness.training.devices import describe_device, peak_bytes
from harness.training.epochs import StageRunner
from harness.training.models import build_model
from harness.training.seeds import stream
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Rules
from recommenders.inputs import Histories, TrainingData
from recommenders.registry import model_class

SWEEP_SECONDS = 240
TIMED_EPOCHS, TIMED_SECONDS = 6, 20  # it stops at whichever comes first


class TimedEpoch(Declaration):
    """The model and the dataset to time, and the size of the synthetic data that stands in for a missing one."""

    format: Literal[1]
    model: str
    dataset: str
    users: int
    items: int
    rows: int
    features: dict[str, int]


def timed_epoch() -> TimedEpoch:
    return read_declaration(shipped("search_spaces") / "check" / "epoch.yaml", TimedEpoch)


def shares_the_device(device: torch.device) -> str:
    """Runs a small suite, to its report, with two trials at a time."""
    if missing := [name for name in ("ray", "optuna", "mlflow") if importlib.util.find_spec(name) is None]:
        raise NotInstalledError(f"it needs {', '.join(missing)}")
    share = ["--gpus-per-trial", "0.5"] if device.type == "cuda" else []
    machine = ["--address", "local", "--device", device.type, "--concurrency", "2", "--cpus-per-trial", "0.5", *share]
    suite = shipped("search_spaces") / "check" / "suite.yaml"
    with tempfile.TemporaryDirectory() as folder:
        # An empty MLFLOW_TRACKING_URI keeps these runs off a team's server.
        command = ["env", "MLFLOW_TRACKING_URI=", sys.executable, "-m", "harness.benchmark", str(suite), *machine]
        done = subprocess.run(
            [*command, "--workspace", folder], capture_output=True, text=True, timeout=SWEEP_SECONDS, check=False
        )
        if done.returncode:
            raise WrongResultError(f"harness.benchmark ended with status {done.returncode}\n{done.stderr[-4000:]}")
        trials = [trial for sweep in Workspace(Path(folder)).sweeps() for trial in sweep.trials()]
    if failed := [trial.cause for trial in trials if trial.state == "failed"]:
        raise WrongResultError(f"a trial failed: {failed[0]}")
    if (used := {trial.environment["device"] for trial in trials}) != {describe_device(device)["device"]}:
        raise WrongResultError(f"the trials ran on {', '.join(sorted(used))}")
    if not any(itertools.starmap(_overlap, itertools.combinations(trials, 2))):
        raise WrongResultError("no two trials ran at the same time")
    return f"{len(trials)} trials ran two at a time, and their finals were reported"


def _overlap(first: Run, second: Run) -> bool:
    spans = [(run.curve[0].ended_at - run.curve[0].seconds, run.curve[-1].ended_at) for run in (first, second)]
    return max(begin for begin, _ in spans) < min(end for _, end in spans)


def epoch_time(work: TimedEpoch, data_dir: Path | None, device: torch.device) -> str:
    """At the authors' settings. Nothing is downloaded. The first epoch warms up, unless it is the only one."""
    kind, real = model_class(work.model), data_dir is not None and (data_dir / work.dataset).is_dir()
    with tempfile.TemporaryDirectory() as folder:
        request = DataRequest(work.dataset, data_dir, kind.scenarios[0])
        data = (
            training_data(open_dataset(request, Path(folder)).dataset.visible, device)
            if real
            else _synthetic(work, device)
        )
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    model = build_model(kind, configure(work.model, work.dataset), data, seed=0)
    runner, timings = StageRunner(model, model.stages()[-1], Rules()), list[float]()
    while len(timings) < TIMED_EPOCHS and sum(timings) < TIMED_SECONDS:
        started = time.perf_counter()
        runner.run_epoch(partial(stream, device, len(timings)))
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        timings.append(time.perf_counter() - started)
    source = work.dataset if real else f"synthetic data of the size of {work.dataset}"
    return f"{statistics.median(timings[1:] or timings):.3g} s and {peak_bytes(device) / 1e9:.1f} GB, on {source}"


def _synthetic(work: TimedEpoch, device: torch.device) -> TrainingData:
    with stream(device, 0), device:
        users, items = torch.randint(work.users, (work.rows,)).sort().values, torch.randint(work.items, (work.rows,))
        features = {name: torch.randn(work.items, width) for name, width in work.features.items()}
    return TrainingData(work.items, Histories.from_sorted(users, items, work.users), features)
