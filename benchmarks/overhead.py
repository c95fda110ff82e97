"""The harness's own cost for each trial of a long sweep: python benchmarks/overhead.py [TRIALS [FLAG ...]]

One worker trains a tiny model, with the default search and with MLflow. Further arguments go to harness.tune. A trial's
cost is the time that passes before each of its epochs, from the end of whichever epoch ran before.
"""

import itertools
import statistics
import sys
import tempfile
from pathlib import Path

from machine import measure

from harness.workspace.layout import Workspace

WINDOW = 50
SPACE = """
axes:
  lr: {low: 1e-4, high: 1e-1, log: true}
  l2: [0, 1e-5, 1e-4]
  hidden: [4, 8, 16]
  schedule: [linear, exponential, sqrt, cosine]
  steps: [2, 3, 5]
"""


def main(trials: int, flags: list[str]) -> None:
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


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500, sys.argv[2:])
