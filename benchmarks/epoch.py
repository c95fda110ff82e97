"""The cost of an epoch at the authors' settings, on one CPU thread: python benchmarks/epoch.py MODEL DATASET"""

import json
import sys
import tempfile
from pathlib import Path

from machine import measure, product_rate

EPOCHS = 3


def main(model: str, dataset: str) -> None:
    with tempfile.TemporaryDirectory() as workspace:
        what = ["--model", model, "--dataset", dataset, "--max-epochs", EPOCHS, "--workspace", workspace]
        run = measure("train", *what, "--device", "cpu", "--threads", 1, "--no-tracking", "--json", cwd=Path.cwd())
    seconds, rate = json.loads(run.output)["seconds"], product_rate()
    print(f"epoch {seconds['epoch']:.1f} s, validation {seconds['validation']:.2f} s (medians of {EPOCHS})")
    print(f"peak memory {run.peak_gigabytes:.2f} GB")
    print(f"matrix products {rate:.0f} GFLOP/s, so both cost {sum(seconds.values()) * rate:,.0f} GFLOP")


if __name__ == "__main__":
    main(*sys.argv[1:])
