"""The configs that a new sweep trains first, because they have done well elsewhere."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.records.runs import StartOrigin
from harness.workspace.records.setups import Settings

MOST_STARTS = 7  # so that most of the usual 30 trials are left to the sampler
FAR_APART = 0.5  # as a share of some axis


class Proposal(NamedTuple):
    config: Settings
    start: StartOrigin | None = None  # None if the sampler has proposed it


def far_apart(ranked: Iterable[Proposal], space: SearchSpace) -> Iterator[Proposal]:
    """The first of a sweep's ``ranked`` configs, and then each that lies far from all those taken so far.

    A sweep's best few are mostly near copies. If an edit has moved the best region, they would all miss it together.
    """
    taken: list[Settings] = []
    for one in ranked:
        if all(space.difference(one.config, config) >= FAR_APART for config in taken):
            taken.append(one.config)
            yield one


class Starts:
    def __init__(self, space: SearchSpace, known: Iterable[Proposal] = ()) -> None:
        """The ``known`` configs come in the order in which to try them, and need not lie in the ``space``.

        They are read only when the first is needed. By then, the earlier rows of a suite have trials to learn from.
        """
        self.space = space
        self.known = known

    def next(self, trials: Sequence[Trial]) -> Proposal | None:
        """The first that is not among the ``trials``. There is none once the sampler has taken over."""
        if any(trial.sampled for trial in trials) or sum(trial.start for trial in trials) >= MOST_STARTS:
            return None
        taken = {self.space.identity(trial.config) for trial in trials}
        return next((one for one in self._fitted if self.space.identity(one.config) not in taken), None)

    @cached_property
    def _fitted(self) -> list[Proposal]:
        points = [(self.space.nearest(one.config), one.start) for one in self.known]
        return [Proposal(self.space.config(point), start) for point, start in points if self.space.allows(point)]
