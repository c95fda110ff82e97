"""Every model's cost on real data, at its authors' settings: python benchmarks/models.py [MODEL ...]"""

import logging
import os
import tempfile
from pathlib import Path
from typing import Annotated

import torch
import typer
from costs import epoch_cost, validation_cost
from machine import in_own_process, product_rate

from harness.console import options as opt
from harness.datasets.loading import DataRequest, open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.search.spaces import configure
from harness.training.devices import choose_device, peak_bytes
from harness.training.models import build_model
from harness.workspace.records import Rules
from recommenders.registry import MODELS, model_class

DATASETS = {
    "cf": "ml-1m",
    "multimodal": "tiktok",
    "sequential": "beauty",
    "poi": "nyc-10core",
    "cross-domain": "cdr-amazon-clothing-sports",
}
HEADER = ["Model", "Data", "Epoch", "Validation", "Peak GB", "In products", "Of the rate", "Largest other cost"]


def prepare(request: DataRequest, folder: Path) -> None:
    open_dataset(request, folder)


def measure(
    name: str, request: DataRequest, folder: Path, settings: dict[str, object], rules: Rules, place: str, budget: float
) -> None:
    device, data = choose_device(place), open_dataset(request, folder).dataset.visible
    config = configure(name, request.dataset, settings)
    model = build_model(model_class(name), config, training_data(data, device), seed=0)
    costs = {stage.name: epoch_cost(model, stage, rules, budget) for stage in model.stages()}
    validation = validation_cost(model, validation_holdout(data, True, device), budget)
    peak, rate = peak_bytes(device) / 1e9, product_rate(device)
    for position, (stage, cost) in enumerate(costs.items(), start=1):
        last, products = position == len(costs), cost.by_operation.pop("products", 0)
        others = cost.by_operation.most_common(int(os.environ.get("OPERATIONS", 1)))
        cells = [
            f"`{name}`" + (f" {stage}" if len(costs) > 1 else ""),
            request.dataset,
            f"{'~' * cost.scaled}{cost.seconds:.3g}",
            f"{'~' * validation.scaled}{validation.seconds:.2g}" * last,
            f"{peak:.1f}" * last,
            f"{products / cost.seconds:.0%}",
            f"{cost.gigaflops / cost.seconds / rate:.0%} of {rate:.0f}",
            ", ".join(f"`{operation}` {seconds / cost.seconds:.0%}" for operation, seconds in others),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main(
    models: Annotated[list[str] | None, typer.Argument()] = None,
    dataset: str | None = None,
    protocol: opt.Protocol = None,
    overrides: opt.Set = None,
    precision: opt.Precision = None,
    compiled: opt.Compile = False,
    budget: Annotated[float, typer.Option(help="Seconds of each pass to time.")] = 3,
    data_dir: opt.DataDir = None,
    device: opt.Device = "cpu",
) -> None:
    rules = Rules.model_validate(opt.rule_changes(precision=precision, compile=compiled))
    print(f"| {' | '.join(HEADER)} |\n{'| --- ' * len(HEADER)}|", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        for name in models or MODELS:
            scenario, folder = model_class(name).scenarios[0], Path(temporary)
            request = DataRequest(dataset or DATASETS[scenario], data_dir, scenario, protocol)
            in_own_process(prepare, request, folder)
            in_own_process(measure, name, request, folder, opt.settings(overrides), rules, device, budget)


if __name__ == "__main__":
    logging.disable()
    torch.set_num_threads(1)
    typer.run(main)
