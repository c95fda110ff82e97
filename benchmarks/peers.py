"""The classical baselines beside implicit, similaripy and LensKit: python benchmarks/peers.py [MODEL ...]

The peers are not dependencies, and LensKit takes pandas back to version 2. So use an environment of their own:

    pip install . implicit==0.7.3 similaripy==0.7.0 lenskit==2025.8.1

Each library gets the same rows, settings and first vectors, and one thread. The harness's validation scores them all.
A peer's input is converted before its clock starts. A fit ends at the first epoch that has 99% of the harness's last
Recall@20, and one that never gets there is not counted as the fastest. Where a peer offers several ways, its best is
shown. Times are CPU seconds, the least of some repeats, so they leave out imports and the compiling of loops.
"""

import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
import typer
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.evaluation.ranking import evaluate
from harness.experiments.tuned import tuned_configs
from harness.requests import DataDir, DataRequest
from harness.training.models import build_model
from harness.training.products import fastest_products
from harness.training.seeds import stream
from recommenders.layers.graphs import binary_rows
from recommenders.layers.neighbours import times
from recommenders.layers.sparse import SparseMatrix
from recommenders.registry import model_class
from recommenders.stages import Scorer

CPU = torch.device("cpu")
DATASETS = {"ml-1m": "cf", "beauty": "sequential"}
EPOCHS, PEER_EPOCHS = 6, 12  # of iALS
EQUAL_QUALITY = 0.99
REPEATS, REPEAT_SECONDS = 5, 1.2  # it stops at whichever comes first
HEADER = ["Model", "Data", "Library", "Epochs", "Fit", "Validation", "Recall@20", "Fit over the fastest"]

Fit = Iterator[Callable[[], Scorer]]  # after each epoch, what makes the scoring function


class Data:
    """One split, in each library's own form."""

    def __init__(self, name: str, data_dir: Path | None, folder: Path) -> None:
        visible = open_dataset(
            DataRequest(name, data_dir, DATASETS.get(name, "cf"), "eval4direc"), folder
        ).dataset.visible
        self.name, self.ours = name, training_data(visible, CPU)
        self.validation = validation_holdout(visible, True, CPU)
        self.matrix = csr_matrix(binary_rows(self.ours.histories, self.ours.item_count).to_scipy())
        self.by_item = self.matrix.T.tocsr()
        builder = DatasetBuilder()
        builder.add_entities("user", np.arange(self.ours.user_count))
        builder.add_entities("item", np.arange(self.ours.item_count))
        pairs = pd.DataFrame(dict(zip(("user_id", "item_id"), self.matrix.nonzero(), strict=True)), dtype=np.int64)
        builder.add_interactions("seen", pairs, entities=["user", "item"], default=True)
        self.lenskit = builder.build()
        self.lenskit.interactions().matrix()


def by_factors(users: Any, items: Any) -> Scorer:
    return lambda queries: torch.as_tensor(users)[queries.users] @ torch.as_tensor(items).T


def by_dense_weights(weights: Any) -> Scorer:
    table = torch.as_tensor(weights).contiguous()
    return lambda queries: binary_rows(queries.histories, len(table)) @ table


def by_sparse_weights(weights: Any, normalise: bool = False) -> Scorer:
    entries = weights.tocoo()
    rows, columns = torch.tensor(entries.row).long(), torch.tensor(entries.col).long()
    matrix = SparseMatrix(rows, columns, torch.tensor(entries.data).float() * (rows != columns), weights.shape)
    if normalise:
        matrix = matrix.with_values(matrix.values / matrix.row_sums().clamp(min=1e-12)[matrix.rows])
    summed = times(matrix)
    return lambda queries: summed(binary_rows(queries.histories, weights.shape[0]))


def harness(name: str, data: Data, config: Any) -> Fit:
    model = build_model(model_class(name), config, data.ours, seed=0)
    (step,) = model.stages()[0].epoch
    for _ in range(EPOCHS if name == "ials" else 1):
        step.run()
        yield model.scorer


