"""The commands' operations for Python callers. docs/reference.md shows them in use.

The functions share these arguments:

- ``model``: a built-in name, or your own as "FILE.py:CLASS".
- ``data``: a catalogue name, a path, or a ``Data``, which adds how to read and split it.
- ``settings``: values for the model's settings. ``preset`` names a set of them that ships with the model.
- ``stopping``: the metric and the limits. ``precision`` and ``compile`` choose the arithmetic of training.
- ``machine``: where the runs go. ``device`` and ``threads`` say the same for work in this process.
- ``workspace``: the folder that holds runs/ and mlflow.db.

Wrong input raises InputError. Torch, Ray, Optuna and MLflow are imported only by the functions that need them.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import pyarrow as pa

from harness.console.groups import with_groups_spread
from harness.console.options import star_test
from harness.datasets.loading import open_dataset
from harness.inspection import lookup
from harness.metric_names import metric_name
from harness.reporting.frames import Results, curve_frame, trials_frame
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
from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from recommenders import plugins
from recommenders.errors import InputError

if TYPE_CHECKING:
    from torch import nn

    from harness.experiments import recommend

__all__ = [
    "Data", "FinalResult", "InputError", "Machine", "Prepared", "Results", "Stopping", "Swept", "Trained", "Winner",
    "analyze", "benchmark", "final", "load", "open", "prepare", "report", "score", "train", "tune",
]  # fmt: skip

Place = str | os.PathLike[str]
Some = Place | Sequence[Place] | None  # one, or a list of them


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

    def __init__(self, opened: "recommend.Winner") -> None:
        self._opened = opened
        self.model: str = opened.run.setup.model
        self.config: dict[str, Any] = opened.run.scored_config
        self.seed: int = opened.run.seed

    @property
    def module(self) -> "nn.Module":
        """The trained network, in evaluation mode. It knows users and items by their places in the next two lists."""
        return self._opened.model

    @property
    def users(self) -> list[str]:
        """The data's own id of each user's number."""
        return list(self._opened.dataset.ids.users.to_pylist())

    @property
    def items(self) -> list[str]:
        """The data's own id of each item's number."""
        return list(self._opened.dataset.ids.items.to_pylist())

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


def open(path: Place = ".") -> Results:
    """A workspace, or a file of harness.archive, as DataFrames. It writes nothing there, and runs none of its code."""
    return Results(Path(path).expanduser())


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
    from harness.experiments.single import TrainRequest, train_once
    from harness.training.devices import choose_device, using_threads

    require_counts(threads=threads)
    home, rules = _open(workspace), _rules(stopping, precision, compile)
    request = TrainRequest(
        _name(model), _data_request(data), seed, settings or {}, rules, preset, test=test, tracking=tracking
    )
    with using_threads(threads):
        run, _ = train_once(home, request, choose_device(device), lambda run: None)
    return Trained(run.scored_config, run.validation, run.test, run.converged, curve_frame(run))


@with_groups_spread
def tune(
    model: str | None = None,
    data: Data | Place = "",
    *,
    origin: Origin,
    search: Search,
    settings: Mapping[str, object] | None = None,
    tries: Sequence[Try] = (),
    note: str | None = None,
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
    - ``cold``: start from nothing, and not from the configs that have done well elsewhere.
    - ``sampler`` proposes configs. It is a name, seeded by ``sampler_seed``, or any Optuna sampler.
    - ``pruner`` pauses or stops poor trials, after ``grace`` epochs. ``paused_gb`` caps the paused ones' checkpoints.
    - ``note``: a line for the list of sweeps, such as what you have changed.
    """
    from harness.console.progress import announcing
    from harness.execution.cluster import Cluster
    from harness.experiments.resolving import resolve_sweep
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
        resolved.record.note = note
        (result,) = cluster.run([run_sweep(home, resolved, cluster, announcing(cluster.resources.slots))])
    table = trials_frame(result.trials, resolved.record.spec)
    config, score = (best.scored_config, best.score) if (best := result.best) else (None, None)
    return Swept(result.sweep.path.name, result.stop_reason, config, score, table)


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
    trial: int | None = None,
    settings: Mapping[str, object] | None = None,
    until_converged: bool = False,
    upload_data: bool = False,
    machine: Machine | None = None,
    workspace: Place = ".",
) -> list[FinalResult]:
    """Train each sweep's ``top`` configs on ``seeds`` fresh seeds, and test the best. The first six arguments select.

    ``trial`` tests that trial of one search instead, with these changes to its ``settings``, as the new row ``name``.
    ``until_converged`` trains the seeds that a limit cut short again, without limits. ``upload_data`` sends the dataset
    to a tracking server too. RuntimeError says which final has no result, once the others are done and stored.
    """
    from harness.console.progress import announcing
    from harness.execution.cluster import Cluster
    from harness.experiments.finals import run_finals
    from harness.experiments.usable import usable_sweeps

    request = FinalRequest(seeds=seeds, top=top, until_converged=until_converged, upload_data=upload_data)
    home = _open(workspace)
    if settings and trial is None:
        raise InputError("settings change the config of one trial, so give that too.")
    selected = _selected(home, model, dataset, scenario, protocol, sweep, name if trial is None else None)
    taken = None if trial is None else lookup.taken_trial(selected, trial, settings or {}, _several(name))
    sweeps = [] if taken else usable_sweeps(home, selected)
    with Cluster(machine or Machine()) as cluster:
        outcomes = list(run_finals(home, taken or sweeps, request, cluster, announcing(cluster.resources.slots)))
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
    from harness.experiments import recommend
    from harness.training.devices import choose_device

    home, place, selection = _open(workspace), choose_device(device), (model, dataset, scenario, protocol, sweep, name)
    if mlflow_run is None:
        return Winner(recommend.workspace_winner(home, _selected(home, *selection), place, seed))
    if seed or any(selection):
        raise InputError("mlflow_run names the winner, so give no model, dataset, sweep or seed with it.")
    return Winner(recommend.tracked_winner(home, mlflow_run, place))


