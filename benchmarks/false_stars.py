"""How often a model gets a star against itself: python benchmarks/false_stars.py

BPR-MF trains on ml-100k under 40 seeds. Each draw sets five of them against five others, and five against EASE.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import final_holdout, training_data, validation_holdout
from harness.reporting.significance import LEVEL, paired_test, users_and_seeds_test
from harness.requests import DataRequest
from harness.search.spaces import configure
from harness.training.loop import Training
from harness.training.models import build_model, evaluate_model
from harness.workspace.records.setups import Rules
from recommenders.registry import model_class

SEEDS, DRAWS = 40, 2000
CPU = torch.device("cpu")
TESTS = {
    "users and seeds": users_and_seeds_test,
    "users only": lambda first, second: paired_test(first.mean(0), second.mean(0)),
}


def per_user(dataset: Dataset, name: str, settings: dict, seed: int) -> dict[str, torch.Tensor]:
    data = dataset.visible
    model = build_model(model_class(name), configure(name, "ml-100k", settings), training_data(data, CPU), seed)
    training = Training(model, validation_holdout(data, True, CPU), Rules(max_epochs=40, patience=5), seed)
    while not training.done:
        training.advance()
    return evaluate_model(model, final_holdout(dataset, True, CPU), seed).per_query


def main() -> None:
    torch.set_num_threads(1)
    data_dir = Path(os.environ["HARNESS_DATA_DIR"]) if "HARNESS_DATA_DIR" in os.environ else None
    with tempfile.TemporaryDirectory() as cache:
        dataset = open_dataset(DataRequest("ml-100k", data_dir), Path(cache)).dataset
    runs = [per_user(dataset, "bpr-mf", {"lr": 0.01}, seed) for seed in range(1, SEEDS + 1)]
    ease, rng = per_user(dataset, "ease", {}, 1), np.random.default_rng(0)
    draws = [rng.permutation(SEEDS)[:10].reshape(2, 5) for _ in range(DRAWS)]
    for metric in ("ndcg@20", "recall@20"):
        values, rival = np.stack([run[metric].numpy() for run in runs]), ease[metric].numpy()[None]
        print(f"{metric}: BPR-MF {100 * values.mean():.2f}, EASE {100 * rival.mean():.2f}")
        for name, test in TESTS.items():
            itself = np.mean([test(values[first], values[second]).p < LEVEL for first, second in draws])
            apart = np.mean([test(rival, values[first]).p < LEVEL for first, _ in draws])
            print(f"  {name}: a star against itself in {itself:.1%}, told from EASE in {apart:.1%}")


if __name__ == "__main__":
    main()