def first_items(data: Data, config: Any) -> Any:
    """Those of the harness. From their own, which are smaller, both peers need more epochs."""
    with stream(CPU, 0, "initialise"):
        return (torch.randn(data.ours.item_count, config.hidden) * 0.1).numpy()


def implicit_ials(data: Data, config: Any) -> Fit:
    """Three conjugate gradient steps a row, its default. Its alpha is the whole weight of an observed pair."""
    model = implicit.cpu.als.AlternatingLeastSquares(
        config.hidden, config.l2, iterations=0, num_threads=1, random_state=0
    )
    by_user, by_item = data.matrix * (1 + config.alpha), data.by_item * (1 + config.alpha)
    model.item_factors = first_items(data, config)
    model.fit(by_user, show_progress=False)  # it only draws the users' vectors; each further call would transpose again
    for _ in range(PEER_EPOCHS):
        model.solver(by_user, model.user_factors, model.item_factors, config.l2, num_threads=1)
        model.solver(by_item, model.item_factors, model.user_factors, config.l2, num_threads=1)
        yield partial(by_factors, model.user_factors, model.item_factors)


def lenskit_ials(data: Data, config: Any) -> Fit:
    model = ImplicitMFScorer(embedding_size=config.hidden, regularization=config.l2, weight=config.alpha)
    trainer = model.create_trainer(data.lenskit, TrainingOptions(rng=0))
    model.item_embeddings[:] = first_items(data, config)
    for _ in range(PEER_EPOCHS):
        trainer.train_epoch()
        yield partial(by_factors, model.user_embeddings, model.item_embeddings)


def similaripy_itemknn(data: Data, config: Any) -> Fit:
    """It counts an item among its own neighbours, as implicit does, so both keep one more."""
    measure = getattr(similaripy, config.similarity)
    weights = measure(data.by_item, data.matrix, config.neighbours + 1, config.shrink, verbose=False, num_threads=1)
    yield partial(by_sparse_weights, weights, config.normalise)


def implicit_itemknn(data: Data, config: Any) -> Fit:
    """It has only the plain cosine, and so has LensKit."""
    model = implicit.nearest_neighbours.CosineRecommender(config.neighbours + 1, num_threads=1)
    model.fit(data.matrix, show_progress=False)
    yield partial(by_sparse_weights, model.similarity, config.normalise)


def lenskit_itemknn(data: Data, config: Any) -> Fit:
    model = ItemKNNScorer(save_nbrs=config.neighbours, feedback="implicit")
    model.train(data.lenskit, TrainingOptions())
    yield lambda: by_sparse_weights(model.sim_matrix.to_scipy(), config.normalise)


def similaripy_rp3beta(data: Data, config: Any) -> Fit:
    count = config.neighbours + 1 if config.neighbours else data.ours.item_count
    weights = similaripy.rp3beta(
        data.by_item, data.matrix, config.alpha, config.beta, count, verbose=False, num_threads=1
    )
    yield partial(by_sparse_weights, weights) if config.neighbours else lambda: by_dense_weights(weights.toarray())


def lenskit_slim(sweeps: int, data: Data, config: Any) -> Fit:
    model = SLIMScorer(l1_reg=config.l1, l2_reg=config.l2, max_iters=sweeps)
    model.train(data.lenskit, TrainingOptions())
    yield partial(by_sparse_weights, model.weights)


def lenskit_ease(solver: str, data: Data, config: Any) -> Fit:
    """It inverts in float32, and the harness in float64."""
    model = EASEScorer(regularization=config.l2)
    model.train(data.lenskit, TrainingOptions(environment={"LK_EASE_SOLVER": solver}))
    yield partial(by_dense_weights, model.weights)


PEERS: dict[str, dict[str, list[Callable[[Data, Any], Fit]]]] = {
    "ials": {"implicit": [implicit_ials], "LensKit": [lenskit_ials]},
    "itemknn": {"similaripy": [similaripy_itemknn], "implicit": [implicit_itemknn], "LensKit": [lenskit_itemknn]},
    "rp3beta": {"similaripy": [similaripy_rp3beta]},
    "slim": {"LensKit": [partial(lenskit_slim, sweeps) for sweeps in (5, 100)]},
    "ease": {"LensKit": [partial(lenskit_ease, solver) for solver in ("scipy", "torch")]},
}
# RP3beta's shipped config keeps every weight and so fits nothing. It is also timed with a number of neighbours.
FURTHER_SETTINGS = {"rp3beta": [{"neighbours": 200}]}


