"""Copies the workspace's records into MLflow. Copying a record again adds only what is new."""

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as MlflowRun

from harness.workspace.files import sqlite_url
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Epoch, Metrics, Run, Setup

log = logging.getLogger(__name__)

# MLflow has no status for "pruned"; the outcome tag tells it from an interruption.
STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "KILLED", "interrupted": "KILLED", "failed": "FAILED"}
CURVE_LENGTH = "harness.epochs_logged"


class Mirror:
    """One experiment for each dataset, a parent run for each sweep, and a child for each trial or seed."""

    def __init__(self, workspace: Workspace, setup: Setup, sweep: SweepFolder | None = None) -> None:
        self.workspace = workspace
        self.setup = setup
        self.sweep = sweep
        self.server = os.environ.get("MLFLOW_TRACKING_URI")
        self._run_ids: dict[str, str] = {}
        self._epochs_logged: dict[str, int] = {}
        self._broken = False

    def copy_run(self, run: Run, kind: str) -> None:
        if self._broken:
            return
        with self._tolerantly():
            run_id = self._run_ids.get(run.key) or self._open_run(run, kind)
            logged = self._epochs_logged[run.key]
            metrics = [
                metric for step, epoch in enumerate(run.curve[logged:], logged + 1) for metric in _points(epoch, step)
            ]
            tags = {"outcome": run.state, CURVE_LENGTH: max(logged, run.epochs), **run.environment}
            if run.finished:
                metrics += _summary(run)
                tags |= {"cause": run.cause} if run.cause else {"converged": run.converged}
            self._client.log_batch(run_id, metrics=metrics, tags=_tags(tags))
            self._epochs_logged[run.key] = max(logged, run.epochs)
            if run.state != "running":
                self._client.set_terminated(run_id, STATUS[run.state])

    def copy_sweep(self, state: str, figures: Metrics, tags: Mapping[str, object], artifacts: Sequence[Path]) -> None:
        if self._broken:
            return
        with self._tolerantly():
            points = _metrics("", figures, time.time(), 0)
            self._client.log_batch(self._parent_id, metrics=points, tags=_tags({"outcome": state, **tags}))
            for path in artifacts:
                self._client.log_artifact(self._parent_id, str(path))
            if state == "running":
                self._client.update_run(self._parent_id, status="RUNNING")
            else:
                self._client.set_terminated(self._parent_id, STATUS[state])

    @contextmanager
    def _tolerantly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the records are safe, and a broken mirror is not worth hours of training
            self._broken = True
            log.warning("MLflow failed, so this command goes on without it. Running it again catches up. %s", error)

    @cached_property
    def _client(self) -> MlflowClient:
        with self.workspace.lock():  # two processes that create one database crash
            return MlflowClient(self.server or sqlite_url(self.workspace.tracking_database))

    @cached_property
    def _experiment_id(self) -> str:
        client, name = self._client, self.setup.data.name
        with self.workspace.lock():
            if experiment := client.get_experiment_by_name(name):
                return str(experiment.experiment_id)
            location = None if self.server else self.workspace.artifacts.as_uri()
            return client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})

    @cached_property
    def _parent_id(self) -> str:
        assert self.sweep is not None
        record = self.sweep.record
        grids = {f"grid.{axis}": values for axis, values in record.spec.axes.items()}
        return str(self._find_or_create(record.key, self.sweep.path.name, {"kind": "sweep"}, grids).info.run_id)

    def _open_run(self, run: Run, kind: str) -> str:
        names = {"trial": f"trial {run.trial}", "seed": f"trial {run.trial} seed {run.seed}"}
        tags = {"kind": kind} | ({"mlflow.parentRunId": self._parent_id} if self.sweep else {})
        name = names.get(kind, f"{run.setup.model} seed {run.seed}")
        found = self._find_or_create(run.key, name, tags, {**run.config, "seed": run.seed})
        run_id = self._run_ids[run.key] = str(found.info.run_id)
        self._epochs_logged[run.key] = int(found.data.tags.get(CURVE_LENGTH, 0))
        if run.state == "running":
            self._client.update_run(run_id, status="RUNNING")
        return run_id

    def _find_or_create(self, key: str, name: str, tags: Mapping[str, str], params: Mapping[str, object]) -> MlflowRun:
        client, setup = self._client, self.setup
        found = client.search_runs([self._experiment_id], f"tags.`harness.key` = '{key}'")
        described = {f"data.{field}": str(value) for field, value in setup.data.model_dump().items()}
        tags = {"harness.key": key, "model_version": str(setup.model_version), **described, **tags}
        run = found[0] if found else client.create_run(self._experiment_id, tags=tags, run_name=name)
        if not run.data.params:
            params = {"model": setup.model, "dataset": setup.data.name, **setup.rules.model_dump(), **params}
            client.log_batch(run.info.run_id, params=[Param(key, str(value)) for key, value in params.items()])
        return run


def _points(epoch: Epoch, step: int) -> list[Metric]:
    stage = "" if epoch.final_stage else f"{epoch.stage}/"
    timings = {"epoch": epoch.seconds} | ({"validation": epoch.validation_seconds} if epoch.validation_seconds else {})
    groups = {"train/": epoch.figures, "val/": epoch.validation or {}, "seconds/": timings}
    return [
        point for group, values in groups.items() for point in _metrics(stage + group, values, epoch.ended_at, step)
    ]


def _summary(run: Run) -> list[Metric]:
    """A run's result. MLflow's tables show a curve's last value, which is not its best."""
    if run.best is None or run.score is None:
        return []
    at = run.curve[-1].ended_at  # a fixed time makes logging these again a no-op
    totals = {"score": run.score, "epochs": run.epochs, "best_epoch": run.best.number, "seconds/total": run.seconds}
    groups = {"": totals, "best_val/": run.validation, "test/": run.test or {}}
    return [point for group, values in groups.items() for point in _metrics(group, values, at, 0)]


def _metrics(prefix: str, values: Mapping[str, float], at: float, step: int) -> list[Metric]:
    names = (re.sub(r"[^\w/.-]", "_", (prefix + name).replace("@", "_at_")) for name in values)
    return [Metric(name, value, int(at * 1000), step) for name, value in zip(names, values.values(), strict=True)]


def _tags(tags: Mapping[str, object]) -> list[RunTag]:
    return [RunTag(name, str(value)[:5000]) for name, value in tags.items()]
