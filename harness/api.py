"""The commands' operations for Python callers. docs/python.md shows them in use.

Wrong input raises InputError. Ray, Optuna and MLflow are imported only by the functions that need them.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from harness.console.options import rule_changes
from harness.console.progress import announcing
from harness.datasets.dataset import Rows
from harness.datasets.loading import DataRequest, open_dataset
from harness.durations import seconds
from harness.execution.resources import ResourceRequest
from harness.experiments import lookup, recommend
from harness.experiments.single import TrainRequest, train_once
from harness.search.choices import GRACE_EPOCHS, PRUNERS, SAMPLERS
from harness.training.devices import choose_device, using_threads
from harness.workspace.layout import Workspace
from harness.workspace.records import Rules, Run
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import match_name

__all__ = [
    "Data", "FinalResult", "InputError", "Machine", "Prepared", "Stopping", "Swept", "Trained", "Winner",
    "final", "load", "prepare", "train", "tune",
]  # fmt: skip

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Data:
    """A dataset, with the flags that say how to read and split it."""

    dataset: Place
    _: KW_ONLY
    data_dir: Place | None = None  # HARNESS_DATA_DIR by default
    scenario: str | None = None
    protocol: str | None = None
    columns: str | None = None
    date_format: str | None = None
    target: str | None = None
    split_seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Stopping:
    metric: str | None = None
    max_epochs: int | None = None
    patience: int | None = None
    time_limit: str | None = None  # such as "20m"
    keep_seen: bool = False


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Where the runs of a sweep or a final go. Without an address, that is the caller's Ray if one is up."""

    device: str = "auto"
    threads: int | None = None
    cpus_per_trial: float | None = None
    gpus_per_trial: float | None = None
    concurrency: int | None = None
    address: str | None = None
    storage: str | None = None


@dataclass(frozen=True, eq=False)
class Prepared:
    """Each part has the columns user and item, with the data's own ids as text, and time if it has any."""

    name: str
    scenario: str
    protocol: str
    fingerprint: str
    train: pd.DataFrame = field(repr=False)
    validation: pd.DataFrame = field(repr=False)
    test: pd.DataFrame = field(repr=False)


@dataclass(frozen=True, eq=False)
class Trained:
    config: dict[str, Any]
    validation: dict[str, float]
    test: dict[str, float] | None
    converged: bool
    curve: pd.DataFrame = field(repr=False)  # a row for each epoch


@dataclass(frozen=True, eq=False)
class Swept:
    sweep: str
    stop_reason: str
    config: dict[str, Any] | None  # of the best complete trial, like the score
    score: float | None
    trials: pd.DataFrame = field(repr=False)  # by number, with a column for each axis


@dataclass(frozen=True, eq=False)
class FinalResult:
    model: str
    dataset: str
    sweep: str
    config: dict[str, Any]
    converged: bool
    failed_seeds: list[int]
    validation: pd.DataFrame = field(repr=False)  # a row for each seed and a column for each metric, like test
    test: pd.DataFrame = field(repr=False)


