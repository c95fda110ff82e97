"""What early stopping loses, and what it costs in epochs: python benchmarks/stopping.py FOLDER [CASE ...]

Each seed of a case trains once, on one CPU thread and with no early stop, and its validation curve is kept in FOLDER.
The rules are then replayed on those curves. Run again, it records only the seeds that are missing.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import torch
import yaml

from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.patience import Checks, last_epoch
from harness.requests import DataRequest
from harness.search.spaces import configure
from harness.training.loop import Training
from harness.training.models import build_model
from harness.training.stopping import turns_to_next_check
from harness.workspace.records.setups import Rules, Settings
from recommenders.registry import model_class

CPU = torch.device("cpu")
RULES = Rules()
LOW = 0.95  # a seed is low if it has less than this share of the median of the others
TUNED = Path(__file__).parent.parent / "search_spaces" / "tuned"

Curve = list[float]  # the validation score after each epoch, in percent


@dataclass(frozen=True)
class Case:
    model: str
    settings: Settings
    seeds: range
    epochs: int
    dataset: str = "ml-100k"
    scenario: str = "cf"
    metric: str = "ndcg@20"


def shipped(model: str) -> Settings:
    (path,) = (TUNED / model).glob("*.yaml")
    return yaml.safe_load(path.read_text())["config"]


def on_tiktok(model: str, seeds: range, epochs: int) -> Case:
    return Case(model, shipped(model), seeds, epochs, "tiktok", "multimodal", "recall@20")


SLOW_MULTIVAE = {"lr": 1e-3, "hidden": 128, "latent": 64, "dropout": 0.7, "anneal_updates": 200, "kl_cap": 0.5}
SLOW_SASREC = {"lr": 3e-4, "hidden": 16, "history": 10, "layers": 1, "dropout": 0.3}

# The rule was chosen on these.
DESIGN = {
    "bpr-mf": Case("bpr-mf", {"lr": 0.00147, "l2": 0.00673, "hidden": 128}, range(20), 400),
    "multivae": Case("multivae", SLOW_MULTIVAE, range(20), 1000),
    "sasrec": Case("sasrec", SLOW_SASREC, range(20), 400, scenario="sequential"),
}
# These check it, so nothing may be chosen on them.
KEPT_APART = {
    "lightgcn": Case("lightgcn", {"lr": 3e-3, "hidden": 64, "layers": 1}, range(10), 300),
    "bm3": on_tiktok("bm3", range(10), 110),
}
CASES = DESIGN | KEPT_APART


def train(case: Case, seed: int) -> Curve:
    data_dir = os.environ.get("HARNESS_DATA_DIR")
    request = DataRequest(case.dataset, Path(data_dir) if data_dir else None, case.scenario)
    with tempfile.TemporaryDirectory() as cache:
        data = open_dataset(request, Path(cache)).dataset.visible
    config = configure(case.model, case.dataset, case.settings)
    model = build_model(model_class(case.model), config, training_data(data, CPU), seed)
    never_early = Rules(metric=case.metric, max_epochs=case.epochs, patience=case.epochs)
    training = Training(model, validation_holdout(data, True, CPU), never_early, seed)
    while not training.done:
        training.advance()
    return [round(100 * (epoch.validation or {}).get(case.metric, 0), 4) for epoch in training.curve]


def curves(name: str, folder: Path) -> list[Curve]:
    paths = {seed: folder / f"{name}-{seed}.json" for seed in CASES[name].seeds}
    for seed, path in paths.items():
        if not path.exists():
            path.write_text(json.dumps(train(CASES[name], seed)))
    return [json.loads(path.read_text()) for path in paths.values()]


def plain_patience(checks: Checks) -> int:
    best_epoch, _ = max(checks, key=lambda check: check[1])
    return best_epoch + RULES.patience


def our_rule(checks: Checks) -> int:
    return last_epoch(checks, RULES.patience, check_every=1)


def replay(curve: Curve, rule: Callable[[Checks], int], spaced: bool = False) -> Checks:
    """The checks that a run makes until ``rule`` ends it, or the recording ends."""
    checks = [(1, curve[0])]
    epoch = 1
    while epoch < min(rule(checks), len(curve)):
        gap = turns_to_next_check(epoch, RULES) if spaced else 1
        epoch = min(epoch + gap, len(curve))
        checks.append((epoch, curve[epoch - 1]))
    return checks


def summary(runs: list[Checks], recorded: list[Curve]) -> str:
    scores = [max(score for _, score in checks) for checks in runs]
    epochs = [checks[-1][0] for checks in runs]
    low = low_by_stop = 0  # a seed is low by its stop if its whole recording is not
    for place, score in enumerate(scores):
        others = scores[:place] + scores[place + 1 :]
        bound = LOW * median(others)
        low += score < bound
        low_by_stop += score < bound <= max(recorded[place])
    cut = epochs.count(len(recorded[0]))
    return f"{median(scores):.2f} | {min(scores):.2f} | {low} | {low_by_stop} | {fmean(epochs):.0f} | {cut}"


def main(folder: Path, names: list[str]) -> None:
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    print("case | rule | median | lowest | low seeds | low by their stop | mean epochs | seeds at the recording's end")
    for name in names or CASES:
        recorded = curves(name, folder)
        by_rule = {
            "plain patience": [replay(curve, plain_patience) for curve in recorded],
            "ours": [replay(curve, our_rule) for curve in recorded],
            "ours, with spaced checks": [replay(curve, our_rule, spaced=True) for curve in recorded],
            "no early stop": [list(enumerate(curve, start=1)) for curve in recorded],
        }
        for rule, runs in by_rule.items():
            print(name, rule, summary(runs, recorded), sep=" | ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
