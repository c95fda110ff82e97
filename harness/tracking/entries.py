"""A record's content, as MLflow's metrics, parameters and tags."""

import math
import re
from collections.abc import Mapping
from functools import cache

from mlflow.entities import Dataset, DatasetInput, Metric

from harness.workspace.records.runs import Epoch, Metrics, Run
from harness.workspace.records.setups import DataInfo


def points(epoch: Epoch, step: int) -> list[Metric]:
    stage = "" if epoch.final_stage else f"{epoch.stage}/"
    timings = {"epoch": epoch.seconds} | ({"validation": epoch.validation_seconds} if epoch.validation_seconds else {})
    values = _grouped({"train/": epoch.figures, "val/": epoch.validation or {}, "seconds/": timings})
    at = milliseconds(epoch.ended_at)
    return [Metric(legal_name(stage + name), value, at, step) for name, value in values.items()]


def summary(run: Run) -> Metrics:
    """A run's result so far. MLflow's tables show a curve's last value, which is not its best.

    Its pages list metrics in the order of their arrival, and Compare draws a missing one above all others. So the score
    comes first, and is NaN while there is none.
    """
    if run.refit is not None:  # it has no validation
        return _grouped({"test/": run.test or {}})
    epochs: Metrics = {"epochs": run.epochs} if run.curve else {}
    if run.best is None:
        return {"score": math.nan} | epochs
    results = {"test/": run.test or {}, "best_val/": run.validation}
    seconds = {"total": run.seconds, "inference": run.inference_seconds or 0}
    if run.score is None:  # a metric cannot be deleted, so a failure blanks the scores that were logged before
        results["best_val/"] = dict.fromkeys(run.validation, math.nan)
    effort: dict[str, Mapping[str, float]] = {"": epochs | {"best_epoch": run.best.number}, "seconds/": seconds}
    return {"score": math.nan if run.score is None else run.score} | _grouped({**results, **effort})


def settings(run: Run) -> dict[str, object]:
    """A parameter cannot change, so the settings that are chosen after training wait until then."""
    undecided = set() if run.finished or not run.variants else set(run.variants[0])
    known = {name: value for name, value in run.scored_config.items() if name not in undecided}
    return {**known, **{f"watched.{name}": value for name, value in run.watched.items()}, "seed": run.seed}


def dataset(data: DataInfo) -> DatasetInput:
    """Its name and its fingerprint, and none of its rows."""
    return DatasetInput(Dataset(data.name, data.fingerprint, "code", '{"tags": {}}'))


def texts(values: Mapping[str, object]) -> dict[str, str]:
    """As the values of parameters or tags."""
    return {name: str(value)[:5000] for name, value in values.items()}


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


@cache
def legal_name(metric: str) -> str:
    name = re.sub(r"[^\w/.-]", "_", metric.replace("@", "_at_"))
    return re.sub(r"(^|(?<=/))\.{0,2}/", "_", name)  # MLflow refuses a path with // or ../ in it


def _grouped(groups: Mapping[str, Mapping[str, float]]) -> Metrics:
    return {prefix + name: value for prefix, values in groups.items() for name, value in values.items()}
