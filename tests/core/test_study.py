"""Samplers and pruners, on a real Optuna study."""

import math
import statistics

import pytest

from harness.search.choices import SAMPLERS
from harness.search.search_space import SearchSpace
from harness.search.study import Study
from harness.workspace.records import Range, Space
from recommenders.errors import InputError

EVERY_SAMPLER = pytest.mark.parametrize("sampler", SAMPLERS)


def space(axes, reference=None, **more):
    return Space(axes=axes, reference=dict.fromkeys(axes, 0) | (reference or {}), **{"reference_trial": False} | more)


def search(study, score, budget):
    configs = []
    while len(configs) < budget and (config := study.ask()):
        configs.append(config)
        study.tell(len(study) - 1, "complete", score(config))
    return configs


@EVERY_SAMPLER
def test_a_two_by_three_grid_with_a_budget_of_twenty_has_six_trials(sampler):
    study = Study(space({"a": ["x", "y"], "b": [1, 2, 3]}), sampler=sampler)
    configs = search(study, lambda config: config["b"], 20)
    assert sorted((config["a"], config["b"]) for config in configs) == [(a, b) for a in "xy" for b in (1, 2, 3)]


@EVERY_SAMPLER
def test_conditions_constraints_and_a_reference_on_the_grid_leave_each_training_once(sampler):
    axes = {"kind": ["flat", "deep"], "layers": [1, 2, 3], "heads": [1, 2]}
    rules = {"conditions": {"layers": "kind == 'deep'"}, "constraints": ["layers * heads < 6"]}
    study = Study(
        space(axes, {"kind": "flat", "layers": 2, "heads": 2.0}, reference_trial=True, **rules), sampler=sampler
    )
    found = [tuple(config.values()) for config in search(study, lambda config: config["heads"], 20)]
    deep = [("deep", 1, 1), ("deep", 1, 2), ("deep", 2, 1), ("deep", 2, 2), ("deep", 3, 1)]
    assert (found[0], sorted(found[1:]), study.points.size) == (("flat", 2, 2), [*deep, ("flat", 2, 1)], 7)


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 40), ("gp", 12)])
def test_a_model_of_the_scores_closes_in_on_an_ordered_axis_and_a_log_range(sampler, trials):
    def distance(config):
        return abs(math.log10(config["lr"]) + 5) / 6 + abs(math.log2(config["width"]) - 30) / 40

    wide = space({"lr": Range(low=1e-6, high=1, log=True), "width": [2**n for n in range(40)]})
    learnt, blind = (
        statistics.median(map(distance, search(Study(wide, sampler=name), lambda c: -distance(c), trials)[5:]))
        for name in (sampler, "random")
    )
    assert learnt < blind / 2


def test_ranges_are_drawn_on_their_own_scale_and_have_no_grid():
    axes = {
        "log": Range(low=1e-4, high=1, log=True),
        "flat": Range(low=0, high=1),
        "n": Range(low=1, high=3, integer=1),
    }
    configs = search(Study(space(axes), sampler="random"), lambda _: 0, 200)
    assert 80 < sum(config["log"] < 1e-2 for config in configs) < 120
    assert 80 < sum(config["flat"] < 0.5 for config in configs) < 120
    assert {repr(config["n"]) for config in configs} == {"1", "2", "3"}
    with pytest.raises(InputError, match="grid needs a space of at most"):
        Study(space(axes), sampler="grid")


def test_the_seed_decides_the_search_however_often_it_is_reopened(tmp_path):
    grid = space({"a": list(range(30)), "b": list("uvwxyz"), "c": Range(low=0, high=1)})
    unbroken = search(Study(grid, seed=3), lambda config: config["a"], 9)
    broken = [c for _ in range(3) for c in search(Study(grid, tmp_path / "db", seed=3), lambda config: config["a"], 3)]
    assert broken == unbroken != search(Study(grid, seed=4), lambda config: config["a"], 9)


@pytest.mark.parametrize(
    ("pruner", "grace", "lengths"),
    [("asha", 2, [9, 2, 9, 2, 2, 6, 6]), ("asha", 4, [9, 4, 9, 4, 4, 9, 9]), ("median", 3, [9] * 5 + [8, 8]),
     ("none", 1, [9] * 7)],
)  # fmt: skip
def test_pruners_wait_for_the_grace_period_and_remember_across_a_restart(pruner, grace, lengths, tmp_path):
    curves = [[5] * 9, [1] * 9, [6] * 5 + [9] * 4, [2] * 7 + [9] * 2, [3] * 7 + [9] * 2, [7] * 9, [6.5] * 9]
    found = []
    for number, curve in enumerate(curves):
        study = Study(space({"a": list(range(9))}), tmp_path / "db", pruner=pruner, grace=grace)
        study.ask()
        end = next((epoch for epoch, best in enumerate(curve, 1) if study.should_prune(number, epoch, best)), None)
        study.tell(number, "pruned" if end else "complete", curve[-1])
        found.append(end or 9)
    assert found == lengths


def test_scoring_axes_add_variants_and_no_trainings():
    axes = {"steps": [1, 2, 5], "inference": [2, 5], "sampler": ["a", "b"]}
    rules = {"scoring": ["inference", "sampler"], "constraints": ["inference <= steps"]}
    points = SearchSpace(space(axes, {"inference": None, "sampler": "b"}, **rules))
    assert list(points.grid.values()) == [{"steps": 2}, {"steps": 5}]
    config = points.config({"steps": 2})
    assert config == {"steps": 2, "inference": 2, "sampler": "b"}
    assert points.variants(config) == [{"inference": 2, "sampler": "b"}, {"inference": 2, "sampler": "a"}]


def test_importances_find_the_axis_that_matters():
    study = Study(space({"idle": list(range(10)), "decisive": list(range(10))}), sampler="random")
    assert study.importances() == {}
    search(study, lambda config: config["decisive"] + config["idle"] / 100, 60)
    assert study.importances()["decisive"] > 0.7
