"""Real Optuna samplers, and the pruners."""

import math
import statistics
from dataclasses import replace

import optuna
import pytest

from harness.requests import SAMPLERS
from harness.search.own_sampler import OwnSamplerProposer
from harness.search.pausing import Allowance
from harness.search.proposals import Proposer
from harness.search.pruning import decide
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.records.setups import Rules
from harness.workspace.records.sweeps import Range, Space
from recommenders.errors import InputError

EVERY_SAMPLER = pytest.mark.parametrize("sampler", SAMPLERS)
ANY = Allowance(Rules())


def space(axes, reference=None, **more):
    more = {"reference_trial": False} | more
    return SearchSpace(Space(axes=axes, reference=dict.fromkeys(axes, 0) | (reference or {}), **more))


def completed(proposer, score, budget, earlier=()):
    trials = list(earlier)
    while len(trials) < budget and (config := proposer.propose(trials)):
        trials.append(Trial(config, "complete", [(1, score(config))], score(config)))
    return trials


def search(proposer, score, budget):
    return [trial.config for trial in completed(proposer, score, budget)]


@EVERY_SAMPLER
def test_a_two_by_three_grid_with_a_budget_of_twenty_has_six_trials(sampler):
    proposer = Proposer(space({"a": ["x", "y"], "b": [1, 2, 3]}), sampler=sampler)
    configs = search(proposer, lambda config: config["b"], 20)
    assert sorted((config["a"], config["b"]) for config in configs) == [(a, b) for a in "xy" for b in (1, 2, 3)]


@EVERY_SAMPLER
def test_conditions_constraints_and_a_reference_on_the_grid_leave_each_training_once(sampler):
    axes = {"kind": ["flat", "deep"], "layers": [1, 2, 3], "heads": [1, 2]}
    rules = {"conditions": {"layers": "kind == 'deep'"}, "constraints": ["layers * heads < 6"]}
    proposer = Proposer(
        space(axes, {"kind": "flat", "layers": 2, "heads": 2.0}, reference_trial=True, **rules), sampler=sampler
    )
    reference = Trial(proposer.space.definition.reference, "complete", [(1, 2)], 2, reference=True)
    found = [tuple(trial.config.values()) for trial in completed(proposer, lambda c: c["heads"], 20, [reference])]
    deep = [("deep", 1, 1), ("deep", 1, 2), ("deep", 2, 1), ("deep", 2, 2), ("deep", 3, 1)]
    assert sorted(found[1:]) == [*deep, ("flat", 2, 1)]
    assert proposer.space.size == 7


@pytest.mark.parametrize(("sampler", "trials"), [("forecast", 40), ("tpe", 40), ("gp", 12)])
def test_a_model_of_the_scores_closes_in_on_an_ordered_axis_and_a_log_range(sampler, trials):
    def distance(config):
        return abs(math.log10(config["lr"]) + 5) / 6 + abs(math.log2(config["width"]) - 30) / 40

    wide = space({"lr": Range(low=1e-6, high=1, log=True), "width": [2**n for n in range(40)]})
    learnt, blind = (
        statistics.median(map(distance, search(Proposer(wide, sampler=name), lambda c: -distance(c), trials)[5:]))
        for name in (sampler, "random")
    )
    assert learnt < blind / 2


@pytest.mark.parametrize(("value", "learns"), [(0.9, True), (1.5, False)])
def test_the_sampler_learns_from_a_reference_that_lies_inside_the_space(value, learns):
    line = space({"a": Range(low=0, high=1)}, {"a": value}, reference_trial=True)
    others = completed(Proposer(line), lambda _: 0.5, 8)

    def proposals(score):
        trials = [Trial({"a": value}, "complete", [(1, score)], score, reference=True), *others]
        return [Proposer(line, "tpe", seed).propose(trials) for seed in range(10)]

    assert (proposals(0) != proposals(1)) == learns


def test_an_own_sampler_proposes_what_it_would_under_optuna_itself():
    """NSGA-II keeps its generations in the study, so it would start again if that were rebuilt."""

    def sampler():
        return optuna.samplers.NSGAIISampler(population_size=4, seed=1)

    plain = optuna.create_study(direction="maximize", sampler=sampler())
    plain.optimize(lambda trial: trial.suggest_float("a", 0, 1) - trial.suggest_float("b", 0, 1), n_trials=30)
    expected = list({str(trial.params): trial.params for trial in plain.trials}.values())  # it repeats some
    proposer = OwnSamplerProposer(space(dict.fromkeys("ab", Range(low=0, high=1))), sampler())
    assert search(proposer, lambda config: config["a"] - config["b"], len(expected)) == expected


def test_an_own_sampler_is_told_of_earlier_trials_and_keeps_to_the_constraints():
    grid = space({"a": [1, 2, 3], "b": [1, 2, 3]}, constraints=["a <= b"])
    earlier = completed(Proposer(grid), lambda config: config["a"] / 10, 2)
    proposer = OwnSamplerProposer(grid, optuna.samplers.BruteForceSampler(seed=0))
    found = sorted(tuple(trial.config.values()) for trial in completed(proposer, lambda _: 1, 20, earlier))
    assert found == [(a, b) for a in (1, 2, 3) for b in (1, 2, 3) if a <= b]
    assert [trial.value for trial in proposer.study.trials[:2]] == [trial.score for trial in earlier]


