"""Copies the workspace's records into MLflow. Copying a record again adds only what is new."""

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Run as MlflowRun
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from harness.datasets.store import shareable_files
from harness.tracking import entries, views
from harness.tracking.database import artifacts_of, local_client, setting_up
from harness.workspace.folders import RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Metrics, Run
from harness.workspace.records.setups import Setup

log = logging.getLogger(__name__)

# MLflow has no status for "pruned" or "paused"; the outcome tag tells them from an interruption.
STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "paused": "KILLED",
    "interrupted": "KILLED",
    "failed": "FAILED",
}
KEY, CURVE_LENGTH, PARENT = "harness.key", "harness.epochs_logged", "mlflow.parentRunId"
TESTED = "evaluation_rules"
WINNER = "winner"  # a sweep's folder of artifacts, and the tag with the key of the run in it
COPYING = ThreadPoolExecutor(1)
FIRST_PAUSE, LONGEST_PAUSE = 30, 900  # seconds without MLflow after it fails
ANSWER_SECONDS = 10  # for a server to show that it is there. Its real work has MLflow's own, far longer, timeout.
ONE_REQUEST = 700  # MLflow splits a batch of more metrics, and may then store its tags but not all of them


@dataclass
class _Copy:
    """What MLflow has of a run."""

    run_id: str
    status: str
    params: set[str]
    outcome: str | None
    epochs: int
    test: str | None  # the version of the evaluation rules under which it was tested
    winner: str | None

    @classmethod
    def of(cls, run: MlflowRun) -> Self:
        tags = run.data.tags
        facts = (tags.get("outcome"), int(tags.get(CURVE_LENGTH, 0)), tags.get(TESTED), tags.get(WINNER))
        return cls(run.info.run_id, run.info.status, set(run.data.params), *facts)


