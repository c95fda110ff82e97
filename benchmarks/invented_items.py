"""Whether DiffuASR invents the right items: python benchmarks/invented_items.py DATASET [KEY=VALUE ...]

A fifth of the users with a long history are kept out of pre-training and of the generator's training. The generator is
then given each one's training history without its opening, the first ``invented`` items, and invents an opening. Its
recall is the share of the true opening that it finds. No test row is read.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from harness.console import options
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import Holdout, training_data, validation_holdout
from harness.requests import DataRequest
from harness.search.spaces import configure, named_preset
from harness.training.loop import Training
from harness.training.models import build_model
from harness.training.seeds import stream
from harness.workspace.records.setups import Rules
from recommenders.inputs import Histories, TrainingData
from recommenders.sequential.diffuasr import DiffuASR

CPU = torch.device("cpu")
SEED, DRAWS = 0, 5
RULES = Rules(metric="recall@20", patience=15)


class Split(NamedTuple):
    training: TrainingData  # the held-out users have empty histories
    validation: Holdout  # of the other users
    rests: TrainingData  # the held-out users alone, without their openings
    openings: Tensor  # (held-out users, invented)


def first_items(histories: Histories, count: int) -> Tensor:
    return histories.items[histories.starts[:, None] + torch.arange(count)]


def held_out(dataset: str, invented: int) -> Split:
    data_dir = Path(os.environ["HARNESS_DATA_DIR"]) if "HARNESS_DATA_DIR" in os.environ else None
    with tempfile.TemporaryDirectory() as cache:
        rows = open_dataset(DataRequest(dataset, data_dir, "sequential"), Path(cache)).dataset.visible
    data, validation = training_data(rows, CPU), validation_holdout(rows, True, CPU)
    everyone = data.histories
    users = (everyone.lengths > invented + 2).nonzero()[::5, 0]
    held, others = everyone[users], ~torch.isin(validation.queries.users, users)
    return Split(
        replace(data, histories=replace(everyone, ends=everyone.ends.index_copy(0, users, held.starts)).copied()),
        Holdout(data.item_count, validation.queries[others], validation.relevant[others], validation.hidden[others]),
        replace(data, histories=replace(held, starts=held.starts + invented).copied()),
        first_items(held, invented),
    )


def train(model: DiffuASR, split: Split, first: str, last: str) -> None:
    """Run the stages from ``first`` to ``last``."""
    names = [stage.name for stage in model.stages()]
    training = Training(model, split.validation, RULES, SEED, model.stages()[names.index(first) :])
    while not ((epoch := training.advance()).stop and epoch.stage == last):
        pass
    print(f"  {last}: {epoch.number} epochs, {training.progress.seconds:.0f} s, ended by {epoch.stop}")


def inventions(model: DiffuASR, rests: TrainingData) -> Tensor:
    """Several openings for each history, (draws, users, invented)."""
    with stream(CPU, SEED, "invent"), torch.no_grad():
        return torch.stack([model.eval().invented_for(rests.histories) for _ in range(DRAWS)])


def report(name: str, guesses: Tensor, openings: Tensor) -> None:
    """Recall in percent, with a 95% interval over users."""
    recall = 100 * (guesses[:, :, None] == openings[:, :, None]).any(3).double().mean((0, 2))
    print(f"  {name}: {recall.mean():.2f} ± {1.96 * recall.std() / len(recall) ** 0.5:.2f}", flush=True)


def main(dataset: str, settings: dict[str, object]) -> None:
    torch.set_num_threads(1)
    configs = {
        "authors": configure("diffuasr", dataset, settings, named_preset("diffuasr", "authors")),
        "default": configure("diffuasr", dataset, settings),
    }
    count = configs["default"].invented
    split = held_out(dataset, count)
    learnt = split.training.histories[split.training.histories.lengths > count + 2]
    print(f"{len(learnt)} users to learn from, {len(split.openings)} held out, {split.training.item_count} items")
    print(f"  random items: {100 * (1 - (1 - 1 / split.training.item_count) ** count):.2f}, expected")
    commonest = first_items(learnt, count).flatten().bincount().topk(count).indices
    report("the commonest items of openings", commonest[None, None], split.openings)

    models = {name: build_model(DiffuASR, config, split.training, SEED) for name, config in configs.items()}
    train(models["default"], split, "pretrain", "pretrain")
    models["authors"].guide.load_state_dict(models["default"].guide.state_dict())
    for name, model in models.items():
        train(model, split, "generator", "generator")
        guesses = inventions(model, split.rests)
        report(f"the {name} generator", guesses, split.openings)
        report("the same, invented for another user", guesses.roll(len(split.openings) // 2, 1), split.openings)


if __name__ == "__main__":
    main(sys.argv[1], options.settings(sys.argv[2:]))
