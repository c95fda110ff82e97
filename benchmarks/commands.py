"""Each command and API call, on synthetic data and on ten times as much: python benchmarks/commands.py [SHARE]

The larger data has ten times the users, the items and the rows. So a pass over the rows may take ten times as long, and
a full ranking a hundred times. SHARE scales both sizes. To time something else, add a line to COMMANDS or CALLS: they
run in order, in one workspace each.
"""

import contextlib
import io
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from machine import measure
from prepare import generate

from harness import api

SMALL = 0.002  # of Amazon Books: 1,200 users, 700 items and 18,000 rows
DATA = "rows.csv"
SHORT = f"--model bpr-mf --dataset {DATA} --max-epochs 2"
SUITE = f"{{datasets: [{DATA}], models: [popularity, itemknn], trials: 2}}"
COMMANDS = {
    "catalog": "catalog",
    "prepare": f"prepare --dataset {DATA}",
    "prepare --export": f"prepare --dataset {DATA} --export split",
    "train": f"train {SHORT}",
    "tune": f"tune {SHORT} --trials 3",
    "tune, nothing to do": f"tune {SHORT} --trials 3",
    "final": "final --seeds 2",
    "final, nothing to do": "final --seeds 2",
    "recommend": "recommend --as-tested --output lists.csv",
    "score": f"score --dataset {DATA} --name Theirs --lists lists.csv --deterministic",
    "benchmark --estimate": "benchmark suite.yaml --estimate",
    "benchmark": "benchmark suite.yaml --address inline",
    "analyze": "analyze history-length --model bpr-mf --seeds 2",
    "report": "report",
    "archive": "archive results.zip",
    "status": "status",
    "sweeps list": "sweeps list",
}
INLINE, STOPPING = api.Machine(address="inline"), api.Stopping(max_epochs=2)
CALLS: dict[str, Callable[[], object]] = {
    "api.prepare": lambda: api.prepare(DATA),
    "api.train": lambda: api.train("bpr-mf", DATA, stopping=STOPPING),
    "api.tune": lambda: api.tune("bpr-mf", DATA, trials=3, stopping=STOPPING, machine=INLINE),
    "api.final": lambda: api.final(seeds=2, machine=INLINE),
    "api.load": lambda: api.load(),
    "api.load().recommend": lambda: api.load().recommend(),
    "api.analyze": lambda: api.analyze("history-length", seeds=2, machine=INLINE),
    "api.report": lambda: api.report(),
    "api.open().results": lambda: api.open(".").results,
    "api.open().per_user": lambda: api.open(".").per_user(),
    "api.open().lists": lambda: api.open(".").lists(),
}


def command_seconds(folder: Path) -> dict[str, float]:
    (folder / "suite.yaml").write_text(SUITE)
    return {name: measure(*shlex.split(line), cwd=folder).seconds for name, line in COMMANDS.items()}


def call_seconds(folder: Path) -> dict[str, float]:
    seconds = {}
    with contextlib.chdir(folder), contextlib.redirect_stderr(io.StringIO()):
        for name, call in CALLS.items():
            started = time.perf_counter()
            call()
            seconds[name] = time.perf_counter() - started
    return seconds


def on_new_data(timer: Callable[[Path], dict[str, float]], share: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        generate(Path(name, DATA), share)
        return timer(Path(name))


def main(share: float) -> None:
    on_new_data(call_seconds, SMALL / 10)  # so that no call is charged for an import
    print("| | Seconds | On ten times the data | Ratio |\n| --- | --- | --- | --- |")
    for timer in (command_seconds, call_seconds):
        small, large = on_new_data(timer, share), on_new_data(timer, 10 * share)
        for name in small:
            print(f"| `{name}` | {small[name]:.2f} | {large[name]:.2f} | {large[name] / small[name]:.1f} |", flush=True)


if __name__ == "__main__":
    main(SMALL * float(sys.argv[1]) if sys.argv[1:] else SMALL)
