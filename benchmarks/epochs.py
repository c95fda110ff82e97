"""An epoch plus a validation, here and in another checkout: python benchmarks/epochs.py OTHER [MODEL:DATASET ...]

Both train the model's last stage at this checkout's shipped config, or else at the authors' settings. They take turns,
an epoch each, and the fastest epoch and validation of each count. "Losses differ" is the largest relative gap between
their first epochs' losses.
"""

import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
import yaml

HERE = Path(__file__).resolve().parents[1]
TARGETS = [
    "diffmm:tiktok", "t-diffrec:beauty", "diffrec:ml-1m", "sasrec:beauty", "diffurec:beauty", "lightgcn:ml-1m",
    "lightgcn:tiktok",
]  # fmt: skip


class Side(NamedTuple):
    title: str
    checkout: Path
    products: str | None = None


class Timing(NamedTuple):
    epoch: float
    validation: float
    losses: list[float]


_timings: Iterator[Timing]  # of the side that this process works for


def start(side: Side, target: str, data_dir: Path, threads: int) -> None:
    """Runs in a process that has imported no harness yet, and so can import the side's own."""
    global _timings
    os.environ["OMP_NUM_THREADS"] = str(threads)
    sys.path.insert(0, str(side.checkout))
    logging.disable()
    _timings = epochs(start_training(*target.split(":"), data_dir), side.products)


def start_training(name: str, dataset: str, data_dir: Path) -> Any:
    import torch

    from harness.datasets.loading import open_dataset
    from harness.evaluation.holdouts import training_data, validation_holdout
    from harness.requests import DataRequest
    from harness.search.spaces import configure
    from harness.training.loop import Training
    from harness.training.models import build_model
    from harness.workspace.records.setups import Rules
    from recommenders.registry import model_class

    kind, cpu = model_class(name), torch.device("cpu")
    paths = sorted((HERE / "search_spaces" / "tuned" / name).glob(f"{dataset}-*.yaml"))
    shipped = yaml.safe_load(paths[0].read_text()) if paths else {}
    config = configure(name, dataset, shipped.get("config", {}) | {"check_every": 1})
    request = DataRequest(dataset, data_dir, shipped.get("scenario", kind.scenarios[0]), shipped.get("protocol"))
    with tempfile.TemporaryDirectory() as folder:
        data = open_dataset(request, Path(folder)).dataset.visible
        model = build_model(kind, config, training_data(data, cpu), seed=0)
        return Training(model, validation_holdout(data, True, cpu), Rules(patience=1000), 0, model.stages()[-1:])


def epochs(training: Any, products: str | None) -> Iterator[Timing]:
    with ExitStack() as stack:
        if products:
            from harness.training.products import requiring

            stack.enter_context(requiring(products))
        while True:
            epoch = training.advance()
            losses = [value for name, value in epoch.figures.items() if name.endswith("_loss")]
            yield Timing(epoch.seconds, epoch.validation_seconds, losses)


def advance() -> Timing:
    return next(_timings)


def in_turn(sides: list[Side], target: str, data_dir: Path, threads: int, seconds: float) -> list[list[Timing]]:
    """Each side's epochs, until the first side has spent ``seconds``."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("fork"))) for _ in sides]
        starts = [pool.submit(start, side, target, data_dir, threads) for pool, side in zip(pools, sides, strict=True)]
        for started in starts:
            started.result()
        timings: list[list[Timing]] = [[] for _ in sides]
        while sum(one.epoch + one.validation for one in timings[0]) < seconds:
            for pool, found in zip(pools, timings, strict=True):
                found.append(pool.submit(advance).result())
    return timings


def fastest(timings: list[Timing]) -> tuple[float, float]:
    return min(one.epoch for one in timings), min(one.validation for one in timings)


def main(
    other: Annotated[Path, typer.Argument(exists=True, file_okay=False, resolve_path=True)],
    data_dir: Annotated[Path, typer.Option(envvar="HARNESS_DATA_DIR", exists=True)],
    targets: Annotated[list[str] | None, typer.Argument()] = None,
    threads: int = 1,
    seconds: Annotated[float, typer.Option(min=0.01, help="Go on until the other checkout has spent so many.")] = 6,
    products: Annotated[list[str] | None, typer.Option(help="torch or openblas. Repeat it to time both.")] = None,
) -> None:
    if not (other / "harness").is_dir():
        raise typer.BadParameter(f"{other} is not a checkout of the harness")
    sides = [Side("Other", other), *(Side(path or "Here", HERE, path) for path in products or [None])]
    header = ["Model", "Data", "Other", *(cell for side in sides[1:] for cell in (side.title, "Ratio"))]
    print(f"| {' | '.join(header)} | Losses differ |\n{'| --- ' * (len(header) + 1)}|", flush=True)
    for target in targets or TARGETS:
        theirs, *ours = in_turn(sides, target, data_dir, threads, seconds)
        cells = [*target.split(":"), "{:.3g} + {:.3g}".format(*fastest(theirs))]
        for timings in ours:
            ratio = sum(fastest(theirs)) / sum(fastest(timings))
            cells += ["{:.3g} + {:.3g}".format(*fastest(timings)), f"{ratio:.2f}"]
        pairs = [pair for timings in ours for pair in zip(timings[0].losses, theirs[0].losses, strict=True)]
        gap = max((abs(now / before - 1) for now, before in pairs), default=0)
        print(f"| {' | '.join(cells)} | {gap:.0e} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
