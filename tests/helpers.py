"""What tests of several kinds share. All data made here is synthetic."""

import csv
import io
import json
import logging
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from harness.datasets.demo import generate
from harness.datasets.loading import DataRequest, open_dataset
from harness.training.rehearsals import demo as demo
from harness.workspace.files import sqlite_url
from recommenders import plugins
from recommenders.inputs import Histories

CPU = torch.device("cpu")
ROOT = Path(__file__).parent.parent
GUARDED = os.pathsep.join(map(str, [ROOT / "tests/commands/guard", ROOT]))  # a PYTHONPATH that blocks all but loopback
PAPER_S_FOURTEEN = (
    "codigem", "diffrec", "cf-diff", "ddrm", "diffurec", "diffuasr", "t-diffrec", "cadirec", "cddrec", "mcdrec",
    "diffmm", "ccdrec", "diff-poi", "diffcdr",
)  # fmt: skip


def prepare(dataset, **options):
    with tempfile.TemporaryDirectory() as folder:
        return open_dataset(DataRequest(str(dataset), **options), Path(folder)).dataset


def histories(lists):
    rows = torch.tensor([row for row, items in enumerate(lists) for _ in items], dtype=torch.long)
    items = torch.tensor([item for items in lists for item in items], dtype=torch.long)
    return Histories.from_sorted(rows, items, len(lists))


def lists(histories):
    return [histories.items[start:end].tolist() for start, end in zip(histories.starts, histories.ends, strict=True)]


def named_rows(dataset, rows):
    users, items = dataset.ids.users.take(rows.users), dataset.ids.items.take(rows.items)
    return list(zip(users.to_pylist(), items.to_pylist(), strict=True))


def parts(dataset):
    return dataset.visible.train, dataset.visible.validation, dataset.test


def write_csv(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n", **dialect).writerows(rows)
    return path


def write_split_folder(dataset, folder, test_items=None):
    """A dataset as a user's own already-split folder."""
    for name, rows in zip(("train", "valid", "test"), parts(dataset), strict=True):
        items = test_items if name == "test" and test_items is not None else rows.items
        write_csv(folder / f"{name}.csv", [("user", "item"), *zip(rows.users, items, strict=True)])
    for name, matrix in dataset.visible.features.items():
        np.save(folder / f"{name}_feat.npy", matrix)
    return folder


def own_project(folder, file="ratings.csv"):
    """A researcher's folder: the examples, and the demo's rows as a CSV with ids of its own."""
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    events = generate("cf").events
    ids = ([f"{mark}{one:0>4}" for one in ids.to_pylist()] for mark, ids in (("0", events.users), ("é", events.items)))
    rows = zip(*ids, events.ratings, events.order.astype(int), strict=True)
    write_csv(folder / file, [("user", "item", "rating", "timestamp"), *rows])
    return folder


def command(name, *arguments):
    return [sys.executable, "-m", f"harness.{name}", *map(str, arguments)]


def environment(**changes):
    kept = {name: value for name, value in os.environ.items() if name != "HARNESS_DATA_DIR"}
    return kept | changes


def run(name, *arguments, cwd, status=0, **changes):
    done = subprocess.run(
        command(name, *arguments), cwd=cwd, env=environment(**changes), capture_output=True, text=True, timeout=900
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def call(name, *arguments, cwd, status=0):
    """Like ``run``, but in this process: it pays no imports, and uses the Ray session that is up."""
    out, err, log = io.StringIO(), io.StringIO(), logging.getLogger("harness")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(plugins.forget)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        for attribute in ("handlers", "propagate"):
            patch.setattr(log, attribute, getattr(log, attribute))
        patch.chdir(cwd)
        patch.delenv("HARNESS_DATA_DIR", raising=False)
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        plugins.forget()
        with pytest.raises(SystemExit) as ended:
            runpy.run_module(f"harness.{name}", run_name="__main__")
    assert ended.value.code == status, out.getvalue() + err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def call_json(name, *arguments, cwd, **options):
    return json.loads(call(name, *arguments, "--json", cwd=cwd, **options).stdout)


def run_json(name, *arguments, cwd, **options):
    return json.loads(run(name, *arguments, "--json", cwd=cwd, **options).stdout)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return found


def mlflow_runs(workspace):
    from harness.tracking.clients import MlflowClient  # through the package that turns telemetry off

    client = MlflowClient(sqlite_url(Path(workspace) / "mlflow.db"))
    return client, client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
