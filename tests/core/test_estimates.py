"""From the costs of a few batches to a range of time. The costs are made up, so nothing here is timed."""

import math
from dataclasses import replace

import pytest

from harness.suites.cell_times import cell_work
from harness.suites.remaining import Remaining
from harness.suites.run_lengths import PACE_DOUBT, Lengths, known_epochs
from harness.training.costs import Cost, RunCost, StageCost
from harness.workspace.records.runs import Epoch, Run
from harness.workspace.records.setups import Rules, Setup
from harness.workspace.records.sweeps import SweepSpec
from recommenders.stages import After, OnValidation
from tests.core.stored_results import DATA

TRAIN = StageCost("train", OnValidation(), Cost(100, movement=0.03), check_seconds=0, shared_by=None)
SOLVE = StageCost("solve", After(1), Cost(100), check_seconds=0, shared_by=None)


def setup_under(rules):
    return Setup(model="bpr-mf", model_version=1, data=DATA, rules=rules)


def seconds(stages, left, rules=None, pruner="pause", known=None):
    """At both ends of the range, with the doubt about the pace taken out again."""
    rules = rules or Rules()
    spec = SweepSpec(
        axes={"lr": [1, 2], "l2": [1, 2, 3]}, reference={}, setup=setup_under(rules), pruner=pruner, grace=20
    )
    ends = [Lengths(rules, end, known or {}) for end in (-1, 1)]
    return [cell_work([RunCost(0, stages, [], 0)], left, spec, one, one, False).total / one.pace for one in ends]


def last_epoch(number, stop):
    timing = {"seconds": 1, "validation_seconds": 1, "ended_at": 0}
    return Epoch(stage="train", final_stage=True, number=number, figures={}, validation=None, stop=stop, **timing)


def about(*values):
    return pytest.approx(list(values), rel=0.01)


def test_runs_of_a_fixed_length_are_counted_exactly():
    assert seconds([SOLVE], Remaining(seeds=1, trials=30)) == about(3100, 3100)
    assert seconds([TRAIN], Remaining(seeds=5, trials=4), Rules(max_epochs=10)) == about(9000, 9000)


def test_a_run_outlasts_its_time_limit_by_an_epoch_at_most():
    low, high = seconds([TRAIN], Remaining(seeds=2, is_tuned=True), Rules(time_limit=500))
    assert 2 * 500 <= low / PACE_DOUBT < high * PACE_DOUBT <= 2 * (501 + 100 * PACE_DOUBT)


def test_a_shared_stage_is_trained_once_for_each_config_that_bears_on_it_and_again_for_each_seed():
    shared = replace(SOLVE, name="backbone", epoch=Cost(1000), shared_by={"lr"})
    assert seconds([shared, SOLVE], Remaining(seeds=3, trials=6)) == about(*[2 * 1000 + 6 * 100 + 3 * 1100] * 2)


def test_the_ends_are_at_most_four_times_apart_and_pausing_shortens_a_long_search():
    paused, unpruned = (seconds([TRAIN], Remaining(0, trials=30), pruner=pruner) for pruner in ("pause", "none"))
    assert 3.9 < unpruned[1] / unpruned[0] * PACE_DOUBT**2 <= 4
    assert paused[0] < 0.6 * unpruned[0]
    assert seconds([TRAIN], Remaining(0, trials=3)) == seconds([TRAIN], Remaining(0, trials=3), pruner="none")


@pytest.mark.parametrize("trials", [30, math.inf])
def test_a_compute_budget_bounds_the_search_whatever_the_pace(trials):
    low, high = seconds([TRAIN], Remaining(0, trials=trials, compute_seconds=3600))
    assert [low / PACE_DOUBT, high * PACE_DOUBT] == about(3600, 3600)


def test_trials_that_are_done_are_not_charged_again():
    extended = Remaining(0, trials=12, trials_judged=10, seconds_spent=1e6)
    assert seconds([SOLVE], extended) == about(200, 200)


def test_earlier_runs_that_ended_by_the_same_rule_say_how_long_a_run_lasts():
    def run(epochs, stop, **rules):
        return Run(setup=setup_under(Rules(**rules)), config={}, seed=0, curve=[last_epoch(epochs, stop)])

    telling = [run(500, "patience"), run(700, "patience", max_epochs=800)]
    others = [run(22, None), run(30, "max-epochs", max_epochs=30), run(9, "patience", patience=3), run(5, "time-limit")]
    known = known_epochs([*telling, *others], Rules())
    assert known == {"train": 600}
    assert seconds([TRAIN], Remaining(1, is_tuned=True), known=known) == about(50_000, 72_000)


@pytest.mark.parametrize(
    ("epochs", "stop", "expected"), [(100, "patience", 100), (400, None, 600), (900, None, 1000), (10, None, None)]
)
def test_a_run_that_the_estimate_has_trained_corrects_the_usual_length(epochs, stop, expected):
    usual = Lengths(Rules(), end=0, known={})
    corrected = usual.corrected(RunCost(0, [TRAIN], [], 0), [last_epoch(epochs, stop)])
    assert corrected.epochs(TRAIN) == pytest.approx(expected or usual.epochs(TRAIN))


def test_a_config_with_a_lower_rate_than_the_first_trains_for_longer():
    lengths = Lengths(Rules(), end=0, known={}, first=RunCost(0, [TRAIN], [], 0))
    slower = replace(TRAIN, epoch=Cost(100, movement=TRAIN.epoch.movement / 10))
    assert lengths.epochs(slower) / lengths.epochs(TRAIN) == pytest.approx(3.5, rel=0.05)
