"""What a suite's cell has left to train, going by the workspace's records."""

import math
from dataclasses import dataclass, field

from harness.experiments.finals import seeds_of
from harness.experiments.resolving import ResolvedSweep
from harness.requests import FinalRequest
from harness.search.budget import Budget
from harness.search.trials import Trial
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run, ranked


@dataclass(frozen=True)
class Remaining:
    seeds: int  # the runs that its final lacks
    trials: float = 1  # all that its sweep is to have; infinite if only time limits them
    tries: int = 0  # those that the suite names, which always train to their end
    compute_seconds: float = math.inf  # what is left of its compute budget
    trials_judged: int = 0
    seconds_spent: float = 0  # on its trials
    is_tuned: bool = False
    finalists: list[Run] = field(default_factory=list)  # once it is tuned
    done: SweepFolder | None = None  # its sweep, if that has its final too

    @property
    def has_runs(self) -> bool:
        return not self.is_tuned or self.seeds > 0


def remaining(workspace: Workspace, model: str, resolved: ResolvedSweep | None, finals: FinalRequest) -> Remaining:
    """Without ``resolved``, the cell waits for another's winner, and has all of its work before it."""
    seeds = seeds_of(model, finals.seeds)
    if resolved is None:
        return Remaining(len(seeds))
    spec, sweep = resolved.record.spec, workspace.find_sweep(resolved.record.spec)
    runs = sweep.trials() if sweep else []
    trials = [Trial.of(run, spec.is_reference(run)) for run in runs]
    budget = Budget(resolved.options, resolved.space, spec.setup.rules, trials)
    ended = {resolved.space.identity(run.config) for run in runs if run.finished}
    tries = sum(resolved.space.identity(config) not in ended for config in resolved.tries)
    if sweep and budget.is_spent(trials) and not tries:
        finalists = ranked(runs)[: finals.top]
        wanted = [(trial.trial or 0, seed) for trial in finalists for seed in seeds]
        lacking = sum(not _has_seed(sweep, trial, seed, finals.until_converged) for trial, seed in wanted)
        final = None if lacking else sweep.final()
        is_done = final is not None and final.trial in [trial.trial for trial in finalists]
        return Remaining(lacking, is_tuned=True, finalists=finalists, done=sweep if is_done else None)
    own = [run for run in runs if not run.inherited_from]
    count = resolved.trials or resolved.space.size or math.inf
    return Remaining(
        seeds=len(seeds) * int(min(finals.top, count)),
        trials=max(count, tries),
        tries=tries,
        compute_seconds=max(0, budget.compute_left(trials)),
        trials_judged=sum(run.judged for run in own),
        seconds_spent=sum(run.seconds for run in own),
    )


def _has_seed(sweep: SweepFolder, trial: int, seed: int, until_converged: bool) -> bool:
    limited, unlimited = sweep.seed(trial, seed).load(), sweep.seed(trial, seed, unlimited=True).load()
    if unlimited and unlimited.state == "complete":
        return True
    return limited is not None and (limited.converged if until_converged else limited.state == "complete")
