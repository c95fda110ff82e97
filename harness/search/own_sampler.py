"""Proposals from an Optuna sampler that the user has built."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import optuna
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from harness.search.proposals import Proposer
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.records.setups import Settings
from recommenders.errors import InputError

REDRAWS = 100  # of a point that is taken or not allowed, before one is drawn at random


def require_sampler(sampler: object) -> None:
    if not isinstance(sampler, BaseSampler):
        raise InputError(f"sampler takes a name or an Optuna sampler, such as QMCSampler(), and not {sampler!r}.")


class OwnSamplerProposer(Proposer):
    """Keeps one study for as long as the command runs, because many samplers store their state in its trials."""

    def __init__(self, space: SearchSpace, sampler: BaseSampler, seed: int = 0) -> None:
        super().__init__(space, "random", seed)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self._waiting: dict[int, str] = {}  # the identity of each of the study's trials that has no result yet
        self._known: set[str] = set()

    def _candidates(self, trials: Sequence[Trial], seed: int) -> Iterator[Settings]:
        for _ in range(REDRAWS):
            self._learn(trials)
            asked = self.study.ask(self.distributions)
            point = self._point(asked.params)
            if self.space.allows(point):
                self._waiting[asked.number] = self.space.identity(point)
                yield point
            else:
                self._tell(asked.number, None)
        yield from super()._candidates(trials, seed)

    def _learn(self, trials: Sequence[Trial]) -> None:
        """Give the study every result that it lacks. A pruned or paused trial counts at its best score."""
        ended = {self.space.identity(trial.config): trial for trial in trials if trial.judged}
        for number, identity in list(self._waiting.items()):
            if identity in ended:
                self._tell(number, ended[identity].score)
                self._known.add(self._waiting.pop(number))
        for trial in self._inside(list(ended.values())):
            if (identity := self.space.identity(trial.config)) not in self._known and trial.score is not None:
                self._known.add(identity)
                self.study.add_trial(self._frozen(trial, TrialState.COMPLETE, trial.score))

    def _tell(self, number: int, score: float | None) -> None:
        with suppress(RuntimeError):  # an exhaustive sampler ends by stopping a study that Optuna is not running
            self.study.tell(number, score, TrialState.FAIL if score is None else TrialState.COMPLETE)
