"""What early stopping loses by watching one inference step: python benchmarks/watching.py [MODEL ...]

Each config trains once on ml-100k, and every check is scored under each number of inference steps that its default
space offers. The curves then give the validation score that each way of stopping would have ended with.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch

from harness.datasets.loading import DataRequest, open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.patience import last_epoch
from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, configure
from harness.training.loop import Training
from harness.training.models import build_model
from harness.training.rescoring import score_variants
from harness.workspace.records.setups import Rules
from recommenders.registry import model_class

CPU, RULES = torch.device("cpu"), Rules(max_epochs=150)
ROWS = {"lr": 1e-3, "hidden": 128}
SEQUENCES = {"lr": 1e-3, "hidden": 64, "history": 10, "layers": 1}
CONFIGS = {
    "diffrec": [ROWS | {"steps": 5}, ROWS | {"schedule": "cosine", "steps": 20}],
    "t-diffrec": [ROWS | {"steps": 5}, ROWS | {"schedule": "cosine", "steps": 20}],
    "cf-diff": [ROWS | {"hidden": 64, "steps": 5}],
    "ddrm": [{"backbone_lr": 0.01, "steps": 5}, {"backbone_lr": 0.01, "schedule": "cosine", "steps": 20}],
    "diffurec": [SEQUENCES],
    "seq-diffrec": [SEQUENCES | {"draws": 2}],
}


def stopping_check(curve: list[float]) -> tuple[int, bool]:
    """The check that early stopping would keep, and whether its patience has run out."""
    best = 0
    for check, score in enumerate(curve):
        best = check if score > curve[best] else best
        if check + 1 >= last_epoch(list(enumerate(curve[: check + 1], start=1)), RULES.patience, check_every=1):
            return best, True
    return best, False


def curves(name: str, settings: dict) -> dict[int | None, list[float]]:
    """Validation scores by inference steps, until every one of the curves would have been stopped."""
    kind, data_dir = model_class(name), os.environ.get("HARNESS_DATA_DIR")
    request = DataRequest("ml-100k", Path(data_dir) if data_dir else None, kind.scenarios[0], "eval4direc")
    with tempfile.TemporaryDirectory() as cache:
        data = open_dataset(request, Path(cache)).dataset.visible
    space = built_in_space(name, "ml-100k", settings)
    variants = SearchSpace(space).variants(space.reference)
    model = build_model(kind, configure(name, "ml-100k", space.reference), training_data(data, CPU), 0)
    training = Training(model, validation_holdout(data, True, CPU), RULES, 0)
    while training.progress.stage < len(training.stages) - 1:
        training.advance()
    training.rules = Rules(max_epochs=10**6, patience=10**6)
    found: dict[int | None, list[float]] = {variant["inference_steps"]: [] for variant in variants}
    for _ in range(RULES.max_epochs):
        training.advance()
        for scored in score_variants(training, variants):
            found[scored.settings["inference_steps"]].append(100 * scored.validation[RULES.metric])
        if all(stopping_check(curve)[1] for curve in found.values()):
            break
    return found


def main(names: list[str]) -> None:
    torch.set_num_threads(1)
    print("model | settings | watching the model's own steps | watching one, then choosing | the best of watching each")
    for name in names or CONFIGS:
        for settings in CONFIGS[name]:
            found = curves(name, settings)
            watched = {steps: curve[stopping_check(curve)[0]] for steps, curve in found.items()}
            chosen = {steps: curve[stopping_check(found[1])[0]] for steps, curve in found.items()}
            cells = [f"{watched[configure(name, 'ml-100k').inference_steps]:.2f}"]
            for scores in (chosen, watched):
                steps = max(scores, key=scores.__getitem__)
                cells.append(f"{scores[steps]:.2f} ({steps or 'all'})")
            print(name, " ".join(f"{key}={value}" for key, value in settings.items()), *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
