"""Time and memory on large synthetic data, on one CPU thread: python benchmarks/scaling.py"""

import time

import torch
from machine import in_own_process

from harness.evaluation.holdouts import Holdout
from harness.search.spaces import configure
from harness.training.costs import epoch_cost
from harness.training.devices import keep_freed_memory, peak_bytes
from harness.training.models import build_model, evaluate_model
from harness.workspace.records.setups import Rules
from recommenders.inputs import Domain, Histories, Queries, TrainingData
from recommenders.registry import model_class

CPU = torch.device("cpu")
USERS, ITEMS, EVENTS = 2_000, 2_000, 12
MODELS = {"diffrec": {}, "diffmm": {}, "diffurec": {"hidden": 64, "layers": 2}, "diff-poi": {}, "diffcdr": {}}


def histories(users: int, items: int, events: int) -> Histories:
    rows = torch.arange(users).repeat_interleave(events)
    times = 1.6e9 + 3600 * torch.arange(len(rows), dtype=torch.float64)
    return Histories.from_sorted(rows, (torch.rand(len(rows)) ** 2 * items).long(), users, times)


def ranking(name: str, users: int = 10_000, items: int = 368_000) -> None:
    keep_freed_memory()
    data = TrainingData(items, histories(users, items, EVENTS))
    model = build_model(model_class(name), configure(name, "synthetic"), data, seed=0)
    holdout = Holdout(items, Queries(torch.arange(users), data.histories), histories(users, items, 1), data.histories)
    started = time.perf_counter()
    evaluate_model(model, holdout, seed=0)
    seconds, peak = time.perf_counter() - started, peak_bytes(CPU) / 1e9
    print(f"{name} ranks {users:,} users against {items:,} items in {seconds:.0f} s and {peak:.2f} GB", flush=True)


def epoch(name: str, users: int) -> tuple[float, float]:
    """The seconds of an epoch of every stage, and the gigabytes that the data and the training added."""
    before = peak_bytes(CPU)
    places = torch.tensor([40.7, -74.0]) + torch.randn(ITEMS, 2, dtype=torch.float64) / 10
    features = {"image": torch.randn(ITEMS, 128), "text": torch.randn(ITEMS, 128)}
    source = Domain(ITEMS, histories(users, ITEMS, EVENTS))
    data = TrainingData(ITEMS, histories(users, ITEMS, EVENTS), features, places, source)
    model = build_model(model_class(name), configure(name, "synthetic", MODELS[name]), data, seed=0)
    seconds = sum(epoch_cost(model, stage, Rules(), budget=3).seconds for stage in model.stages())
    return seconds, (peak_bytes(CPU) - before) / 1e9


def main() -> None:
    in_own_process(ranking, "lightgcn")
    for name in MODELS:
        (seconds, memory), (more_seconds, more_memory) = (in_own_process(epoch, name, n) for n in (USERS, 10 * USERS))
        times = f"{seconds:.3g} | {more_seconds:.3g} | {more_seconds / seconds:.1f}"
        print(f"| `{name}` | {times} | {memory:.2f} | {more_memory:.2f} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    main()
