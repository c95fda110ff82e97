"""A sweep's Optuna study: it proposes points, prunes, and remembers both. Its trial numbers are the sweep's."""

import itertools
import random
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from pydantic import JsonValue

from harness.workspace.files import require_format, sqlite_url
from harness.workspace.records import Run, Settings, SweepSpec

STUDY_FORMAT = 1
GRACE_EPOCHS = 5  # ASHA's rungs lie at 5, 15, 45, ... epochs
REDUCTION = 3  # a third of the trials pass each rung
RANDOM_START = 5  # points drawn at random before TPE takes over
REDRAWS = 10

Point = dict[str, int | str]  # the position of an ordered axis's value, or the text of an unordered one


class Study:
    def __init__(self, path: Path, spec: SweepSpec) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.spec = spec
        self._storage = optuna.storages.RDBStorage(sqlite_url(path))
        self._study = optuna.create_study(
            storage=self._storage,
            study_name="sweep",
            direction="maximize",
            load_if_exists=True,
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=GRACE_EPOCHS, reduction_factor=REDUCTION),
        )
        if "format" not in self._study.user_attrs:
            self._study.set_user_attr("format", STUDY_FORMAT)
        require_format(self._study.user_attrs["format"], STUDY_FORMAT, path)
        self._distributions = {axis: _distribution(values) for axis, values in spec.axes.items()}

    @property
    def _trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    def configs(self) -> list[Settings]:
        return [self._config(trial.params) for trial in self._trials]

    def unfinished(self) -> list[int]:
        return [trial.number for trial in self._trials if trial.state == TrialState.RUNNING]

    def ask(self) -> Settings:
        """Start the next trial: the reference first, then points that no trial has had."""
        point = self._propose() if self._trials else {}
        distributions = self._distributions if point else {}
        self._study.add_trial(optuna.create_trial(state=TrialState.RUNNING, params=point, distributions=distributions))
        return self._config(point)

    def should_prune(self, number: int, epoch: int, best_so_far: float) -> bool:
        """The reference sets a bar for the others at each rung, but is never pruned itself."""
        study_id = self._storage.get_study_id_from_name(self._study.study_name)
        trial = optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(study_id, number))
        if epoch not in self._trials[number].intermediate_values:  # a resumed trial may repeat a few epochs
            trial.report(best_so_far, epoch)
        return trial.should_prune() and number > 0

    def tell(self, number: int, run: Run) -> None:
        if run.state == "complete":
            self._study.tell(number, run.score)
        else:
            self._study.tell(number, state=TrialState.PRUNED if run.state == "pruned" else TrialState.FAIL)

    def _propose(self) -> Point:
        """TPE works on a copy of the study, which leaves out the reference and absorbs its repeated suggestions."""
        trials, taken = self._trials, self.configs()
        # Seeded by the trial's number, so that a sweep goes the same way however often it is stopped.
        sampler = optuna.samplers.TPESampler(seed=len(trials), n_startup_trials=RANDOM_START)
        scratch = optuna.create_study(direction="maximize", sampler=sampler)
        scratch.add_trials(trials[1:])
        for _ in range(REDRAWS):
            point = scratch.ask(self._distributions).params
            if self._config(point) not in taken:
                return point
        free = [point for point in self._grid() if self._config(point) not in taken]
        return random.Random(len(trials)).choice(free)

    def _grid(self) -> list[Point]:
        options: list[Sequence[int | str]] = [
            range(len(values)) if _ordered(values) else [str(value) for value in values]
            for values in self.spec.axes.values()
        ]
        return [dict(zip(self.spec.axes, point, strict=True)) for point in itertools.product(*options)]

    def _config(self, point: Point) -> Settings:
        chosen = {axis: self.spec.axes[axis][at] if isinstance(at, int) else at for axis, at in point.items()}
        return self.spec.reference | chosen


def _ordered(values: list[JsonValue]) -> bool:
    return not all(isinstance(value, str) for value in values)


def _distribution(values: list[JsonValue]) -> BaseDistribution:
    if _ordered(values):
        return IntDistribution(0, len(values) - 1)
    return CategoricalDistribution([str(value) for value in values])
