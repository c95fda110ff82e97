"""Asks an Optuna sampler for the next config. The study that it learns from is rebuilt in memory from the trials."""

import math
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState
from pydantic import JsonValue

from harness.requests import RULES
from harness.search.forecasts import forecasts
from harness.search.search_space import SearchSpace, nearest_value
from harness.search.trials import Trial
from harness.workspace.records.setups import Rules, Settings
from harness.workspace.records.sweeps import Axis, Range

RANDOM_START = 5  # trials that a sweep without starts draws at random, before a model of the scores takes over
REDRAWS = {"forecast": 10, "tpe": 10, "gp": 3}  # of a point that is taken or not allowed, before one is drawn at random
RANDOM_DRAWS = 5000  # a space that cannot be listed counts as exhausted when so many find nothing new
# A model of the scores sees only the best trials and the latest, so that a proposal's cost does not grow.
BEST_SEEN, LATEST_SEEN = 20, 80
SLOWNESS_PENALTY = 0.005  # the forecast sampler takes this share off a score for each doubling of an epoch's seconds
TRIALS_FOR_IMPORTANCES = 10
JUDGED = ("complete", "pruned", "paused")

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Proposer:
    def __init__(self, space: SearchSpace, sampler: str = "random", seed: int = 0, rules: Rules = RULES) -> None:
        """``sampler`` is one of the names that --sampler takes. Another ``seed`` gives another search.

        ``rules`` say how long the trials may train, and so how far an unfinished one can still rise.
        """
        self.space, self.sampler, self.seed, self.rules = space, sampler, seed, rules
        self.distributions = {name: _distribution(axis) for name, axis in space.searched.items()}

    @property
    def learns(self) -> bool:
        """Whether the sampler models the scores."""
        return self.sampler in REDRAWS

    def propose(self, trials: Sequence[Trial]) -> Settings | None:
        """The config of the trial after these, or None if the space has no new one left."""
        # Seeded by the trial's number, so that a sweep goes the same way however often it is stopped.
        seed = random.Random(f"{self.seed}/{len(trials)}").getrandbits(32)
        taken = {self.space.identity(trial.config) for trial in trials}
        free = (point for point in self._candidates(trials, seed) if self.space.identity(point) not in taken)
        return next(map(self.space.config, filter(self.space.allows, free)), None)

    def random_points(self, count: int, seed: int = 0) -> Iterator[Settings]:
        """``count`` points, uniform on each axis's own scale. The space's constraints may not allow them."""
        return self._asked(optuna.create_study(sampler=RandomSampler(seed)), count)

    def importances(self, trials: Sequence[Trial]) -> dict[str, float]:
        """The share of each axis that varied, by PED-ANOVA, with a pruned trial at its best score.

        It is empty while the trials cannot tell.
        """
        scored = [trial for trial in self._inside(trials) if trial.state in JUDGED]
        varied = [name for name in self.distributions if len({repr(trial.config[name]) for trial in scored}) > 1]
        if len(scored) < TRIALS_FOR_IMPORTANCES or len({trial.score for trial in scored}) < 2 or not varied:
            return {}
        study = optuna.create_study(direction="maximize")
        study.add_trials(self._frozen(trial, TrialState.COMPLETE, trial.score) for trial in scored)
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator()
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator, params=varied, normalize=False)
        total = sum(shares.values())  # Optuna would turn no evidence at all into equal shares
        return {name: float(share / total) for name, share in shares.items()} if total > 0 else {}

    def _inside(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials that Optuna can be told of. Only the reference and those of --try can lie outside the space."""
        return [trial for trial in trials if not trial.protected or self.space.contains(trial.config)]

    def _candidates(self, trials: Sequence[Trial], seed: int) -> Iterator[Settings]:
        grid, seen = self.space.grid, self._inside(trials)
        enough = 1 if any(trial.start for trial in trials) else RANDOM_START
        if self.learns and sum(trial.state in JUDGED for trial in seen) >= enough:
            kind = GPSampler if self.sampler == "gp" else TPESampler
            yield from self._asked(self._study(seen, kind(seed=seed, n_startup_trials=1)), REDRAWS[self.sampler])
        if self.sampler != "grid":
            yield from self.random_points(RANDOM_DRAWS if grid is None else 100, seed)
        if grid is not None:
            points = list(grid.values())
            yield from points if self.sampler == "grid" else random.Random(seed).sample(points, len(points))

    def _asked(self, study: optuna.Study, count: int) -> Iterator[Settings]:
        """A point that is refused stays in the study as a running trial, which steers the next one elsewhere."""
        for _ in range(count):
            yield self._point(study.ask(self.distributions).params)

    def _point(self, params: Mapping[str, int | float | str]) -> Settings:
        return {name: _decode(axis, params[name]) for name, axis in self.space.searched.items()}

    def _study(self, trials: Sequence[Trial], sampler: BaseSampler) -> optuna.Study:
        best = sorted(trials[:-LATEST_SEEN], key=lambda trial: (trial.state == "complete", trial.score or 0))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        worst = min(trial.score for trial in trials if trial.score is not None)
        quickest = min(trial.pace for trial in trials if trial.score is not None)
        for trial in (*best[-BEST_SEEN:], *trials[-LATEST_SEEN:]):
            # Optuna ignores failed trials, and its GP pruned ones too, so it would keep returning to their regions.
            if trial.state in ("running", "interrupted"):
                study.add_trial(self._frozen(trial, TrialState.RUNNING, None))
            elif self.sampler == "forecast" and trial.score is not None:
                study.add_trial(self._frozen(trial, TrialState.COMPLETE, self._merit(trial, trial.score, quickest)))
            elif self.sampler == "gp" or trial.state == "complete":
                study.add_trial(self._frozen(trial, TrialState.COMPLETE, worst if trial.score is None else trial.score))
            else:
                study.add_trial(self._frozen(trial, TrialState.PRUNED, trial.score))
        return study

    def _merit(self, trial: Trial, score: float, quickest: float) -> float:
        """The score that the trial is heading for, less a little if its epochs are slower than the ``quickest``."""
        if trial.state != "complete" and trial.checks:
            score = forecasts(trial, 0, self.rules)[-1].mean
        return score - abs(score) * SLOWNESS_PENALTY * math.log2(trial.pace / quickest)

    def _frozen(self, trial: Trial, state: TrialState, score: float | None) -> FrozenTrial:
        return optuna.create_trial(
            state=state,
            value=score,
            params={name: _encode(axis, trial.config[name]) for name, axis in self.space.searched.items()},
            distributions=self.distributions,
            intermediate_values={} if score is None else {trial.epoch: score},
        )


def _ordered(values: Sequence[JsonValue]) -> bool:
    return not any(isinstance(value, str) for value in values)


def _distribution(axis: Axis) -> BaseDistribution:
    """Optuna gets ordered choices as their positions, so that it can tell which are neighbours."""
    if not isinstance(axis, Range):
        return IntDistribution(0, len(axis) - 1) if _ordered(axis) else CategoricalDistribution(list(map(str, axis)))
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


def _encode(axis: Axis, value: JsonValue) -> int | float | str:
    """A value can lie off its axis, as when the axis's condition does not hold. The nearest then stands for it."""
    value = nearest_value(axis, value)
    if isinstance(axis, Range):
        assert isinstance(value, int | float)
        return value
    return axis.index(value) if _ordered(axis) else str(value)


def _decode(axis: Axis, param: int | float | str) -> JsonValue:
    if isinstance(axis, Range):
        return int(param) if axis.integer else float(param)
    return axis[int(param) if _ordered(axis) else list(map(str, axis)).index(str(param))]
