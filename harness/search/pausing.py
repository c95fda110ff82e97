"""Which trials are worth their seconds now. The others wait, paused, and go on if they become so."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.patience import check_interval, last_epoch
from harness.search.forecasts import forecasts
from harness.search.trials import Trial
from harness.workspace.records.setups import Rules

# What new trials are expected to give: doubling the sweep's seconds with them raises its best score by 3%.
NEW_TRIALS_GAIN = 0.03
LEEWAY = 2  # a trial goes on at a worth of 1 and is paused below 1 / LEEWAY, so that it does not stop at every check
FINISHED_AT_THE_END = 3  # of the best trials, whatever they promise, so that a final has several to choose from


@dataclass(frozen=True)
class Allowance:
    """What the sweep may still do."""

    rules: Rules
    more_to_start: bool = True
    seconds_left: float = math.inf


def should_pause(trial: Trial, others: Sequence[Trial], allowance: Allowance) -> bool:
    return _Race([trial, *others], allowance).worth(trial) < 1 / LEEWAY


def by_promise(trials: Sequence[Trial], allowance: Allowance) -> list[Trial]:
    """The paused ones among a sweep's ``trials``, the most promising first."""
    return sorted((one for one in trials if one.state == "paused"), key=_Race(trials, allowance).worth, reverse=True)


def next_to_resume(trials: Sequence[Trial], allowance: Allowance) -> Trial | None:
    """The paused trial that should go on now, if one promises more than a new trial does."""
    paused = [trial for trial in trials if trial.state == "paused"]
    if not paused:
        return None
    race = _Race(trials, allowance)
    best = max(paused, key=race.worth)
    return best if race.worth(best) >= 1 else None


class _Race:
    """A sweep's trials at one moment."""

    def __init__(self, trials: Sequence[Trial], allowance: Allowance) -> None:
        self.allowance = allowance
        scored = [trial for trial in trials if trial.checks and trial.state != "failed"]
        self.front = sorted(scored, key=lambda trial: -trial.best)[:FINISHED_AT_THE_END]
        self.spent = sum(trial.cost for trial in trials)

    def worth(self, trial: Trial) -> float:
        """What ``trial`` promises for each second, as a multiple of what a new trial does."""
        leader, allowance = self.front[0], self.allowance
        if self._must_finish_leader():
            return math.inf if trial is leader else 0
        if not allowance.more_to_start and (trial in self.front or trial.protected):
            return math.inf
        scale = abs(leader.best) or 1
        promise = max(one.expected_gain(leader.best) / one.seconds for one in forecasts(trial, scale, allowance.rules))
        worth = math.inf if trial is leader else promise / (NEW_TRIALS_GAIN * scale / self.spent)
        if allowance.more_to_start:  # so a trial is paused once it has had more seconds than all the others together
            return min(worth, (self.spent - trial.cost) / trial.cost / LEEWAY)
        return worth

    def _must_finish_leader(self) -> bool:
        """Whether the time that is left is all needed for that. It may claim the last third of the sweep's time."""
        leader, rules = self.front[0], self.allowance.rules
        earliest_end = last_epoch(leader.checks, rules.patience, check_interval(leader.checks))
        epochs = min(rules.max_epochs, max(2 * leader.epoch, earliest_end)) - leader.epoch
        seconds = 2 * epochs * leader.pace  # with room for its checks, and for the rounding of its pace
        return not leader.finished and self.allowance.seconds_left <= min(seconds, self.spent / 2)
