"""Runs searches over recorded curves with a simulated clock, one trial at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from recordings import Curve

from harness.patience import last_epoch
from harness.requests import Search
from harness.search.budget import Budget
from harness.search.proposals import Proposer
from harness.search.scheduler import Resume, Scheduler
from harness.search.search_space import SearchSpace
from harness.search.starts import Proposal
from harness.search.trials import Trial
from harness.training.stopping import turns_to_next_check
from harness.workspace.records.setups import Rules, Settings

# A config's curve for at least so many epochs, unless it ends sooner. The flag says whether it may skip checks.
CurveOf = Callable[[Settings, int, bool], Curve]

STATE_AFTER = {"continue": "running", "pause": "paused", "prune": "pruned"}


def harness_search(
    space: SearchSpace, rules: Rules, curve_of: CurveOf, search: Search, known: Sequence[Proposal] = ()
) -> list[Trial]:
    """The trials of the product's scheduler on one simulated worker, once it suggests nothing more."""
    options = search.options()
    trials: list[Trial] = []
    if space.definition.reference_trial:
        trials.append(Trial(space.definition.reference, "interrupted", reference=True))
    proposer = Proposer(space, options.sampler, options.sampler_seed, rules)
    scheduler = Scheduler(proposer, Budget(options, space, rules, trials), *search.pruning(), known)
    while suggestion := scheduler.suggest(trials):
        if isinstance(suggestion, Resume):
            _play(scheduler, trials.index(suggestion.trial), curve_of, trials)
        elif proposal := scheduler.propose(trials):
            trials.append(Trial(proposal.config, "running", start=proposal.start is not None))
            _play(scheduler, len(trials) - 1, curve_of, trials)
    return trials


def _play(scheduler: Scheduler, place: int, curve_of: CurveOf, trials: list[Trial]) -> None:
    """A worker's part: read the scores of the trial in this ``place`` from its curve, until it ends or is stopped."""
    rules = scheduler.budget.rules
    trial, state = trials[place], "running"
    spaced = scheduler.pruner == "pause"
    every = curve_of(trial.config, 1, spaced).check_every
    while state == "running":
        turns = turns_to_next_check(trial.epoch // every, rules) if spaced else 1
        epoch = min(trial.epoch + turns * every, rules.max_epochs)
        curve = curve_of(trial.config, epoch, spaced)
        seconds = (epoch - trial.epoch) * curve.epoch_seconds
        score = curve.score_at(epoch)
        trial = trials[place] = replace(
            trial,
            state=state,
            checks=[*trial.checks, (epoch, score)],
            score=max(trial.best, score),
            seconds=trial.seconds + seconds + curve.check_seconds,
            epoch_seconds=curve.epoch_seconds,
        )
        recorded_end = curve.stop if epoch >= curve.epochs else None
        stop_at = min(last_epoch(trial.checks, rules.patience, every), rules.max_epochs)
        if recorded_end == "failure":
            trial, state = replace(trial, score=None), "failed"
        elif recorded_end == "schedule" or epoch >= stop_at:
            state = "complete"
        elif scheduler.budget.out_of_time(trials):
            state = "interrupted"
        else:
            state = STATE_AFTER[scheduler.decide(trial, trials)]
    trials[place] = replace(trial, state=state)
