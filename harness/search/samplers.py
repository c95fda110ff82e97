"""Proposes the next point from the trials so far, and says which axes mattered."""

import random
import warnings
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState
from pydantic import JsonValue

from harness.search.search_space import SearchSpace
from harness.workspace.records import Axis, Range, Settings

RANDOM_START = 5  # points drawn at random before a model of the scores takes over
REDRAWS = {"tpe": 10, "gp": 3}  # of a point that is taken or not allowed, before one is drawn at random
RANDOM_DRAWS = 20_000  # a space that cannot be listed counts as exhausted when so many find nothing new
# A model of the scores sees only the best trials and the latest, so that a proposal's cost does not grow.
BEST_SEEN, LATEST_SEEN = 20, 80

Params = dict[str, int | float | str]  # a point as Optuna has it: an ordered choice is its position


@dataclass
class Observation:
    params: Params
    state: TrialState = TrialState.RUNNING
    score: float | None = None  # the best so far
    epoch: int = 0  # when the pruner last saw it


class Sampler:
    def __init__(self, points: SearchSpace, name: str) -> None:
        if name == "grid":
            points.require_grid()
        self.points = points
        self.name = name
        self.distributions = {axis: _distribution(values) for axis, values in points.searched.items()}

    def point(self, params: Params) -> Settings:
        return {name: _decode(self.points.searched[name], value) for name, value in params.items()}

    def params(self, point: Settings) -> Params:
        return {name: _encode(axis, point[name]) for name, axis in self.points.searched.items()}

    def propose(self, history: Sequence[Observation], taken: Container[str], seed: int) -> Settings | None:
        """An allowed point whose identity is not taken, if there is one."""
        points = self.points
        free = (point for point in self._candidates(history, seed) if points.identity(point) not in taken)
        return next(filter(points.allows, free), None)

    def importances(self, history: Sequence[Observation]) -> dict[str, float]:
        """PED-ANOVA's shares, with a pruned trial at its best score. Empty while the trials cannot tell."""
        scored = [seen for seen in history if seen.state in (TrialState.COMPLETE, TrialState.PRUNED)]
        if len({seen.score for seen in scored}) < 2:
            return {}
        study = optuna.create_study(direction="maximize")
        study.add_trials(self._trial(seen, TrialState.COMPLETE, seen.score) for seen in scored)
        with warnings.catch_warnings(action="ignore"):
            shares = optuna.importance.get_param_importances(
                study, evaluator=optuna.importance.PedAnovaImportanceEvaluator(), normalize=False
            )
        total = sum(shares.values())  # Optuna would turn no evidence at all into equal shares
        return {name: float(share / total) for name, share in shares.items()} if total > 0 else {}

    def _candidates(self, history: Sequence[Observation], seed: int) -> Iterator[Settings]:
        grid, source = self.points.grid, random.Random(seed)
        if self.name in REDRAWS and sum(seen.score is not None for seen in history) >= RANDOM_START:
            # The scratch study keeps a refused proposal as a running trial, which steers the next one elsewhere.
            scratch = self._scratch_study(history, seed)
            for _ in range(REDRAWS[self.name]):
                yield self.point(scratch.ask(self.distributions).params)
        if self.name != "grid":
            for _ in range(RANDOM_DRAWS if grid is None else 100):
                yield self.points.draw(source)
        if grid is not None:
            yield from grid.values() if self.name == "grid" else source.sample(list(grid.values()), len(grid))

    def _scratch_study(self, history: Sequence[Observation], seed: int) -> optuna.Study:
        older = history[:-LATEST_SEEN]
        best = sorted(older, key=lambda seen: (seen.state == TrialState.COMPLETE, seen.score or 0))[-BEST_SEEN:]
        kind = optuna.samplers.TPESampler if self.name == "tpe" else optuna.samplers.GPSampler
        study = optuna.create_study(direction="maximize", sampler=kind(seed=seed, n_startup_trials=1))
        worst = min(seen.score for seen in history if seen.score is not None)
        for seen in (*best, *history[-LATEST_SEEN:]):
            # Optuna ignores failed trials, and its GP pruned ones too, so it would keep returning to their regions.
            if seen.state == TrialState.RUNNING:
                study.add_trial(self._trial(seen, seen.state, None))
            elif self.name == "gp" or seen.state == TrialState.COMPLETE:
                study.add_trial(self._trial(seen, TrialState.COMPLETE, worst if seen.score is None else seen.score))
            else:
                study.add_trial(self._trial(seen, TrialState.PRUNED, seen.score))
        return study

    def _trial(self, seen: Observation, state: TrialState, score: float | None) -> FrozenTrial:
        return optuna.create_trial(
            state=state,
            value=score,
            params=seen.params,
            distributions=self.distributions,
            intermediate_values={} if score is None else {seen.epoch: score},
        )


def ordered(values: Sequence[JsonValue]) -> bool:
    return not any(isinstance(value, str) for value in values)


def _distribution(axis: Axis) -> BaseDistribution:
    if not isinstance(axis, Range):
        return IntDistribution(0, len(axis) - 1) if ordered(axis) else CategoricalDistribution(list(map(str, axis)))
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


def _encode(axis: Axis, value: JsonValue) -> int | float | str:
    if isinstance(axis, Range):
        assert isinstance(value, int | float)
        return value
    return axis.index(value) if ordered(axis) else str(value)


def _decode(axis: Axis, param: int | float | str) -> JsonValue:
    if isinstance(axis, Range):
        return int(param) if axis.integer else float(param)
    return axis[int(param) if ordered(axis) else list(map(str, axis)).index(str(param))]
