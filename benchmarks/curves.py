"""Records tables of validation curves with their seconds, for search.py: python benchmarks/curves.py [TABLE ...]

Each config trains on one CPU thread. Run again, it goes on from where it stopped; delete a table to record it afresh.
"""

import json
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import torch
from recordings import Curve
from tables import TABLES, Table

from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.requests import DataRequest
from harness.search.spaces import configure
from harness.training.loop import Training
from harness.training.models import build_model
from harness.workspace.records.setups import Settings
from recommenders.registry import model_class

CPU = torch.device("cpu")


def trained(training: Training, point: Settings) -> Curve:
    """Its seconds are processor time, so that other work on the machine does not count."""
    started = time.process_time()
    while not training.done:
        training.advance()
    each = (time.process_time() - started) / len(training.curve)
    training_time = sum(epoch.seconds for epoch in training.curve)
    share = training_time / (training_time + sum(epoch.validation_seconds or 0 for epoch in training.curve))
    scores = [round(100 * (epoch.validation or {}).get(training.rules.metric, 0), 3) for epoch in training.curve]
    return Curve(point, round(each * share, 4), round(each * (1 - share), 4), scores)


def record(table: Table, data_dir: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = open_dataset(DataRequest(table.dataset, data_dir, table.scenario), Path(folder)).dataset.visible
    rows, validation = training_data(data, CPU), validation_holdout(data, True, CPU)
    for point in table.points[len(table.curves()) :]:
        config = configure(table.model, table.dataset, table.fixed, point)
        curve = trained(
            Training(build_model(model_class(table.model), config, rows, 0), validation, table.rules, 0), point
        )
        with table.path.open("a") as file:
            print(json.dumps(asdict(curve), separators=(",", ":")), file=file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = os.environ.get("HARNESS_DATA_DIR")
    for name in sys.argv[1:] or TABLES:
        record(TABLES[name], Path(folder) if folder else None)
