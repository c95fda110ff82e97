"""A sweep's Optuna study: it proposes configs, prunes, and remembers both. Its trial numbers are the sweep's."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import OperationalError

from harness.search.choices import GRACE_EPOCHS, PRUNERS, SAMPLERS
from harness.search.samplers import Observation, Sampler
from harness.search.search_space import SearchSpace
from harness.workspace.files import StorageError, sqlite_url
from harness.workspace.migrations import Format
from harness.workspace.records import Settings, Space, State
from recommenders.names import match_name

STUDY_FORMAT = 1
REDUCTION = 3  # ASHA's rungs lie at 1, 3, 9, ... times the grace period, and a third of the trials pass each
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Study:
    def __init__(
        self,
        space: Space,
        path: Path | None = None,
        *,
        sampler: str = "tpe",
        pruner: str = "asha",
        grace: int = GRACE_EPOCHS,
        seed: int = 0,
    ) -> None:
        """Without a path, the study lives in memory."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.points = SearchSpace(space)
        self._sampler = Sampler(self.points, match_name(sampler, SAMPLERS, "sampler"))
        self._path, self._pruner, self._grace, self._seed = path, match_name(pruner, PRUNERS, "pruner"), grace, seed
        self._references = int(space.reference_trial)  # the leading trials that the sampler does not see
        with self._stored():
            self._storage = optuna.storages.get_storage(sqlite_url(path) if path else None)
            self._study = optuna.create_study(
                storage=self._storage,
                study_name="sweep",
                direction="maximize",
                load_if_exists=True,
                sampler=optuna.samplers.RandomSampler(),  # never asked
                pruner=optuna.pruners.MedianPruner()
                if self._pruner == "median"
                else optuna.pruners.SuccessiveHalvingPruner(min_resource=grace, reduction_factor=REDUCTION),
            )
            if "format" not in self._study.user_attrs:
                self._study.set_user_attr("format", STUDY_FORMAT)
        Format(STUDY_FORMAT).upgrade(self._study.user_attrs, path or Path())
        self._id = self._storage.get_study_id_from_name("sweep")
        self._history = list(map(_observation, self._study.get_trials(deepcopy=False)))
        self._taken = {self.points.identity(self._sampler.point(seen.params)) for seen in self._history}

    def config(self, number: int) -> Settings:
        if number < self._references:
            return self.points.space.reference
        return self.points.config(self._sampler.point(self._history[number].params))

    def __len__(self) -> int:
        return len(self._history)

    def unfinished(self) -> list[int]:
        return [number for number, seen in enumerate(self._history) if seen.state == TrialState.RUNNING]

    def ask(self) -> Settings | None:
        """Start the next trial: the reference first, then configs that no trial has had. None if there are no more."""
        number, params = len(self), {}
        if number >= self._references:
            # Seeded by the trial's number, so that a sweep goes the same way however often it is stopped.
            seed = random.Random(f"{self._seed}/{number}").getrandbits(32)
            point = self._sampler.propose(self._history[self._references :], self._taken, seed)
            if point is None:
                return None
            params = self._sampler.params(point)
        distributions = self._sampler.distributions if params else {}
        with self._stored():
            self._study.add_trial(
                optuna.create_trial(state=TrialState.RUNNING, params=params, distributions=distributions)
            )
        self._history.append(Observation(params))
        self._taken.add(self.points.identity(self._sampler.point(params)))
        return self.config(number)

    def should_prune(self, number: int, epoch: int, best_so_far: float) -> bool:
        """Call it after each check. The reference sets a bar for the others, but is never pruned itself."""
        seen = self._history[number]
        if self._looks(epoch) <= self._looks(seen.epoch):  # none is due, or a resumed trial repeats an epoch
            return False
        with self._stored():
            trial = optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(self._id, number))
            trial.report(best_so_far, epoch)
            seen.epoch = epoch
            return trial.should_prune() and number >= self._references

    def tell(self, number: int, state: State, score: float | None = None) -> None:
        """End a trial as complete, pruned or failed."""
        with self._stored():
            told = self._study.tell(number, score if state == "complete" else None, STATES[state])
        self._history[number] = _observation(told)

    def importances(self) -> dict[str, float]:
        return self._sampler.importances(self._history[self._references :])

    def _looks(self, epoch: int) -> int:
        """How often the pruner can have acted by this epoch. Each look costs a write, so it gets no others."""
        if self._pruner == "none" or epoch < self._grace:
            return 0
        return epoch if self._pruner == "median" else 1 + self._looks(epoch // REDUCTION)

    @contextmanager
    def _stored(self) -> Iterator[None]:
        try:
            yield
        except (StorageInternalError, OperationalError) as error:
            cause = error.__cause__ or error
            raise StorageError(f"Cannot write {self._path}: {getattr(cause, 'orig', cause)}") from error


def _observation(trial: FrozenTrial) -> Observation:
    return Observation(trial.params, trial.state, trial.values[0] if trial.values else None, trial.last_step or 0)
