"""How many epochs and seconds a run is likely to take, from what a few of its batches cost.

The constants follow the recorded curves of benchmarks/tables and the section on early stopping in docs/measurements.md.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from harness.patience import last_epoch
from harness.training.costs import StageCost
from harness.training.stopping import turns_to_next_check
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Rules
from recommenders.stages import After, OnLoss, OnValidation

# A stage whose epoch moves the weights by 1 (see Cost) has its last gain near this epoch. With a hundredth of that
# movement, it takes 2.5 times as long.
LAST_GAIN, SLOWING = 95, 0.2
LAST_GAIN_WITHOUT_GRADIENTS = 40
USUAL_SPAN = Rules().patience  # with less patience than this, a run gives up before its later gains
EPOCH_OVERHEAD = 0.005  # seconds in which the harness reports and records an epoch

# At the ends of a range, each of these is so many times too low or too high.
PACE_DOUBT = 1.4
EPOCH_DOUBT, KNOWN_EPOCH_DOUBT = 1.42, 1.2


@dataclass(frozen=True)
class Lengths:
    """The lengths of runs at one end of a range."""

    rules: Rules
    end: int  # -1 for the low end, and 1 for the high one
    known: Mapping[str, float]  # the epochs of each stage in earlier runs, where there are any

    @property
    def pace(self) -> float:
        """The factor on all seconds that were measured."""
        return float(PACE_DOUBT**self.end)

    def epochs(self, stage: StageCost) -> float:
        """Of a stage that is left to end by itself."""
        stop, rules = stage.stop, self.rules
        if isinstance(stop, After):
            return min(stop.epochs, rules.max_epochs)
        if stage.name in self.known:
            likely, doubt = self.known[stage.name], KNOWN_EPOCH_DOUBT
        else:
            likely, doubt = self._ending(stop, self._last_gain(stage)), EPOCH_DOUBT
        return min(max(likely * float(doubt**self.end), self._ending(stop, 1)), rules.max_epochs)

    def seconds(self, stage: StageCost, epochs: float, spaced_checks: bool = False) -> float:
        checks = self._checks(stage, epochs, spaced_checks)
        return self.pace * (epochs * (stage.epoch.seconds + EPOCH_OVERHEAD) + checks * stage.check_seconds)

    def _last_gain(self, stage: StageCost) -> int:
        if not stage.epoch.movement:
            return LAST_GAIN_WITHOUT_GRADIENTS
        stop = stage.stop
        span = stop.patience if isinstance(stop, OnLoss) else self.rules.patience * _check_every(stage)
        impatience = min(1, span / USUAL_SPAN) ** 0.5
        return int(LAST_GAIN * stage.epoch.movement**-SLOWING * impatience) + 1

    def _ending(self, stop: OnValidation | OnLoss, last_gain: int) -> int:
        if isinstance(stop, OnLoss):
            return last_gain + stop.patience
        return last_epoch([(last_gain, 1)], self.rules.patience, stop.check_every, stop.warm_up)

    def _checks(self, stage: StageCost, epochs: float, spaced: bool) -> float:
        if not isinstance(stage.stop, OnValidation):
            return 1
        turns = epochs / stage.stop.check_every
        if not spaced:
            return max(1, turns)
        count = turn = 0
        while turn < turns:
            count, turn = count + 1, turn + turns_to_next_check(turn, self.rules)
        return count


def known_epochs(runs: Iterable[Run], rules: Rules) -> dict[str, float]:
    """The mean epochs of each stage, among the ``runs`` in which it ended as it would under these ``rules``."""
    lengths = defaultdict(list)
    for run in runs:
        then = run.setup.rules
        if then.patience == rules.patience and run.refit is None:
            endings = ["patience", "max-epochs"] if then.max_epochs >= rules.max_epochs else ["patience"]
            for epoch in run.curve:
                if epoch.stop in endings and not epoch.shared:
                    lengths[epoch.stage].append(epoch.number)
    return {stage: statistics.fmean(numbers) for stage, numbers in lengths.items()}


def _check_every(stage: StageCost) -> int:
    return stage.stop.check_every if isinstance(stage.stop, OnValidation) else 1
