"""Records a grid's validation curves on ml-100k, for search.py: python benchmarks/curves.py MODEL FILE

Each config trains until early stopping, on one CPU thread. Run again, it goes on from where it stopped.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

import torch

from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.requests import DataRequest
from harness.search.spaces import configure
from harness.training.loop import Training
from harness.training.models import build_model
from harness.workspace.records import Rules
from recommenders.registry import model_class

DATASET = "ml-100k"
RULES = Rules(max_epochs=100)
SHARED = {"lr": [1e-5, 5e-5, 1e-4, 5e-4, 1e-3], "hidden": [64, 128, 256]}
GRIDS = {
    "diffrec": SHARED | {"l2": [0, 1e-5, 1e-4], "steps": [2, 3, 5, 10, 20]},
    "multivae": SHARED | {"latent": [32, 200], "dropout": [0.1, 0.5]},
}


def read_curves(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main(model: str, path: Path, data_dir: Path | None) -> None:
    torch.set_num_threads(1)
    device, grid = torch.device("cpu"), GRIDS[model]
    with tempfile.TemporaryDirectory() as folder:
        data = open_dataset(DataRequest(DATASET, data_dir), Path(folder)).dataset.visible
    rows, validation = training_data(data, device), validation_holdout(data, True, device)
    for values in itertools.islice(itertools.product(*grid.values()), len(read_curves(path)), None):
        point = dict(zip(grid, values, strict=True))
        training = Training(
            build_model(model_class(model), configure(model, DATASET, point), rows, 0), validation, RULES, 0
        )
        curve = []
        while not training.done:
            curve.append(training.advance().validation[RULES.metric])
        with path.open("a") as file:
            print(json.dumps({"model": model, "point": point, "curve": curve}), file=file)


if __name__ == "__main__":
    folder = os.environ.get("HARNESS_DATA_DIR")
    main(sys.argv[1], Path(sys.argv[2]), Path(folder) if folder else None)
