"""How many epochs and seconds a run is likely to take, from what a few of its batches cost.

The constants follow recorded curves of six models, and the section on early stopping in docs/measurements.md.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.patience import last_epoch
from harness.training.costs import RunCost, StageCost
from harness.training.stopping import turns_to_next_check
from harness.workspace.records.runs import Epoch, Run
from harness.workspace.records.setups import Rules
from recommenders.stages import After, OnLoss, OnValidation

# At a model's first config, a stage whose epoch moves the weights by 1 (see Cost) has its last gain near this epoch.
# With a hundredth of that movement, it takes 2.5 times as long.
LAST_GAIN, SLOWING = 80, 0.2
OWN_SLOWING = 0.55  # among one model's configs it matters more: a tenth of the movement takes 3.5 times as long
USUAL_MOVEMENT = 0.03  # for a loop of the model's own, which shows neither its batches nor its rate
LAST_GAIN_WITHOUT_GRADIENTS = 40
USUAL_SPAN = Rules().patience  # with less patience than this, a run gives up before its later gains
UNFINISHED = 1.5  # a run that was still going at some epoch is taken to last so many times as long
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
    first: RunCost | None = None  # the config with which the others are compared
    corrections: Mapping[str, float] = field(default_factory=dict)  # factors on the other stages' usual epochs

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
            likely, doubt = self._usual_epochs(stage, stop) * self.corrections.get(stage.name, 1), EPOCH_DOUBT
        return min(max(likely * float(doubt**self.end), self._ending(stop, 1)), rules.max_epochs)

    def seconds(self, stage: StageCost, epochs: float, spaced_checks: bool = False) -> float:
        checks = self._checks(stage, epochs, spaced_checks)
        return self.pace * (epochs * (stage.epoch.seconds + EPOCH_OVERHEAD) + checks * stage.check_seconds)

    def corrected(self, cost: RunCost, curve: Sequence[Epoch]) -> "Lengths":
        """After a run with this ``cost`` has given this ``curve``. Its last stage may be unfinished."""
        latest, corrections = {epoch.stage: epoch for epoch in curve}, {}
        for stage in cost.stages:
            if stage.name in latest and not isinstance(stage.stop, After):
                epoch = latest[stage.name]
                factor = epoch.number / self._usual_epochs(stage, stage.stop)
                corrections[stage.name] = factor if epoch.stop == "patience" else max(1, UNFINISHED * factor)
        return replace(self, corrections=corrections)

    def _usual_epochs(self, stage: StageCost, stop: OnValidation | OnLoss) -> int:
        if not stage.has_gradients:
            return self._ending(stop, LAST_GAIN_WITHOUT_GRADIENTS)
        span = stop.patience if isinstance(stop, OnLoss) else self.rules.patience * stop.check_every
        impatience = min(1, span / USUAL_SPAN) ** 0.5
        alike = [one for one in self.first.stages if one.name == stage.name] if self.first else []
        first, own = (one.epoch.movement or USUAL_MOVEMENT for one in (next(iter(alike), stage), stage))
        slowness = first**-SLOWING * (first / own) ** OWN_SLOWING
        return self._ending(stop, int(LAST_GAIN * slowness * impatience) + 1)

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
