"""Runs searches over a recorded table with a simulated clock, one trial at a time."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import optuna
from optuna.trial import TrialState
from tables import Curve, Table

from harness.patience import last_epoch
from harness.requests import Search
from harness.search.budget import Budget
from harness.search.proposals import Proposer
from harness.search.scheduler import Resume, Scheduler
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.training.stopping import turns_to_next_check
from harness.workspace.records.sweeps import Space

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

    def check(self, curve: Curve, epoch: int) -> float:
        """A trial can stop later than the recording stopped. It then keeps its last recorded score."""
        score = curve.scores[min(epoch, len(curve.scores)) - 1]
        self.seconds += curve.check_seconds
        self.check_seconds += curve.check_seconds
        if score > self.best_seen:
            self.best_seen = score
            self.leaders.append((self.seconds, max(curve.scores)))
        return score

    def quality(self, seconds: float) -> float:
        return next((worth for at, worth in reversed(self.leaders) if at <= seconds), 0.0)


def harness_search(table: Table, curves: list[Curve], search: Search, seconds: float = math.inf) -> History:
    """The product's scheduler on one simulated worker, until it suggests nothing or these ``seconds`` have passed.

    It is not told of the limit, so that it can be compared with the others at any moment before.
    """
    space = SearchSpace(Space(axes=table.axes, reference={}, reference_trial=False))
    options = search.options()
    proposer = Proposer(space, options.sampler, options.sampler_seed, table.rules)
    scheduler = Scheduler(proposer, Budget(options, space, table.rules, []), *search.pruning())
    recorded = {space.identity(curve.point): curve for curve in curves}
    trials: list[Trial] = []
    history = History()
    while history.seconds < seconds and (suggestion := scheduler.suggest(trials)):
        if isinstance(suggestion, Resume):
            place = trials.index(suggestion.trial)
            _play(scheduler, trials, place, recorded[space.identity(suggestion.trial.config)], history)
        elif config := scheduler.propose(trials):
            curve = recorded[space.identity(config)]
            trials.append(Trial(config, "running", epoch_seconds=curve.epoch_seconds))
            _play(scheduler, trials, len(trials) - 1, curve, history)
    return history


def _play(scheduler: Scheduler, trials: list[Trial], place: int, curve: Curve, history: History) -> None:
    """A worker's part: read the scores of ``trials[place]`` from its ``curve``, until it ends or is stopped."""
    rules = scheduler.budget.rules
    history.seconds += START_SECONDS
    trial, state = trials[place], "running"
    while state == "running":
        turns = turns_to_next_check(trial.epoch, rules) if scheduler.pruner == "pause" else 1
        epoch = min(trial.epoch + turns, rules.max_epochs)
        started = history.seconds
        history.seconds += (epoch - trial.epoch) * curve.epoch_seconds
        score = history.check(curve, epoch)
        checks = [*trial.checks, (epoch, score)]
        spent = trial.seconds + history.seconds - started
        trial = trials[place] = replace(trial, state=state, checks=checks, score=max(trial.best, score), seconds=spent)
        ended = epoch >= min(last_epoch(checks, rules.patience, check_every=1), rules.max_epochs)
        state = "complete" if ended else STATE_AFTER[scheduler.decide(trial, trials)]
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
    return max(curve.scores), TrialState.COMPLETE
