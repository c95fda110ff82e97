"""The harness's own cost for each trial of a long sweep: python benchmarks/overhead.py [TRIALS]

One worker trains a tiny model, with the default sampler and pruner and with MLflow. A trial's cost is the time from the
end of the trial before it to its own end, less the time that its epochs and validation passes took.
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


def main(trials: int = 500) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "space.yaml").write_text(SPACE)
        what = ["--model", "diffrec", "--dataset", "demo", "--space", "space.yaml", "--max-epochs", 6, "--grace", 2]
        machine = ["--device", "cpu", "--concurrency", 1, "--threads", 1]
        whole = measure("tune", *what, "--trials", trials, *machine, "--json", cwd=folder)
        runs = Workspace(folder).sweeps()[0].trials()
    costs = [run.curve[-1].ended_at - last.curve[-1].ended_at - run.seconds for last, run in itertools.pairwise(runs)]
    print("trials     mean s  median s  epochs a trial")
    for end in range(WINDOW, trials + 1, WINDOW):
        window, epochs = costs[max(end - WINDOW - 1, 0) : end - 1], [run.epochs for run in runs[end - WINDOW : end]]
        figures = f"{statistics.fmean(window):6.3f}  {statistics.median(window):8.3f}  {statistics.fmean(epochs):14.1f}"
        print(f"{end - WINDOW + 1:3} to {end:3} {figures}")
    warm = runs[-1].curve[-1].ended_at - runs[0].curve[-1].ended_at
    print(f"starting up, the first trial and ending took {whole.seconds - warm:.0f} s of {whole.seconds:.0f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