def benchmark(
    suite: Place,
    *,
    model: Some = None,
    dataset: Some = None,
    scenario: Some = None,
    trials: int | None = None,
    compute_budget: str | None = None,
    seeds: int | None = None,
    controls: bool = False,
    strict: bool = False,
    estimate: bool = False,
    note: str | None = None,
    stars: str = "both",
    stopping: Stopping | None = None,
    precision: str | None = None,
    compile: bool = False,
    upload_data: bool = False,
    machine: Machine | None = None,
    data_dir: Place | None = None,
    workspace: Place = ".",
) -> dict[str, Any]:
    """Run a suite, or only ``estimate`` its time. It returns the JSON of harness.benchmark, whose flags these are.

    A cell that fails raises nothing, so look at each one's state.
    """
    from harness.console import suites
    from harness.console.progress import announcing
    from harness.console.reports import files_json
    from harness.execution.cluster import Cluster
    from harness.reporting.documents import write_report
    from harness.suites.estimates import estimate_suite
    from harness.suites.files import narrowed, read_suite
    from harness.suites.reports import suite_report
    from harness.suites.running import check_suite, require_runnable, run_suite, suite_overrides, survey_suite

    require_counts(trials=trials, seeds=seeds)
    home, test, rules = _open(workspace, data_dir), star_test(stars), _rules(stopping, precision, compile)
    overrides = suite_overrides(rules, trials, compute_budget, seeds=seeds, upload_data=upload_data, controls=controls)
    read = read_suite(os.fspath(suite), home.data_dir, overrides)
    cells = narrowed(read.cells, _several(scenario), _several(model), _several(dataset))
    with Cluster(machine or Machine()) as cluster:
        outcomes = check_suite(home, cells, cluster.device)
        require_runnable(outcomes, strict)
        if estimate:
            survey_suite(home, outcomes, read.finals, cluster.device)
            return suites.suite_json(outcomes, None, estimate_suite(home, outcomes, cluster))
        run_suite(
            home, Path(suite).name, read, outcomes, cluster, announcing(cluster.resources.slots, every_run=False), note
        )
    found = suite_report(home, read, outcomes, test)
    return suites.suite_json(outcomes, files_json(found, write_report(found, home)) if found else None, None)


