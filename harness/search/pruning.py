"""The rules that --pruner names. Each says whether a trial goes on after a check."""

import statistics
from collections.abc import Sequence
from typing import Literal

from harness.search.pausing import Allowance, should_pause
from harness.search.trials import Trial

Decision = Literal["continue", "pause", "prune"]

REDUCTION = 3  # ASHA's rungs lie at 1, 3, 9, ... times the grace period, and a third of the trials pass each
MEDIAN_AFTER = 5  # complete trials


def decide(trial: Trial, others: Sequence[Trial], pruner: str, grace: int, allowance: Allowance) -> Decision:
    """Judge ``trial`` at its latest check against the sweep's ``others``. The same arguments give the same answer.

    No trial is stopped before ``grace`` epochs. A protected one may be paused, but is never pruned.
    """
    if pruner == "pause" and trial.epoch >= grace:
        return "pause" if should_pause(trial, others, allowance) else "continue"
    if pruner == "none" or trial.protected or trial.epoch < grace:
        return "continue"
    behind = _fails_a_rung(trial, others, grace) if pruner == "asha" else _below_median(trial, others)
    return "prune" if behind else "continue"


def _fails_a_rung(trial: Trial, others: Sequence[Trial], grace: int) -> bool:
    """Asynchronous successive halving (Li et al., 2020)."""
    rung, previous_check = grace, trial.checks[-2][0] if len(trial.checks) > 1 else 0
    while rung * REDUCTION <= trial.epoch:
        rung *= REDUCTION
    if previous_check >= rung:  # it has passed this rung already
        return False
    scores = sorted((one.best_by(rung) for one in (trial, *others) if one.epoch >= rung), reverse=True)
    return trial.best_by(rung) < scores[max(len(scores) // REDUCTION, 1) - 1]


def _below_median(trial: Trial, others: Sequence[Trial]) -> bool:
    complete = [one for one in others if one.state == "complete"]
    scores = [one.best_by(trial.epoch) for one in complete if one.epoch >= trial.epoch]
    return len(complete) >= MEDIAN_AFTER and bool(scores) and trial.best_by(trial.epoch) < statistics.median(scores)
