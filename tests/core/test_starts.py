"""Known configs come first, fitted to the space, and then the sampler takes over."""

import math
import statistics

import optuna
import pytest

from harness.declarations import read_declaration
from harness.experiments.knowledge import StartingList, list_path
from harness.requests import Search
from harness.search.budget import Budget
from harness.search.own_sampler import OwnSamplerProposer
from harness.search.proposals import Proposer
from harness.search.scheduler import Scheduler
from harness.search.search_space import nearest_value
from harness.search.starts import MOST_STARTS, Proposal, far_apart
from harness.search.trials import Trial
from harness.workspace.records.runs import StartOrigin
from harness.workspace.records.setups import Rules
from harness.workspace.records.sweeps import Range
from recommenders.registry import model_class
from tests.core.test_proposals import space

LISTED = StartOrigin(kind="list", name="any", datasets=["other"])
SQUARE = space({"a": Range(low=0, high=1), "b": Range(low=0, high=1)})


def searched(proposer, known, count, score=lambda config: 1, earlier=()):
    budget = Budget(Search().options(), proposer.space, Rules(), [])
    scheduler = Scheduler(proposer, budget, "none", 0, (Proposal(config, LISTED) for config in known))
    trials = list(earlier)
    while len(trials) < count and (proposal := scheduler.propose(trials)):
        value = score(proposal.config)
        trials.append(Trial(proposal.config, "complete", [(1, value)], value, start=proposal.start is not None))
    return trials


@pytest.mark.parametrize(
    ("axis", "value", "nearest"),
    [
        ([1e-4, 1e-3], 4e-4, 1e-3),
        ([0, 1e-5, 1e-4], 1e-9, 1e-5),
        ([0, 1e-5, 1e-4], 0.1, 1e-4),
        ([1e-5, 1e-4], 0, 1e-5),
        ([0], 200, 0),
        ([10, 50], None, 50),
        ([10, None], None, None),
        ([0.0, 0.5], 0, 0.0),
        (["linear", "cosine"], "sqrt", "linear"),
        (Range(low=1e-4, high=1e-2, log=True), 0, 1e-4),
        (Range(low=5, high=100, integer=True), None, 100),
        (Range(low=5, high=100, integer=True), 7.6, 8),
    ],
)
def test_a_value_is_fitted_to_the_nearest_on_its_axis(axis, value, nearest):
    assert repr(nearest_value(axis, value)) == repr(nearest)


def test_starts_are_fitted_to_the_grid_and_none_is_repeated_or_breaks_a_constraint():
    grid = space({"a": [1, 10, 100], "b": [1, 2]}, {"b": 2, "fixed": 5}, constraints=["a * b < 200"])
    known = [{"a": 8, "b": 1, "fixed": 6}, {"a": 12, "b": 1}, {"a": 500, "b": 2}, {"a": 1, "unknown": 3}]
    trials = searched(Proposer(grid, "forecast"), known, 9)
    starts = [trial.config for trial in trials if trial.start]
    assert starts == [{"a": 10, "b": 1, "fixed": 5}, {"a": 1, "b": 2, "fixed": 5}]
    assert [trial.start for trial in trials] == [True, True, False, False, False]


def test_near_copies_of_a_better_config_give_way_to_configs_that_lie_far_from_it():
    wide = space({"lr": Range(low=1e-5, high=0.1, log=True), "hidden": [32, 64, 128, 256]})
    ranked = [(1e-2, 32), (1e-3, 64), (1e-5, 32), (2e-5, 64), (0.5, 32), (1e-2, 128)]
    taken = far_apart((Proposal({"lr": lr, "hidden": hidden}) for lr, hidden in ranked), wide)
    assert [tuple(one.config.values()) for one in taken] == [(1e-2, 32), (1e-5, 32), (1e-2, 128)]


def test_starts_go_on_after_a_break_but_not_once_the_sampler_has_begun():
    known = [{"a": number / 20, "b": 0} for number in range(20)]
    unbroken = searched(Proposer(SQUARE, "tpe"), known, 10)
    assert sum(trial.start for trial in unbroken) == MOST_STARTS
    broken = searched(Proposer(SQUARE, "tpe"), known, 10, earlier=unbroken[:2])
    assert [trial.config for trial in broken] == [trial.config for trial in unbroken]
    begun_cold = searched(Proposer(SQUARE, "tpe"), [], 1)
    assert not any(trial.start for trial in searched(Proposer(SQUARE, "tpe"), known, 3, earlier=begun_cold))


def test_a_search_that_learns_nothing_or_is_the_user_s_own_takes_no_starts():
    grid = space({"a": [1, 2, 3]})
    own = OwnSamplerProposer(grid, optuna.samplers.RandomSampler(0))
    for proposer in (Proposer(grid, "random"), Proposer(grid, "grid"), own):
        assert not any(trial.start for trial in searched(proposer, [{"a": 3}], 3))


def closeness(config):
    return -math.dist((config["a"], config["b"]), (0.85, 0.85))


def test_the_sampler_looks_near_the_better_start_at_once():
    def first_sampled(sampler, seed):
        known = [{"a": 0.9, "b": 0.9}, {"a": 0.2, "b": 0.1}, {"a": 0.1, "b": 0.8}]
        return next(one.score for one in searched(Proposer(SQUARE, sampler, seed), known, 4, closeness) if one.sampled)

    warm, blind = (statistics.fmean(first_sampled(name, seed) for seed in range(20)) for name in ("forecast", "random"))
    assert warm > blind / 2


def test_the_sampler_recovers_from_starts_that_mislead():
    known = [{"a": 0.1, "b": 0.1}, {"a": 0.05, "b": 0.2}]
    searches = (searched(Proposer(SQUARE, "forecast", seed), known, 30, closeness) for seed in range(3))
    assert all(max(trial.score for trial in trials) > -0.15 for trials in searches)


def test_every_shipped_list_is_for_its_model_s_present_version_and_settings():
    for path in list_path("any").parent.glob("*.yaml"):
        listed, kind = read_declaration(path, StartingList), model_class(path.stem)
        assert listed.model_version == kind.version
        assert all(kind.config_class.from_stored(config) for config in listed.configs)
