"""Every model's cost on real data, at its authors' settings: python benchmarks/models.py [MODEL ...]"""

import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
import typer
from machine import in_own_process, product_rate
from profiles import epoch_profile

from harness.console import options as opt
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.requests import DataDir, DataRequest, Device, RuleRequest
from harness.search.spaces import configure
from harness.training.costs import epoch_cost, validation_cost
from harness.training.devices import choose_device, peak_bytes
from harness.training.models import build_model
from harness.workspace.records.setups import Rules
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
    name: str, request: DataRequest, folder: Path, settings: dict[str, object], rules: Rules, place: str,
    budget: float, operations: int,
) -> None:  # fmt: skip
    device, data = choose_device(place), open_dataset(request, folder).dataset.visible
    config = configure(name, request.dataset, settings)
    build = partial(build_model, model_class(name), config, training_data(data, device), seed=0)
    model, first_rate = build(), product_rate(device)
    costs = {stage.name: epoch_cost(model, stage, rules, budget) for stage in model.stages()}
    rate = (first_rate + product_rate(device)) / 2
    validation = validation_cost(model, validation_holdout(data, True, device), budget)
    peak, model = peak_bytes(device) / 1e9, build()  # a stage may not be repeatable
    for position, stage in enumerate(model.stages(), start=1):
        cost, found = costs[stage.name], epoch_profile(model, stage, rules)
        last, products = position == len(costs), found.by_operation.pop("products", 0)
        others = found.by_operation.most_common(operations)
        cells = [
            f"`{name}`" + (f" {stage.name}" if len(costs) > 1 else ""),
            request.dataset,
            f"{'~' * cost.scaled}{cost.seconds:.3g}",
            f"{'~' * validation.scaled}{validation.seconds:.3g}" * last,
            f"{peak:.1f}" * last,
            f"{products / found.seconds:.0%}",
            f"{found.gigaflops / cost.seconds / rate:.0%} of {rate:.0f}",
            ", ".join(f"`{operation}` {seconds / found.seconds:.0%}" for operation, seconds in others),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main(
    models: Annotated[list[str] | None, typer.Argument()] = None,
    dataset: str | None = None,
    protocol: str | None = None,
    overrides: opt.Set = None,
    precision: str | None = None,
    compiled: Annotated[bool, typer.Option("--compile")] = False,
    budget: Annotated[float, typer.Option(help="Seconds of each pass to time.")] = 3,
    operations: Annotated[int, typer.Option(help="How many of the other costs to list.")] = 1,
    data_dir: DataDir = None,
    device: Device = "cpu",
) -> None:
    rules = RuleRequest(precision=precision, compile=compiled).over()
    print(f"| {' | '.join(HEADER)} |\n{'| --- ' * len(HEADER)}|", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        for name in models or MODELS:
            scenario, folder = model_class(name).scenarios[0], Path(temporary)
            request = DataRequest(dataset or DATASETS[scenario], data_dir, scenario, protocol)
            in_own_process(prepare, request, folder)
            in_own_process(measure, name, request, folder, opt.settings(overrides), rules, device, budget, operations)


if __name__ == "__main__":
    logging.disable()
    torch.set_num_threads(1)
    typer.run(main)