def report(
    model: Some = None,
    dataset: Some = None,
    *,
    scenario: Some = None,
    protocol: Some = None,
    sweep: Some = None,
    name: Some = None,
    metric: Some = None,
    stars: str | None = None,
    reference: str | None = None,
    order: Some = None,
    groups: Mapping[str, Some] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    output: Place | None = None,
    data_dir: Place | None = None,
    workspace: Place = ".",
) -> dict[str, Any]:
    """Write the report's files. It returns the JSON of harness.report, whose flags these are.

    ``groups`` maps a heading to its rows, and ``labels`` maps a row to the text that is printed for it.
    """
    from harness.console.report_flags import ReportFlags
    from harness.console.reports import files_json
    from harness.reporting.documents import write_report

    flags = ReportFlags(
        metric=_several(metric),
        stars=stars,
        reference=reference,
        order=_several(order),
        group=[f"{heading}={row}" for heading, rows in (groups or {}).items() for row in _several(rows)],
        label=[f"{row}={text}" for row, text in (labels or {}).items()],
        digits=digits,
    )
    home = _open(workspace, data_dir)
    found = flags.report(home, _matching(home, model, dataset, scenario, protocol, sweep, name))
    return files_json(found, write_report(found, home, None if output is None else Path(output)))


def analyze(
    studies: str | Sequence[str],
    model: Some = None,
    dataset: Some = None,
    *,
    scenario: Some = None,
    protocol: Some = None,
    sweep: Some = None,
    name: Some = None,
    seeds: int = SEEDS,
    metric: str | None = None,
    values: Sequence[object] = (),
    setting: str | None = None,
    on_test: bool = False,
    machine: Machine | None = None,
    data_dir: Place | None = None,
    workspace: Place = ".",
) -> dict[str, Any]:
    """Run studies of the tuned models. It returns the JSON of harness.analyze, whose flags these are."""
    from harness.analysis.running import run_studies, study_names, tuned_metric, tuned_models
    from harness.analysis.studies import StudyRequest
    from harness.console.progress import announcing
    from harness.execution.cluster import Cluster
    from harness.experiments.usable import usable_sweeps

    require_counts(seeds=seeds)
    names = study_names(_several(studies), setting)
    home = _open(workspace, data_dir)
    sweeps = usable_sweeps(home, _selected(home, model, dataset, scenario, protocol, sweep, name))
    models = tuned_models(home, sweeps, seeds)
    shown = metric_name(metric) if metric else tuned_metric(models)
    with Cluster(machine or Machine()) as cluster:
        request = StudyRequest(models, shown, cluster.resources.hardware, list(map(str, values)), setting, on_test)
        outcomes = list(run_studies(home, names, request, cluster, announcing(cluster.resources.slots)))
    found = [outcome.as_json() for outcome in outcomes]
    return {"studies": found, "failures": outcomes[-1].failures if outcomes else []}


def score(
    name: str,
    data: Data | Place,
    lists: Place | Sequence[Place],
    *,
    columns: str | None = None,
    deterministic: bool = False,
    diffusion: bool = False,
    drop_seen: bool = False,
    keep_seen: bool = False,
    workspace: Place = ".",
) -> pd.DataFrame:
    """Score another tool's ``lists`` on test, one file for each seed, as the row ``name``. See harness.score.

    The result has a row for each seed and a column for each metric. ``columns`` is that command's --list-columns.
    """
    from harness.experiments.outside import ScoreRequest, score_lists

    if not (files := list(map(Path, _several(lists)))):
        raise InputError("Give a file of lists for each seed.")
    request = ScoreRequest(name, _data_request(data), files, keep_seen, drop_seen, deterministic, diffusion, columns)
    folder = score_lists(_open(workspace), request)
    tests = {seed: run.test for seed in folder.record.seeds if (run := folder.seed(seed).load())}
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="seed"))


def _open(workspace: Place, data_dir: Place | None = None) -> Workspace:
    plugins.forget()  # in a notebook, the model's file may have been edited since the last call
    return Workspace(Path(workspace), Path(data_dir) if data_dir else _data_request("").data_dir)


def _matching(home: Workspace, *selection: Some) -> list[RowFolder]:
    return lookup.matching_folders(home, *map(_several, selection))


def _selected(home: Workspace, *selection: Some) -> list[SweepFolder]:
    return lookup.only_sweeps(_matching(home, *selection))


def _several(given: Some) -> list[str]:
    """A name or a path, or several of them, as a list."""
    several: list[Any] = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(one, str | os.PathLike) for one in several):
        raise InputError("Give names or paths. A DataFrame must be saved first, and a model goes by 'FILE.py:CLASS'.")
    return [os.fspath(one) for one in several if one]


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
