"""One run in MLflow. It remembers what MLflow has, and so sends only what differs."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from harness.tracking import entries
from harness.tracking.clients import artifacts_of
from harness.tracking.database import add_history

# MLflow has no status for "pruned" or "paused"; the outcome tag tells them from an interruption.
STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "paused": "KILLED",
    "interrupted": "KILLED",
    "failed": "FAILED",
}
ONE_REQUEST = 700  # MLflow splits a batch of more metrics, and may then store its tags but not all of them


class Copy:
    def __init__(self, client: MlflowClient, run: Run, database: Path | None) -> None:
        """``database`` is the workspace's own, if the run is in that."""
        self._client, self._database, self._info = client, database, run.info
        self.id: str = run.info.run_id
        self.status: str = run.info.status
        self.tags: dict[str, str] = dict(run.data.tags)
        self._params, self._metrics = set(run.data.params), dict(run.data.metrics)
        self._end = run.info.end_time

    def update(
        self,
        figures: Mapping[str, float],
        params: Mapping[str, object],
        tags: Mapping[str, object],
        points: Sequence[Metric] = (),
    ) -> set[str]:
        """Returns the names of the ``figures`` and ``tags`` that have changed. ``points`` go on with its curves."""
        named = {entries.legal_name(name): float(value) for name, value in figures.items()}
        new_figures = {name: value for name, value in named.items() if not _same(self._metrics.get(name), value)}
        new_params = {name: text for name, text in entries.texts(params).items() if name not in self._params}
        new_tags = {name: text for name, text in entries.texts(tags).items() if self.tags.get(name) != text}
        now = entries.milliseconds(time.time())  # of several values, MLflow shows the latest
        metrics = [Metric(name, value, now, 0) for name, value in new_figures.items()] + self._after_shortcut(points)
        if len(metrics) > ONE_REQUEST:
            self._client.log_batch(self.id, metrics)
            metrics = []
        if metrics or new_params or new_tags:
            self._client.log_batch(
                self.id,
                metrics,
                [Param(*one) for one in new_params.items()],
                [RunTag(*one) for one in new_tags.items()],
            )
        self._metrics |= new_figures
        self._params |= new_params.keys()
        self.tags |= new_tags
        return {*new_figures, *new_tags}

    def set_state(self, state: str, seconds: float) -> None:
        """MLflow's Duration runs from a start to an end. So the end is put ``seconds`` after the start."""
        status, end = STATUS[state], self._info.start_time + entries.milliseconds(seconds)
        if state == "running":
            if self.status != status:
                self._client.update_run(self.id, status)
        elif (self.status, self._end) != (status, end):
            self._client.set_terminated(self.id, status, end)
            self._end = end
        self.status = status

    def upload(self, path: Path) -> None:
        artifacts_of(self._client, self._info).log_artifact(str(path))

    def _after_shortcut(self, points: Sequence[Metric]) -> list[Metric]:
        """Write what can go straight into the workspace's database, and return the points that are left for MLflow."""
        if self._database is None:
            return list(points)
        last = {point.key: point for point in points}
        left, history = [], []
        for point in points:
            if point is last[point.key] or not math.isfinite(point.value):
                left.append(point)
            else:
                history.append((point.key, point.value, point.timestamp, point.step))
        if history:
            add_history(self._database, self.id, history)
        return left


def _same(stored: float | None, value: float) -> bool:
    return stored is not None and (stored == value or (math.isnan(stored) and math.isnan(value)))
