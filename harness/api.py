"""The commands' operations for Python callers. docs/reference.md shows them in use.

The functions share these arguments:

- ``model``: a built-in name, or your own as "FILE.py:CLASS".
- ``data``: a catalogue name, a path, or a ``Data``, which adds how to read and split it.
- ``settings``: values for the model's settings. ``preset`` names a set of them that ships with the model.
- ``stopping``: the metric and the limits. ``precision`` and ``compile`` choose the arithmetic of training.
- ``machine``: where the runs go. ``device`` and ``threads`` say the same for work in this process.
- ``workspace``: the folder that holds runs/ and mlflow.db.

Wrong input raises InputError. Ray, Optuna and MLflow are imported only by the functions that need them.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import pandas as pd
import pyarrow as pa

from harness.console.groups import with_groups_spread
from harness.console.progress import announcing
from harness.datasets.loading import open_dataset
from harness.experiments import recommend
from harness.experiments.resolving import resolve_sweep
from harness.experiments.single import TrainRequest, train_once
from harness.experiments.usable import usable_sweeps
from harness.inspection import lookup
from harness.requests import (
    FINALISTS,
    SEEDS,
    FinalRequest,
    Machine,
    RuleRequest,
    Search,
    Stopping,
    require_counts,
)
from harness.requests import DataRequest as Data
from harness.sweep_requests import Origin, Try
from harness.training.devices import choose_device, using_threads
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from recommenders import plugins
from recommenders.errors import InputError

__all__ = [
    "Data", "FinalResult", "InputError", "Machine", "Prepared", "Stopping", "Swept", "Trained", "Winner",
    "final", "load", "prepare", "train", "tune",
]  # fmt: skip

Place = str | os.PathLike[str]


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
    config: dict[str, Any] | None  # of the best trial, like the score
    score: float | None
    trials: pd.DataFrame = field(repr=False)  # by number, with a column for each axis


@dataclass(frozen=True, eq=False)
class FinalResult:
    model: str
    name: str  # of its row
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
        self,
        users: Iterable[str | int] | str | int | None = None,
        k: int = 20,
        *,
        as_tested: bool = False,
        history: Iterable[str | int] | None = None,
    ) -> pd.DataFrame:
        """The ``k`` best items of each of ``users`` (by default all), as the columns user, rank, item and score.

        ``as_tested`` forgets the test rows, and so gives the lists that the final scored. ``history`` stands for a
        new user, and has the ids of their items, oldest first.
        """
        if history is not None and (users is not None or as_tested or isinstance(history, str)):
            raise InputError("history is a list of a new user's items, and goes with neither users nor as_tested.")
        lists = self._lists(users, k, as_tested) if history is None else [self._opened.list_after(history, k)]
        frame: pd.DataFrame = pa.Table.from_batches(lists, self._opened.schema(as_tested)).to_pandas()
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
    """Read, filter and split ``data``."""
    dataset = open_dataset(_data_request(data), _open(workspace).prepared).dataset

    info, tables = dataset.info, map(dataset.table, ("train", "validation", "test"))
    frames = (one.to_pandas().rename(columns={"timestamp": "time"}).filter(["user", "item", "time"]) for one in tables)
    return Prepared(info.name, info.scenario, info.protocol, info.fingerprint, *frames)


def train(
    model: str,
    data: Data | Place,
    *,
    settings: Mapping[str, object] | None = None,
    preset: str | None = None,
    seed: int = 0,
    test: bool = False,
    stopping: Stopping | None = None,
    precision: str | None = None,
    compile: bool = False,
    device: str = "auto",
    threads: int | None = None,
    tracking: bool = True,
    workspace: Place = ".",
) -> Trained:
    """Train once under ``seed``, in this process and without Ray.

    ``test`` evaluates on the test rows too, which goes into the ledger. Without ``tracking``, MLflow is left out.
    """
    require_counts(threads=threads)
    home, rules = _open(workspace), _rules(stopping, precision, compile)
    request = TrainRequest(
        _name(model), _data_request(data), seed, settings or {}, rules, preset, test=test, tracking=tracking
    )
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


@with_groups_spread
def tune(
    model: str | None = None,
    data: Data | Place = "",
    *,
    origin: Origin,
    search: Search,
    settings: Mapping[str, object] | None = None,
    tries: Sequence[Try] = (),
    stopping: Stopping | None = None,
    precision: str | None = None,
    compile: bool = False,
    machine: Machine | None = None,
    workspace: Place = ".",
) -> Swept:
    """Search the model's settings on validation. Calling it again continues the sweep, after an interruption too.

    - ``sweep``: instead of a model and data, the name of a stored sweep, which goes on under its stored settings.
      With ``redo``, one that an edit has made stale starts again.
    - ``name``: its row's in a report. ``parent`` names a row whose winning config it takes over, in place of a search.
    - ``config="tuned"`` takes the config that ships for this data, and ``control`` tunes the model's control instead.
    - ``trials``: the sweep's total, counting those that it has. ``time_budget``, such as "2h", pauses it sooner.
    - ``compute_budget``: the trials' total time. Without ``trials``, it alone ends the sweep.
    - ``space``: "paper", "wide" or a YAML file of your own. Whatever ``settings`` fixes is not searched.
    - ``tries``: values of the axes, such as ``[{"lr": 3e-3}]``, or "tuned". They are trained first, and never pruned.
    - ``sampler`` proposes configs. It is a name, seeded by ``sampler_seed``, or any Optuna sampler.
    - ``pruner`` pauses or stops poor trials, after ``grace`` epochs. ``paused_gb`` caps the paused ones' checkpoints.
    """
    from harness.execution.cluster import Cluster
    from harness.experiments.sweep import run_sweep

    home = _open(workspace)
    sampler: object = search.sampler
    named, own_sampler = (sampler, None) if isinstance(sampler, str) else (None, sampler)
    request = origin.request(
        model=model and _name(model),
        data=_data_request(data),
        rules=_rules(stopping, precision, compile),
        search=replace(search, sampler=named, space=_text(search.space)),
        settings=settings,
        tries=tuple(tries),
        own_sampler=own_sampler,
    )
    with Cluster(machine or Machine()) as cluster:
        resolved = resolve_sweep(home, request, cluster.device)
        (result,) = cluster.run([run_sweep(home, resolved, cluster, announcing(cluster.resources.slots))])
    table = pd.DataFrame([_trial_row(trial, list(resolved.record.spec.axes)) for trial in result.trials])
    config, score = (best.scored_config, best.score) if (best := result.best) else (None, None)
    return Swept(result.sweep.path.name, result.stop_reason, config, score, table.rename_axis("trial"))


def final(
    model: str | None = None,
    dataset: Place | None = None,
    *,
    scenario: str | None = None,
    protocol: str | None = None,
    sweep: str | None = None,
    name: str | None = None,
    seeds: int = SEEDS,
    top: int = FINALISTS,
    until_converged: bool = False,
    upload_data: bool = False,
    machine: Machine | None = None,
    workspace: Place = ".",
) -> list[FinalResult]:
    """Train each sweep's ``top`` configs on ``seeds`` fresh seeds, and test the best. The first six arguments select.

    ``until_converged`` trains the seeds that a limit cut short again, without limits. ``upload_data`` sends the dataset
    to a tracking server too. RuntimeError says which final has no result, once the others are done and stored.
    """
    from harness.execution.cluster import Cluster
    from harness.experiments.finals import run_finals

    request = FinalRequest(seeds=seeds, top=top, until_converged=until_converged, upload_data=upload_data)
    home = _open(workspace)
    sweeps = usable_sweeps(home, _selected(home, model, dataset, scenario, protocol, sweep, name))
    with Cluster(machine or Machine()) as cluster:
        outcomes = list(run_finals(home, sweeps, request, cluster, announcing(cluster.resources.slots)))
    results, rows = [], home.rows()
    for one in sorted(outcomes, key=lambda one: one.sweep.path):
        if (found := one.final) is None:
            raise RuntimeError(f"The final of {one.sweep.path.name} failed: {one.failure}.")
        validation, test = (
            pd.DataFrame({name: stats.values for name, stats in part.items()}, pd.Index(found.seeds, name="seed"))
            for part in (found.validation, found.test)
        )
        names = (found.setup.model, rows[one.sweep].name, found.setup.data.name, one.sweep.path.name)
        results.append(FinalResult(*names, found.config, found.converged, found.failed_seeds, validation, test))
    return results


def load(
    model: str | None = None,
    dataset: Place | None = None,
    *,
    scenario: str | None = None,
    protocol: str | None = None,
    sweep: str | None = None,
    name: str | None = None,
    seed: int | None = None,
    mlflow_run: str | None = None,
    device: str = "auto",
    workspace: Place = ".",
) -> Winner:
    """A final's winner at ``seed``, or else at its best seed on validation, ready to recommend.

    The first six arguments select it in the workspace. ``mlflow_run`` instead names its sweep's run in MLflow.
    """
    home, place, selection = _open(workspace), choose_device(device), (model, dataset, scenario, protocol, sweep, name)
    if mlflow_run is None:
        return Winner(recommend.workspace_winner(home, _selected(home, *selection), place, seed))
    if seed or any(selection):
        raise InputError("mlflow_run names the winner, so give no model, dataset, sweep or seed with it.")
    return Winner(recommend.tracked_winner(home, mlflow_run, place))


def _open(workspace: Place) -> Workspace:
    plugins.forget()  # in a notebook, the model's file may have been edited since the last call
    return Workspace(Path(workspace), _data_request("").data_dir)


def _selected(home: Workspace, model: str | None, *others: Place | None) -> list[SweepFolder]:
    selection = (model and _name(model), *map(_text, others))
    return lookup.only_sweeps(lookup.matching_folders(home, *([one] if one else [] for one in selection)))


def _name(model: object) -> str:
    if not isinstance(model, str):
        raise InputError(
            "Workers and later commands find a model by its name. Put it in a file, and give 'FILE.py:CLASS'."
        )
    return model


def _text(place: Place | None) -> str | None:
    return None if place is None else os.fspath(place)


def _data_request(data: Data | Place) -> Data:
    given = data if isinstance(data, Data) else Data(cast(str, data))
    if not isinstance(given.dataset, str | os.PathLike):
        raise InputError("A dataset is a name or a path. Save a DataFrame first, with to_parquet or to_csv.")
    folder = given.data_dir or os.environ.get("HARNESS_DATA_DIR")
    return replace(given, dataset=os.fspath(given.dataset), data_dir=Path(folder) if folder else None)


def _rules(stopping: Stopping | None, precision: str | None, compile: bool) -> RuleRequest:
    return RuleRequest(**vars(stopping or Stopping()), precision=precision, compile=compile)


def _trial_row(trial: Run, axes: Sequence[str]) -> dict[str, object]:
    facts = {"state": trial.state, "score": trial.score, "epochs": trial.epochs, "converged": trial.converged}
    return {
        **facts,
        "seconds": trial.seconds,
        "cause": trial.cause,
        **{axis: trial.scored_config[axis] for axis in axes},
    }