class Winner:
    """What ``load`` returns."""

    def __init__(self, opened: recommend.Winner) -> None:
        self._opened = opened
        self.model: str = opened.run.setup.model
        self.config: dict[str, Any] = opened.run.scored_config
        self.seed: int = opened.run.seed

    def recommend(
        self, users: Iterable[str | int] | str | int | None = None, k: int = 20, *, as_tested: bool = False
    ) -> pd.DataFrame:
        """The columns are user, rank, item and score."""
        frame: pd.DataFrame = pa.Table.from_batches(self._lists(users, k, as_tested), recommend.SCHEMA).to_pandas()
        return frame

    def batches(
        self, users: Iterable[str | int] | str | int | None = None, k: int = 20, *, as_tested: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The same rows, a few users at a time."""
        return (batch.to_pandas() for batch in self._lists(users, k, as_tested))

    def _lists(
        self, users: Iterable[str | int] | str | int | None, k: int, as_tested: bool
    ) -> Iterator[pa.RecordBatch]:
        return self._opened.lists([users] if isinstance(users, str | int | Integral) else users, k, as_tested)


def prepare(data: Data | Place, *, workspace: Place = ".") -> Prepared:
    dataset = open_dataset(_data_request(data), _open(workspace).prepared).dataset

    def frame(rows: Rows) -> pd.DataFrame:
        ids = {"user": dataset.ids.users.take(rows.users), "item": dataset.ids.items.take(rows.items)}
        found: pd.DataFrame = pa.table(ids | ({} if rows.times is None else {"time": rows.times})).to_pandas()
        return found

    info, parts = dataset.info, (dataset.visible.train, dataset.visible.validation, dataset.test)
    return Prepared(info.name, info.scenario, info.protocol, info.fingerprint, *map(frame, parts))


def train(
    model: str,
    data: Data | Place,
    *,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    test: bool = False,
    stopping: Stopping | None = None,
    precision: str = "float32",
    compile: bool = False,
    device: str = "auto",
    threads: int | None = None,
    tracking: bool = True,
    workspace: Place = ".",
) -> Trained:
    """One training in this process. ``test`` goes into the ledger."""
    home = _open(workspace, threads=threads)
    rules = _rules(stopping, precision, compile)
    request = TrainRequest(_name(model), _data_request(data), seed, settings or {}, rules, test=test, tracking=tracking)
    with using_threads(threads):
        run, _ = train_once(home, request, choose_device(device), lambda run: None)
    epochs = [
        {
            "stage": epoch.stage,
            "epoch": epoch.number,
            "seconds": epoch.seconds,
            **epoch.figures,
            **(epoch.validation or {}),
        }
        for epoch in run.curve
    ]
    return Trained(run.scored_config, run.validation, run.test, run.converged, pd.DataFrame(epochs))


def tune(
    model: str,
    data: Data | Place,
    *,
    trials: int = 30,
    settings: Mapping[str, object] | None = None,
    space: Place | None = None,
    sampler: str = "tpe",
    sampler_seed: int = 0,
    pruner: str = "asha",
    grace: int = GRACE_EPOCHS,
    time_budget: str | None = None,
    stopping: Stopping | None = None,
    precision: str = "float32",
    compile: bool = False,
    machine: Machine | None = None,
    workspace: Place = ".",
) -> Swept:
    """Calling it again continues the sweep, after a KeyboardInterrupt too."""
    from harness.execution.ray.cluster import Cluster
    from harness.experiments.resolving import SweepRequest, open_sweep, resolve_sweep
    from harness.experiments.sweep import Search

    home, budget = _open(workspace, trials=trials, grace=grace), seconds(time_budget)
    sampler, pruner = match_name(sampler, SAMPLERS, "sampler"), match_name(pruner, PRUNERS, "pruner")
    rules, own = Rules.model_validate(_rules(stopping, precision, compile)), None if space is None else Path(space)
    request = SweepRequest(_name(model), _data_request(data), rules, settings or {}, own, pruner, grace)
    with Cluster(_resources(machine)) as cluster:
        definition = resolve_sweep(home, request, trains_here=not cluster.shared)
        search = Search(
            home, open_sweep(home, definition), definition.data, announcing(), trials, budget, sampler, sampler_seed
        )
        cluster.run([search.work(cluster.request.storage)])
    assert search.result is not None
    result, best = search.result, search.result.best
    table = pd.DataFrame([_trial_row(trial, list(definition.spec.axes)) for trial in result.trials]).rename_axis(
        "trial"
    )
    config, score = (best.scored_config, best.score) if best else (None, None)
    return Swept(search.sweep.path.name, result.stop_reason, config, score, table)


def final(
    model: str | None = None,
    dataset: Place | None = None,
    *,
    scenario: str | None = None,
    protocol: str | None = None,
    seeds: int = 5,
    top: int = 1,
    until_converged: bool = False,
    upload_data: bool = False,
    machine: Machine | None = None,
    workspace: Place = ".",
) -> list[FinalResult]:
    """A result for each matching sweep. RuntimeError says which have none, once the others are done and stored."""
    from harness.execution.ray.cluster import Cluster
    from harness.experiments.finals import Finals, run_finals

    home = _open(workspace, seeds=seeds, top=top)
    sweeps = lookup.sweeps_for_finals(home, model and _name(model), _text(dataset), scenario, protocol)
    finals = [Finals(home, sweep, announcing(), top, seeds, until_converged, upload_data) for sweep in sweeps]
    with Cluster(_resources(machine)) as cluster:
        run_finals(finals, cluster)
    results = []
    for one in finals:
        if (found := one.final) is None:
            raise RuntimeError(f"The final of {one.sweep.path.name} failed: {one.failure}.")
        validation, test = (
            pd.DataFrame({name: spread.values for name, spread in part.items()}, pd.Index(found.seeds, name="seed"))
            for part in (found.validation, found.test)
        )
        names = (found.setup.model, found.setup.data.name, one.sweep.path.name)
        results.append(FinalResult(*names, found.config, found.converged, found.failed_seeds, validation, test))
    return results


def load(
    model: str | None = None,
    dataset: Place | None = None,
    *,
    scenario: str | None = None,
    protocol: str | None = None,
    sweep: str | None = None,
    mlflow_run: str | None = None,
    device: str = "auto",
    workspace: Place = ".",
) -> Winner:
    """A final's winner at its best seed on validation: from the workspace, or from a sweep's run in MLflow."""
    home, place = _open(workspace), choose_device(device)
    given = (model and _name(model), _text(dataset), scenario, protocol, sweep)
    if mlflow_run is None:
        sweeps = lookup.matching_sweeps(home, *([one] if one else [] for one in given))
        return Winner(recommend.workspace_winner(home, sweeps, place))
    if any(given):
        raise InputError("mlflow_run names the winner, so give no model, dataset or sweep with it.")
    return Winner(recommend.tracked_winner(home, mlflow_run, place))


def _open(workspace: Place, **counts: int | None) -> Workspace:
    _require_counts(**counts)
    plugins.forget()  # in a notebook, the model's file may have been edited since the last call
    return Workspace(Path(workspace))


def _require_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int) and count > 0):
            raise InputError(f"{name} takes a whole number from 1, not {count!r}.")


def _name(model: object) -> str:
    if not isinstance(model, str):
        raise InputError(
            "Workers and later commands find a model by its name. Put it in a file, and give 'FILE.py:CLASS'."
        )
    return model


def _text(place: Place | None) -> str | None:
    return None if place is None else os.fspath(place)


def _data_request(data: Data | Place) -> DataRequest:
    given = data if isinstance(data, Data) else Data(data)
    if not isinstance(given.dataset, str | os.PathLike):
        raise InputError("A dataset is a name or a path. Save a DataFrame first, with to_parquet or to_csv.")
    folder = given.data_dir or os.environ.get("HARNESS_DATA_DIR")
    return replace(
        DataRequest(**vars(given)), dataset=os.fspath(given.dataset), data_dir=Path(folder) if folder else None
    )


def _rules(stopping: Stopping | None, precision: str, compile: bool) -> dict[str, object]:
    given = stopping or Stopping()
    _require_counts(max_epochs=given.max_epochs, patience=given.patience)
    return rule_changes(**vars(given), precision=precision, compile=compile)


def _resources(machine: Machine | None) -> ResourceRequest:
    given = machine or Machine()
    _require_counts(threads=given.threads, concurrency=given.concurrency)
    return ResourceRequest(**vars(given))


def _trial_row(trial: Run, axes: Sequence[str]) -> dict[str, object]:
    facts = {"state": trial.state, "score": trial.score, "epochs": trial.epochs, "converged": trial.converged}
    return {
        **facts,
        "seconds": trial.seconds,
        "cause": trial.cause,
        **{axis: trial.scored_config[axis] for axis in axes},
    }