class MlflowMirror:
    """One experiment for each dataset, a parent run for each sweep, and a child for each trial or seed.

    It copies on a thread of its own and never raises: the records are safe, and a slow or broken mirror is not worth
    hours of training. What could not be copied is tried again after a pause, and on leaving the ``with`` block.
    """

    def __init__(self, workspace: Workspace, setup: Setup, sweep: SweepFolder | None = None) -> None:
        self.workspace = workspace
        self.setup = setup
        self.sweep = sweep
        self.server = os.environ.get("MLFLOW_TRACKING_URI")
        self._pending: dict[str, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._copies: dict[str, _Copy] | None = None
        self._pause = self._retry_at = 0.0
        self.link: str | None = None  # to the sweep's trials, once MLflow has the sweep

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.sweep:
            self._submit("end", self._end_parent)
        self.flush()
        if self.behind:
            log.warning("MLflow is behind the records. Running this command again catches up.")

    @property
    def behind(self) -> bool:
        return bool(self._pending)

    def flush(self) -> None:
        """Try all that is pending now, and wait for it."""
        COPYING.submit(self._catch_up, forced=True).result()

    def copy_run(self, run: Run) -> None:
        self._submit(run.key, partial(self._copy_run, run.model_copy(update={"curve": list(run.curve)})))

    def copy_sweep(self, state: str, figures: Metrics, tags: Mapping[str, object], artifacts: Sequence[Path]) -> None:
        self._submit(f"sweep {state}", partial(self._copy_sweep, state, figures, tags, artifacts))

    def copy_winner(self, run: Run, folder: RunFolder, prepared: Path, upload_data: bool) -> None:
        """The run's record and weights. The ``prepared`` dataset leaves the workspace only with ``upload_data``."""
        data = prepared if upload_data or not self.server else None
        self._submit(WINNER, partial(self._copy_winner, run, folder, data))

    def _submit(self, key: str, task: Callable[[], None]) -> None:
        with self._lock:
            self._pending[key] = task  # in place of an older state of the same thing
        COPYING.submit(self._catch_up)

    def _catch_up(self, forced: bool = False) -> None:
        if time.monotonic() < self._retry_at and not forced:
            return
        try:
            if self._pending and self._copies is None:
                self._require_answer()
            for key, task in self._pending.copy().items():
                task()
                with self._lock:
                    if self._pending[key] is task:
                        del self._pending[key]
        except Exception as error:
            if not self._pause:
                log.warning("MLflow failed, so this command goes on without it for now. %.300s", error)
            self._copies = None  # a request may have arrived although its answer did not
            self._pause = min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
            self._retry_at = time.monotonic() + self._pause
        else:
            self._pause = self._retry_at = 0

    def _require_answer(self) -> None:
        if self.server and self.server.startswith(("http://", "https://")):
            server = get_default_host_creds(self.server)
            http_request(server, "/health", "GET", max_retries=0, timeout=ANSWER_SECONDS, raise_on_status=False)

    def _copy_run(self, run: Run) -> None:
        kind = "study" if run.change else "single" if run.trial is None else "seed" if run.seed else "trial"
        seed = f"trial {run.trial} seed {run.seed}" + " refitted" * (run.refit is not None)
        names = {"trial": f"trial {run.trial}", "seed": seed, "study": f"{seed}, {run.change}"}
        tags: dict[str, object] = {"kind": kind} | ({PARENT: self._parent.run_id} if self.sweep else {})
        if run.inherited_from:
            tags["inherited_from"] = run.inherited_from
        copy = self._copy_of(run.key, names.get(kind, f"{run.setup.model} seed {run.seed}"), tags)
        epochs, tested = max(copy.epochs, run.epochs), str(run.evaluation) if run.test else None
        if (copy.outcome, copy.epochs, copy.test) != (run.state, epochs, tested):
            new = enumerate(run.curve[copy.epochs :], copy.epochs + 1)
            metrics = [metric for step, epoch in new for metric in entries.points(epoch, step)]
            tags = {"outcome": run.state, CURVE_LENGTH: epochs, **run.environment} | (
                {TESTED: tested} if tested else {}
            )
            if run.finished:
                metrics += entries.summary(run)
                tags |= {"cause": run.cause} if run.cause else {"converged": run.converged}
            if len(metrics) > ONE_REQUEST:
                self._client.log_batch(copy.run_id, metrics=metrics)
                metrics = []
            params = self._new_params(copy, entries.settings(run))
            self._client.log_batch(copy.run_id, metrics, entries.params(params), entries.tags(tags))
            copy.outcome, copy.epochs, copy.test = run.state, epochs, tested
        self._set_status(copy, run.state)

    def _copy_sweep(self, state: str, figures: Metrics, tags: Mapping[str, object], artifacts: Sequence[Path]) -> None:
        assert self.sweep is not None
        copy, spec = self._parent, self.sweep.record.spec
        row = self.workspace.rows()[self.sweep].title
        grids = {f"grid.{name}": axis for name, axis in spec.axes.items()}
        params = self._new_params(copy, {**grids, "pruner": spec.pruner, "grace": spec.grace})
        metrics = entries.metrics("", figures, time.time(), 0)
        self._client.log_batch(
            copy.run_id, metrics, entries.params(params), entries.tags({"outcome": state, "row": row, **tags})
        )
        self._set_status(copy, state)
        if self.link is None:
            self.link = views.link(
                self.server, views.save_trials_view(self._client, self._experiment_id, copy.run_id, spec)
            )
            if state == "running":
                log.info(
                    "Its trials in MLflow%s: %s",
                    "" if self.server else ", once `mlflow ui` runs in the workspace",
                    self.link,
                )
        if "score" in figures:
            views.describe_experiment(self._client, self._experiment_id)
        for path in artifacts:
            artifacts_of(self._client, copy.run_id).log_artifact(str(path))

    def _copy_winner(self, run: Run, folder: RunFolder, prepared: Path | None) -> None:
        copy, mark = self._parent, f"{run.key}/{prepared.name if prepared else ''}"
        if not (copy.winner or "").startswith(mark) and folder.weights.exists():
            self._client.set_tag(copy.run_id, WINNER, "")  # an upload that breaks off must not pass for the old winner
            copy.winner = None
            for path in shareable_files(prepared) if prepared else []:
                artifacts_of(self._client, copy.run_id).log_artifact(str(path), f"{WINNER}/data")
            for path in (folder.weights, folder.record):
                artifacts_of(self._client, copy.run_id).log_artifact(str(path), WINNER)
            self._client.set_tag(copy.run_id, WINNER, mark)
            copy.winner = mark

    def _end_parent(self) -> None:
        if self._parent.status == "RUNNING":
            self._copy_sweep("interrupted", {}, {}, [])

    def _new_params(self, copy: _Copy, own: Mapping[str, object]) -> dict[str, object]:
        setup = self.setup
        params = {"model": setup.model, "dataset": setup.data.name, **setup.rules.model_dump(), **own}
        new = {name: value for name, value in params.items() if name not in copy.params}
        copy.params |= set(new)
        return new

    def _set_status(self, copy: _Copy, state: str) -> None:
        if copy.status != STATUS[state]:
            if state == "running":
                self._client.update_run(copy.run_id, status="RUNNING")
            else:
                self._client.set_terminated(copy.run_id, STATUS[state])
            copy.status = STATUS[state]

    @cached_property
    def _client(self) -> MlflowClient:
        if not self.server:
            return local_client(self.workspace)
        with setting_up(self.workspace):  # the URI may name a database that is yet to be created
            return MlflowClient(self.server)

    @cached_property
    def _experiment_id(self) -> str:
        client, name = self._client, self.setup.data.name
        with setting_up(self.workspace):
            while experiment := client.get_experiment_by_name(name):
                if experiment.lifecycle_stage == "active":
                    return str(experiment.experiment_id)
                name += "+"  # a deleted experiment keeps its name, and takes no runs
            location = None if self.server else self.workspace.artifacts.as_uri()
            return client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})

    @property
    def _parent(self) -> _Copy:
        assert self.sweep is not None
        return self._copy_of(self.sweep.record.key, self.sweep.path.name, {"kind": "sweep"})

    def _copy_of(self, key: str, name: str, tags: Mapping[str, object]) -> _Copy:
        """Found or created. The first that is asked for is the sweep, or a run on its own."""
        if self._copies is None:
            found = self._search(KEY, key)
            self._copies = found | (self._search(PARENT, found[key].run_id) if found else {})
        if key not in self._copies:
            described = {f"data.{field}": value for field, value in self.setup.data.model_dump().items()}
            described |= {"code": self.setup.code} if self.setup.code else {}
            tags = {KEY: key, "model_version": self.setup.model_version, **described, **tags}
            text = {tag: str(value) for tag, value in tags.items()}
            self._copies[key] = _Copy.of(self._client.create_run(self._experiment_id, tags=text, run_name=name))
            if PARENT not in tags:
                self._client.log_inputs(self._copies[key].run_id, [entries.dataset(self.setup.data)])
        return self._copies[key]

    def _search(self, tag: str, value: str) -> dict[str, _Copy]:
        found: dict[str, _Copy] = {}
        token = None
        while True:
            page = self._client.search_runs([self._experiment_id], f"tags.`{tag}` = '{value}'", page_token=token)
            found |= {run.data.tags[KEY]: _Copy.of(run) for run in page if KEY in run.data.tags}
            if not (token := page.token):
                return found
