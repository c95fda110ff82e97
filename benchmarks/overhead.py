"""What the harness itself costs, beside any training: python benchmarks/overhead.py WHAT

trials [TRIALS [FLAG ...]]  Each trial of a long sweep. Further arguments go to harness.tune.
start [CHECKOUT ...]        A tiny sweep in a new workspace, up to its first epoch and back to the prompt.
finished [CHECKOUT ...]     A final with nothing to do, among a hundred sweeps.

The last two time this checkout and each of the others, in turn.
"""

import itertools
import json
import re
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from machine import measure

from harness.workspace.layout import Workspace

HERE = Path(__file__).resolve().parent.parent
ROUNDS, SWEEPS, EPOCHS = 3, 100, 100
TINY = ["--model", "bpr-mf", "--dataset", "demo"]
KEY = re.compile(r"\b([0-9a-f]{29})[0-9a-f]{3}\b")  # of a record, or of a run in MLflow
WINDOW = 50
SPACE = """
axes:
  lr: {low: 1e-4, high: 1e-1, log: true}
  l2: [0, 1e-5, 1e-4]
  hidden: [4, 8, 16]
  schedule: [linear, exponential, sqrt, cosine]
  steps: [2, 3, 5]
"""


def trial_costs(trials: int, flags: list[str]) -> None:
    """One worker trains a tiny model, with the default search and with MLflow.

    A trial's cost is the time that passes before each of its epochs, from the end of whichever epoch ran before.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "space.yaml").write_text(SPACE)
        what = ["--model", "diffrec", "--dataset", "demo", "--space", "space.yaml", "--max-epochs", 6, "--grace", 2]
        machine = ["--device", "cpu", "--concurrency", 1, "--threads", 1]
        whole = measure("tune", *what, "--trials", trials, *machine, *flags, "--json", cwd=folder)
        runs = Workspace(folder).sweeps()[0].trials()
    timeline = sorted(((epoch, run) for run in runs for epoch in run.curve), key=lambda pair: pair[0].ended_at)
    costs = [0.0] * trials
    for (last, _), (epoch, run) in itertools.pairwise(timeline):
        costs[run.trial or 0] += epoch.ended_at - last.ended_at - epoch.seconds - (epoch.validation_seconds or 0)
    print("trials     mean s  median s  epochs a trial")
    for end in range(WINDOW, trials + 1, WINDOW):
        window, epochs = costs[end - WINDOW : end], [run.epochs for run in runs[end - WINDOW : end]]
        figures = f"{statistics.fmean(window):6.3f}  {statistics.median(window):8.3f}  {statistics.fmean(epochs):14.1f}"
        print(f"{end - WINDOW + 1:3} to {end:3} {figures}")
    warm = timeline[-1][0].ended_at - timeline[0][0].ended_at
    print(f"starting up and ending took {whole.seconds - warm:.0f} s of {whole.seconds:.0f} s")


def start_and_end(checkouts: Sequence[Path]) -> None:
    """On Ray, with default resources. The least of a few rounds, so the user's cache is warm."""
    timings: dict[Path, list[tuple[float, float]]] = {checkout: [] for checkout in checkouts}
    for _, checkout in itertools.product(range(ROUNDS), checkouts):
        with tempfile.TemporaryDirectory() as name:
            started = time.time()
            whole = measure("tune", *TINY, "--trials", 3, "--max-epochs", 3, cwd=Path(name), checkout=checkout)
            first = min(run.curve[0].ended_at for run in Workspace(Path(name)).sweeps()[0].trials())
        timings[checkout].append((first - started, whole.seconds))
    for checkout, rounds in timings.items():
        first, whole_seconds = map(min, zip(*rounds, strict=True))
        print(f"{checkout}: {first:.1f} s to the end of the first epoch, {whole_seconds:.1f} s to the prompt")


def finished_finals(checkouts: Sequence[Path]) -> None:
    """Each checkout gets a workspace of its own making: copies of one sweep of 30 trials, with its five seeds."""
    for checkout in checkouts:
        with tempfile.TemporaryDirectory() as name:
            place = {"cwd": Path(name), "checkout": checkout}
            measure("tune", *TINY, "--max-epochs", 2, "--sampler", "random", **place)
            measure("final", **place)
            _lengthen_curves(Path(name))
            measure("final", **place)  # which brings MLflow up to date
            _multiply(Path(name))
            first, again = measure("final", **place), measure("final", **place)
        lines = len((again.output + again.messages).splitlines())
        print(
            f"{checkout}: {again.seconds:.1f} s, {again.cpu_seconds:.1f} CPU s and {lines} lines. "
            f"Its first sight of the copies took {first.seconds:.1f} s."
        )


def _lengthen_curves(root: Path) -> None:
    for path in root.glob("runs/sweeps/*/*/*/run.json"):
        run = json.loads(path.read_text())
        curve = [run["curve"][0]] * (EPOCHS - 1) + [run["curve"][-1]]
        run["curve"] = [epoch | {"number": number} for number, epoch in enumerate(curve, 1)]
        path.write_text(json.dumps(run, indent=1))


def _multiply(root: Path) -> None:
    """Copy the one sweep under other keys, in the records and in MLflow. The copies have no curves there."""
    (sweep,) = root.glob("runs/sweeps/*")
    with closing(sqlite3.connect(root / "mlflow.db")) as database, database:
        tables = ("runs", "tags", "params", "latest_metrics")
        originals = {table: database.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
        for number in range(1, SWEEPS):
            other_key = rf"\g<1>{number:03d}"
            copy = shutil.copytree(sweep, sweep.with_name(f"{sweep.name[:-8]}{number:08d}"))
            for path in copy.rglob("*.json"):
                path.write_text(KEY.sub(other_key, path.read_text()))
            for table, rows in originals.items():
                copies = json.loads(KEY.sub(other_key, json.dumps(rows)))
                database.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(rows[0]))})", copies)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["trials", *arguments]:
            trial_costs(int(arguments[0]) if arguments else 500, arguments[1:])
        case ["start", *others]:
            start_and_end([HERE, *map(Path, others)])
        case ["finished", *others]:
            finished_finals([HERE, *map(Path, others)])
        case _:
            sys.exit(__doc__)
