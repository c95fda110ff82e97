"""Runs searches over recorded curves with a simulated clock, one trial at a time."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import optuna
from optuna.trial import TrialState
from recordings import Curve
from tables import Table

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

START_SECONDS = 0.25  # what the harness takes to start a trial, and again to take up a paused one
STATE_AFTER = {"continue": "running", "pause": "paused", "prune": "pruned"}
REPEATS = 20  # of configs that it has tried, before Optuna is given a new one at random


@dataclass
class History:
    """The clock, and which config led when. A config is worth the best score of its whole recorded curve."""

    seconds: float = 0.0
    check_seconds: float = 0.0
    best_seen: float = -math.inf
    leaders: list[tuple[float, float]] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    def check(self, curve: Curve, epoch: int) -> float:
        score = curve.score_at(epoch)
        self.seconds += curve.check_seconds
        self.check_seconds += curve.check_seconds
        if score > self.best_seen:
            self.best_seen = score
            self.leaders.append((self.seconds, curve.best))
        return score

    def quality(self, seconds: float) -> float:
        return next((worth for at, worth in reversed(self.leaders) if at <= seconds), 0.0)


def harness_search(
    space: SearchSpace,
    rules: Rules,
    curve_of: CurveOf,
    search: Search,
    seconds: float = math.inf,
    known: Sequence[Proposal] = (),
) -> History:
    """The product's scheduler on one simulated worker, until it suggests nothing or these ``seconds`` have passed.

    It is not told of that limit, so that it can be compared with the others at any moment before.
    """
    options, history = search.options(), History()
    trials = history.trials
    if space.definition.reference_trial:
        trials.append(Trial(space.definition.reference, "interrupted", reference=True))
    proposer = Proposer(space, options.sampler, options.sampler_seed, rules)
    scheduler = Scheduler(proposer, Budget(options, space, rules, trials), *search.pruning(), known)
    while history.seconds < seconds and (suggestion := scheduler.suggest(trials)):
        if isinstance(suggestion, Resume):
            _play(scheduler, trials.index(suggestion.trial), curve_of, history)
        elif proposal := scheduler.propose(trials):
            trials.append(Trial(proposal.config, "running", start=proposal.start is not None))
            _play(scheduler, len(trials) - 1, curve_of, history)
    return history


def _play(scheduler: Scheduler, place: int, curve_of: CurveOf, history: History) -> None:
    """A worker's part: read the scores of the trial in this ``place`` from its curve, until it ends or is stopped."""
    rules, trials = scheduler.budget.rules, history.trials
    history.seconds += START_SECONDS
    trial, state = trials[place], "running"
    spaced = scheduler.pruner == "pause"
    every = curve_of(trial.config, 1, spaced).check_every
    while state == "running":
        turns = turns_to_next_check(trial.epoch // every, rules) if spaced else 1
        epoch = min(trial.epoch + turns * every, rules.max_epochs)
        curve = curve_of(trial.config, epoch, spaced)
        seconds = (epoch - trial.epoch) * curve.epoch_seconds
        history.seconds += seconds
        score = history.check(curve, epoch)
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


def optuna_search(
    table: Table,
    curves: list[Curve],
    study: optuna.Study,
    seed: int,
    trials: float = math.inf,
    seconds: float = math.inf,
) -> History:
    """A stock ``study``, with a check after every epoch. A config that it repeats costs nothing, and is not counted."""
    history, results = History(), dict[int, tuple[float | None, TrialState]]()
    for trial, number in _asked(table, study, results, random.Random(seed)):
        if number not in results:
            results[number] = _train(trial, curves[number], history)
        study.tell(trial, *results[number])
        if len(results) >= min(trials, len(curves)) or history.seconds >= seconds:
            break
    return history


def _asked(table: Table, study: optuna.Study, tried: dict, draws: random.Random) -> Iterator[tuple[optuna.Trial, int]]:
    """Each trial, with the position of its config in the table. Optuna is told which choices are neighbours."""
    points, repeats = table.points, 0
    while True:
        if repeats == REPEATS:
            point = draws.choice([point for number, point in enumerate(points) if number not in tried])
            study.enqueue_trial({name: values.index(point[name]) for name, values in table.axes.items()})
        trial = study.ask()
        point = {name: values[trial.suggest_int(name, 0, len(values) - 1)] for name, values in table.axes.items()}
        repeats = repeats + 1 if points.index(point) in tried else 0
        yield trial, points.index(point)


def _train(trial: optuna.Trial, curve: Curve, history: History) -> tuple[float | None, TrialState]:
    history.seconds += START_SECONDS
    for epoch in range(1, len(curve.scores) + 1):
        history.seconds += curve.epoch_seconds
        score = history.check(curve, epoch)
        if not isinstance(trial.study.pruner, optuna.pruners.NopPruner):
            trial.report(score, epoch)
            if epoch < len(curve.scores) and trial.should_prune():
                return None, TrialState.PRUNED
    return curve.best, TrialState.COMPLETE
