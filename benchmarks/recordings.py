"""The validation curves of a task's trials, as kept in benchmarks/trials. What is not there yet is trained and added.

A curve skips checks as a pausing search does, unless a search that skips none has needed it. Its seconds are processor
time on one thread. Settings that affect scoring alone stay at the value that training watches.
"""

import json
import os
import tempfile
import time
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from tasks import OWN_MODELS, OWN_SPACE, Task

from harness.datasets.dataset import SearchData
from harness.datasets.loading import open_dataset
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.evaluation.ranking import DivergedError
from harness.requests import RULES, DataRequest
from harness.search.search_space import SearchSpace
from harness.search.spaces import own_space, requested_space
from harness.training.loop import Training
from harness.training.models import build_model
from harness.training.stopping import turns_to_next_check
from harness.workspace.files import replacing
from harness.workspace.records.setups import Settings
from recommenders.registry import model_class, model_name

CPU = torch.device("cpu")
SAVE_SECONDS = 60  # a search that pauses can train for most of an hour before any of its trials ends


@dataclass
class Curve:
    point: Settings  # its value on each searched axis
    epoch_seconds: float = 0.0
    check_seconds: float = 0.0
    scores: list[float | None] = field(default_factory=list)  # NDCG@20 in percent at each turn, or None if skipped
    seed: int = 0
    check_every: int = 1
    stop: str | None = None  # what ended its training, unless no search has needed its end yet
    spaced: bool = False  # whether it skips checks
    won_on: list[str] = field(default_factory=list)  # the datasets on which a search has chosen this config

    @property
    def epochs(self) -> int:
        return len(self.scores) * self.check_every

    @property
    def checked(self) -> list[float]:
        return [score for score in self.scores if score is not None]

    @property
    def best(self) -> float:
        return 0 if self.stop == "failure" else max(self.checked)

    @property
    def seconds(self) -> float:
        return self.epochs * self.epoch_seconds + len(self.checked) * self.check_seconds

    def score_at(self, epoch: int) -> float:
        """A trial that skips checks can stop later than the recording did. It then keeps the last recorded score."""
        score = self.scores[min(epoch, self.epochs) // self.check_every - 1]
        assert score is not None, "This check was skipped."
        return score

    def with_spaced_checks(self) -> Self:
        """The same epochs without the checks that a pausing search skips, so that any two curves compare fairly."""
        turns = [1]
        while turns[-1] < len(self.scores):
            turns.append(min(turns[-1] + turns_to_next_check(turns[-1], RULES), len(self.scores)))
        scores = [score if turn in turns else None for turn, score in enumerate(self.scores, start=1)]
        return replace(self, scores=scores, spaced=True)


def recorded(path: Path) -> list[Curve]:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [Curve(**json.loads(line)) for line in lines]


class Recordings:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.model = model_name(OWN_MODELS.get(task.model, task.model))
        wide = requested_space(self.model, str(OWN_SPACE) if task.is_own else "wide")
        assert wide is not None
        self.space = SearchSpace(own_space(self.model, task.dataset, {}, wide, lambda config: None))
        self.curves = {(self.space.identity(curve.point), curve.seed): curve for curve in recorded(task.path)}
        self._trainings: dict[tuple[str, int], Training] = {}
        self._is_warm = False
        self._saved_at = time.monotonic()

    def curve(self, config: Settings, epochs: int = RULES.max_epochs, spaced: bool = True, seed: int = 0) -> Curve:
        """The config's curve, for at least so many ``epochs`` unless it ends sooner."""
        key = self.space.identity(config), seed
        curve = self.curves.get(key)
        lacks_checks = curve is not None and curve.spaced and not spaced
        if curve is not None and not lacks_checks and (curve.stop or curve.epochs >= epochs):
            return curve
        if not self._is_warm:  # imports and compiled loops load in a process's first epoch, and are no config's cost
            self._new_training(self.space.definition.reference, seed, spaced).advance()
            self._is_warm = True
        if lacks_checks or key not in self._trainings:  # what an earlier command left unfinished is trained anew
            self._trainings[key] = self._new_training(config, seed, spaced)
            self.curves[key] = Curve(
                point={name: config[name] for name in self.space.searched},
                seed=seed,
                check_every=getattr(self._trainings[key].stages[-1].stop, "check_every", 1),
                spaced=spaced,
                won_on=curve.won_on if curve else [],
            )
        curve = self.curves[key]
        while not curve.stop and curve.epochs < epochs:
            _add_check(curve, self._trainings[key])
        if curve.stop:
            del self._trainings[key]
        if curve.stop or time.monotonic() > self._saved_at + SAVE_SECONDS:
            self.save()
        return curve

    def save(self) -> None:
        rows = [asdict(curve) for curve in self.curves.values()]
        for row in rows:
            row["epoch_seconds"], row["check_seconds"] = round(row["epoch_seconds"], 4), round(row["check_seconds"], 4)
        with replacing(self.task.path) as partial:
            partial.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows), "utf-8")
        self._saved_at = time.monotonic()

    @cached_property
    def _data(self) -> SearchData:
        request = DataRequest(self.task.dataset, Path(os.environ["HARNESS_DATA_DIR"]), self.task.scenario)
        with tempfile.TemporaryDirectory() as folder:
            return open_dataset(request, Path(folder)).dataset.visible

    def _new_training(self, config: Settings, seed: int, spaced: bool) -> Training:
        torch.set_num_threads(1)
        kind = model_class(self.model)
        model = build_model(kind, kind.config_class.from_stored(config), training_data(self._data, CPU), seed)
        return Training(model, validation_holdout(self._data, True, CPU), RULES, seed, spaced_checks=spaced)


def _add_check(curve: Curve, training: Training) -> None:
    """Train up to the next check. A run that diverges or collapses ends with a score of 0."""
    started, before = time.process_time(), len(training.curve)
    try:
        while training.advance().validation_seconds is None:
            pass
    except DivergedError:
        curve.scores.append(0)
        curve.stop = "failure"
        return
    seconds = time.process_time() - started
    epochs, last = training.curve[before:], training.curve[-1]
    checking = seconds * (last.validation_seconds or 0) / sum(epoch.total_seconds for epoch in epochs)

    turns = max(1, sum(epoch.final_stage for epoch in epochs) // curve.check_every)
    curve.scores += [None] * (turns - 1)
    curve.scores.append(round(100 * (last.validation or {}).get(RULES.metric, 0), 3))
    curve.stop = last.stop
    # The seconds are running means.
    curve.epoch_seconds += ((seconds - checking) / curve.check_every - turns * curve.epoch_seconds) / len(curve.scores)
    curve.check_seconds += (checking - curve.check_seconds) / len(curve.checked)
