"""How long a cell's search and final take, from the costs of some of its configs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, median_low

from harness.search.pausing import FINISHED_AT_THE_END
from harness.suites.remaining import Remaining
from harness.suites.run_lengths import Lengths
from harness.training.costs import RunCost
from harness.workspace.records.sweeps import Range, SweepSpec

# Beyond the first few trials, this share trains to its end. The others stop soon after the grace period.
FINISHING = {"pause": 1 / 12, "asha": 0.3, "median": 0.3, "none": 1}
TRIALS_FOR_A_FURTHER_GRACE = 12  # a longer sweep takes its paused trials up again more often
REFIT_SHARE = 0.8  # of a seed's epochs: those up to its best
RUN_OVERHEAD = 0.2  # the harness's own seconds for each run


@dataclass(frozen=True)
class Work:
    """A cell's seconds on one worker, at one end of the range."""

    total: float
    longest_chain: float  # of the runs that must follow one another, however many workers there are


def cell_work(
    costs: Sequence[RunCost], left: Remaining, spec: SweepSpec | None, lengths: Lengths, final: Lengths, refit: bool
) -> Work:
    """``spec`` is that of the search, unless the cell has only runs of one config to do."""
    seed = fmean(_seed_seconds(cost, final, _usual_most(costs, final)) for cost in costs)
    seed *= 1 + REFIT_SHARE if refit else 1
    if left.is_tuned:
        return Work(left.seeds * seed, seed)
    if spec is None:
        return Work((1 + left.seeds) * seed, 2 * seed)
    search, trial = _search_seconds(costs, left, spec, lengths)
    return Work(search + left.seeds * seed, min(search, trial) + seed)


def _search_seconds(
    costs: Sequence[RunCost], left: Remaining, spec: SweepSpec, lengths: Lengths
) -> tuple[float, float]:
    """Those that the search still needs, and those of one trial that trains to its end."""
    all_finish = spec.pruner == "none" or left.trials <= FINISHED_AT_THE_END
    most = math.inf if all_finish else _usual_most(costs, lengths)
    whole = fmean(_trial_seconds(cost, spec, lengths, most, is_complete=True) for cost in costs)
    shared = fmean(_shared_seconds(cost, spec, lengths, left.trials) for cost in costs)
    trials = left.trials
    if trials == math.inf:
        return left.compute_seconds * (1 + RUN_OVERHEAD / whole), whole
    few = min(trials, FINISHED_AT_THE_END)
    finishing = max(few + FINISHING.get(spec.pruner, 1) * (trials - few), min(trials, left.tries))
    stop = spec.grace * (1 + (trials / TRIALS_FOR_A_FURTHER_GRACE if spec.pruner == "pause" else 0))
    stopped = fmean(_trial_seconds(cost, spec, lengths, stop, is_complete=False) for cost in costs)
    total = shared + finishing * whole + (trials - finishing) * stopped
    to_do = max(total - left.seconds_spent, total * max(1, trials - left.trials_judged) / trials)
    allowed = max(left.compute_seconds + (trials - left.trials_judged) * RUN_OVERHEAD, left.tries * whole)
    return min(to_do, allowed), whole


def _trial_seconds(cost: RunCost, spec: SweepSpec, lengths: Lengths, most: float, is_complete: bool) -> float:
    """Without its shared stages, and with at ``most`` so many epochs of its last stage."""
    *earlier, last = cost.stages
    seconds = sum(lengths.seconds(one, lengths.epochs(one)) for one in earlier if one.shared_by is None)
    seconds += lengths.seconds(last, min(lengths.epochs(last), most), spec.spaces_checks)
    is_scored = is_complete or lengths.epochs(last) <= most
    scoring = cost.variants * (cost.build_seconds + fmean(cost.variant_seconds or [0])) if is_scored else 0
    return _limited(seconds, cost, lengths) + lengths.pace * (RUN_OVERHEAD + cost.build_seconds + scoring)


def _shared_seconds(cost: RunCost, spec: SweepSpec, lengths: Lengths, trials: float) -> float:
    """A shared stage is trained once for each config of the axes that bear on it."""
    seconds = 0.0
    for stage in cost.stages:
        if stage.shared_by is not None:
            axes = [axis for name, axis in spec.axes.items() if name in stage.shared_by]
            configs = math.prod(math.inf if isinstance(axis, Range) else len(axis) for axis in axes)
            seconds += min(configs, trials) * _limited(lengths.seconds(stage, lengths.epochs(stage)), cost, lengths)
    return seconds


def _seed_seconds(cost: RunCost, lengths: Lengths, most: float) -> float:
    """It trains every stage, checks with the way to score that has won, and is then loaded, verified and tested."""
    *earlier, last = cost.stages
    last = replace(last, check_seconds=median(cost.variant_seconds or [last.check_seconds]))
    seconds = sum(lengths.seconds(stage, lengths.epochs(stage)) for stage in earlier)
    seconds += lengths.seconds(last, min(lengths.epochs(last), most))
    around = RUN_OVERHEAD + 2 * (cost.build_seconds + last.check_seconds)
    return _limited(seconds, cost, lengths) + lengths.pace * around


def _usual_most(costs: Sequence[RunCost], lengths: Lengths) -> float:
    """The median epochs. A config that learns more slowly than most is seldom trained to its end, and seldom wins."""
    return median_low(lengths.epochs(cost.stages[-1]) for cost in costs)


def _limited(seconds: float, cost: RunCost, lengths: Lengths) -> float:
    """Past a limit on its time, a run still has one epoch of each stage."""
    limit = lengths.rules.time_limit or math.inf
    return min(seconds, limit + sum(lengths.seconds(stage, 1) for stage in cost.stages))