def test_ranges_are_drawn_on_their_own_scale_and_have_no_grid():
    axes = {
        "log": Range(low=1e-4, high=1, log=True),
        "flat": Range(low=0, high=1),
        "n": Range(low=1, high=3, integer=1),
    }
    configs = search(Proposer(space(axes), sampler="random"), lambda _: 0, 200)
    assert 80 < sum(config["log"] < 1e-2 for config in configs) < 120
    assert 80 < sum(config["flat"] < 0.5 for config in configs) < 120
    assert {repr(config["n"]) for config in configs} == {"1", "2", "3"}
    with pytest.raises(InputError, match="grid needs a space of at most"):
        space(axes).require_grid()


def test_the_seed_and_the_trials_so_far_decide_the_search():
    grid = space({"a": list(range(30)), "b": list("uvwxyz"), "c": Range(low=0, high=1)})
    unbroken, broken = completed(Proposer(grid, "tpe", 3), lambda config: config["a"], 9), []
    for budget in (3, 6, 9):
        broken = completed(Proposer(grid, "tpe", 3), lambda config: config["a"], budget, broken)
    assert [trial.config for trial in broken] == [trial.config for trial in unbroken]
    assert [trial.config for trial in unbroken] != search(Proposer(grid, "tpe", 4), lambda config: config["a"], 9)


def proposed_after(trial_at):
    """The median proposal on a line, after thirty trials along it."""
    trials = [trial_at(step / 29) for step in range(30)]
    line = space({"a": Range(low=0, high=1)})
    return statistics.median(Proposer(line, "forecast", seed).propose(trials)["a"] for seed in range(9))


def test_the_forecast_sampler_follows_a_curve_that_is_behind_but_rising():
    def trial_at(a):
        checks = [(1, 0.1), (5, 0.5), (10, 0.5)] if a < 0.5 else [(1, 0.1), (5, 0.2), (10, 0.45)]
        return Trial({"a": a}, "paused", checks, checks[-1][1])

    assert proposed_after(trial_at) > 0.5


@pytest.mark.parametrize("quick", [0, 1])
def test_the_forecast_sampler_prefers_the_quicker_of_equal_configs(quick):
    def trial_at(a):
        return Trial({"a": a}, "complete", [(1, 0.5)], 0.5, epoch_seconds=2 ** (8 * abs(a - quick)))

    assert abs(proposed_after(trial_at) - quick) < 0.3


@pytest.mark.parametrize(
    ("pruner", "grace", "lengths"),
    [("asha", 2, [9, 2, 9, 2, 2, 6, 6]), ("asha", 4, [9, 4, 9, 4, 4, 9, 9]), ("median", 3, [9] * 5 + [8, 8]),
     ("none", 1, [9] * 7)],
)  # fmt: skip
def test_pruners_wait_for_the_grace_period(pruner, grace, lengths):
    curves = [[5] * 9, [1] * 9, [6] * 5 + [9] * 4, [2] * 7 + [9] * 2, [3] * 7 + [9] * 2, [7] * 9, [6.5] * 9]
    trials = []
    for curve in curves:
        checks = list(enumerate(curve, 1))
        so_far = (Trial({}, "running", checks[:epoch]) for epoch in range(1, 9))
        end = next((trial.epoch for trial in so_far if decide(trial, trials, pruner, grace, ANY) == "prune"), None)
        trials.append(Trial({}, "pruned" if end else "complete", checks[:end]))
    assert [trial.epoch for trial in trials] == lengths


def test_scoring_axes_add_variants_and_no_trainings():
    axes = {"steps": [1, 2, 5], "inference": [2, 5], "sampler": ["a", "b"]}
    rules = {"scoring": ["inference", "sampler"], "constraints": ["inference <= steps"]}
    points = space(axes, {"inference": None, "sampler": "b"}, **rules)
    assert list(points.grid.values()) == [{"steps": 2}, {"steps": 5}]
    config = points.config({"steps": 2})
    assert config == {"steps": 2, "inference": 2, "sampler": "b"}
    assert points.variants(config) == [{"inference": 2, "sampler": "b"}, {"inference": 2, "sampler": "a"}]


def test_importances_find_the_axis_that_matters():
    proposer = Proposer(space({"idle": list(range(10)), "decisive": list(range(10))}), sampler="random")
    assert proposer.importances([]) == {}
    trials = completed(proposer, lambda config: config["decisive"] + config["idle"] / 100, 60)
    assert proposer.importances(trials)["decisive"] > 0.7
    assert proposer.importances(trials[:9]) == {}
    held = [replace(trial, config=trial.config | {"idle": 0}) for trial in trials]
    assert proposer.importances(held) == {"decisive": 1}
