"""A record's content, as MLflow's metrics, parameters and tags."""

import re
from collections.abc import Mapping

from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from harness.workspace.records.runs import Epoch, Run
from harness.workspace.records.setups import DataInfo


def points(epoch: Epoch, step: int) -> list[Metric]:
    stage = "" if epoch.final_stage else f"{epoch.stage}/"
    timings = {"epoch": epoch.seconds} | ({"validation": epoch.validation_seconds} if epoch.validation_seconds else {})
    groups = {"train/": epoch.figures, "val/": epoch.validation or {}, "seconds/": timings}
    return [point for group, values in groups.items() for point in metrics(stage + group, values, epoch.ended_at, step)]


def summary(run: Run) -> list[Metric]:
    """A run's result. MLflow's tables show a curve's last value, which is not its best."""
    if run.best is None or run.score is None:  # a refit has no validation
        return metrics("test/", run.test, run.curve[-1].ended_at, 0) if run.test else []
    # A fixed time makes logging these again a no-op. MLflow shows the latest, so newer rules add a second.
    at = run.curve[-1].ended_at + run.evaluation - 1
    totals = {"score": run.score, "epochs": run.epochs, "best_epoch": run.best.number}
    seconds = {"total": run.seconds, "inference": run.inference_seconds or 0}
    groups = {"": totals, "seconds/": seconds, "best_val/": run.validation, "test/": run.test or {}}
    return [point for group, values in groups.items() for point in metrics(group, values, at, 0)]


def settings(run: Run) -> dict[str, object]:
    """A parameter cannot change, so the settings that are chosen after training wait until then."""
    undecided = set() if run.finished or not run.variants else set(run.variants[0])
    known = {name: value for name, value in run.scored_config.items() if name not in undecided}
    return {**known, **{f"watched.{name}": value for name, value in run.watched.items()}, "seed": run.seed}


def dataset(data: DataInfo) -> DatasetInput:
    """Its name and its fingerprint, and none of its rows."""
    return DatasetInput(Dataset(data.name, data.fingerprint, "code", '{"tags": {}}'))


def metrics(prefix: str, values: Mapping[str, float], at: float, step: int) -> list[Metric]:
    names = (re.sub(r"[^\w/.-]", "_", (prefix + name).replace("@", "_at_")) for name in values)
    names = (re.sub(r"(^|(?<=/))\.{0,2}/", "_", name) for name in names)  # MLflow refuses a path with // or ../ in it
    return [Metric(name, value, int(at * 1000), step) for name, value in zip(names, values.values(), strict=True)]


def params(values: Mapping[str, object]) -> list[Param]:
    return [Param(name, str(value)[:5000]) for name, value in values.items()]


def tags(values: Mapping[str, object]) -> list[RunTag]:
    return [RunTag(name, str(value)[:5000]) for name, value in values.items()]