@dataclass
class Check:
    epochs: int
    fit_seconds: float
    validation_seconds: float
    recall: float


def checks(fit: Fit, data: Data) -> Iterator[Check]:
    spent, started = 0.0, time.process_time()
    for epochs, scorer in enumerate(fit, start=1):
        fitted = time.process_time()
        spent += fitted - started
        recall = evaluate(scorer(), data.validation).means["recall@20"]
        yield Check(epochs, spent, time.process_time() - fitted, recall)
        started = time.process_time()


def reaching(goal: float, start: Callable[[], Fit], first_checks: Iterable[Check]) -> Check:
    """The first check that reaches the goal, or else the last. Its fit is then repeated."""
    for check in first_checks:
        if check.recall >= goal:
            break
    deadline = time.process_time() + REPEAT_SECONDS
    for _ in range(REPEATS):
        fit, started = start(), time.process_time()
        if started + check.fit_seconds > deadline:
            break
        for _ in range(check.epochs):
            next(fit)
        check.fit_seconds = min(check.fit_seconds, time.process_time() - started)
    return check


def compare(name: str, data: Data, settings: dict[str, object]) -> None:
    """At the config that ships for this dataset, or else at that of ML-1M."""
    shipped = {tuned.dataset: tuned.config for tuned in tuned_configs(name)}
    config = model_class(name).config_class.from_layers(shipped.get(data.name, shipped["ml-1m"]), settings)
    ours = list(checks(harness(name, data, config), data))
    goal = EQUAL_QUALITY * ours[-1].recall
    results = {"harness": reaching(goal, partial(harness, name, data, config), ours)}
    for library, ways in PEERS[name].items():
        found = [reaching(goal, partial(way, data, config), checks(way(data, config), data)) for way in ways]
        results[library] = min(found, key=lambda check: (check.recall < goal, check.fit_seconds))
    fastest = min(check.fit_seconds for check in results.values() if check.recall >= goal)
    model = ", ".join([f"`{name}`", *(f"{key} {value}" for key, value in settings.items())])
    for library, check in results.items():
        ratio = f"{check.fit_seconds / fastest:.2f}" if check.recall >= goal else "lower quality"
        seconds = f"{check.fit_seconds:.3f}", f"{check.validation_seconds:.2f}"
        cells = [model, data.name, library, str(check.epochs), *seconds, f"{100 * check.recall:.2f}", ratio]
        print(f"| {' | '.join(cells)} |", flush=True)


def main(models: Annotated[list[str] | None, typer.Argument()] = None, data_dir: DataDir = None) -> None:
    print(f"| {' | '.join(HEADER)} |\n{'| --- ' * len(HEADER)}|", flush=True)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad(), fastest_products(CPU):
        demo, *datasets = (Data(name, data_dir, Path(folder)) for name in ("demo", *DATASETS))
        for name in models or PEERS:
            next(checks(harness(name, demo, model_class(name).config_class()), demo))  # this loads its loops
            for data in datasets:
                for settings in [{}, *FURTHER_SETTINGS.get(name, [])]:
                    compare(name, data, settings)


if __name__ == "__main__":
    # Only now, so that the tests can load this file without the peers.
    import implicit
    import similaripy
    import structlog
    from lenskit.als import ImplicitMFScorer
    from lenskit.data import DatasetBuilder
    from lenskit.knn import EASEScorer, ItemKNNScorer, SLIMScorer
    from lenskit.training import TrainingOptions

    os.environ["LK_NUM_THREADS"] = os.environ["LK_NUM_BACKEND_THREADS"] = "1"
    torch.set_num_threads(1)
    threadpool_limits(1)
    logging.disable()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    warnings.simplefilter("ignore")
    typer.run(main)
