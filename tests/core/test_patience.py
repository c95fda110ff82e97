"""The rule of early stopping on written curves, and those who apply it."""

import pytest

from harness.inspection.status import seconds_left
from harness.patience import check_interval, last_epoch
from harness.search.forecasts import forecasts
from harness.search.trials import Trial
from harness.training.loop import Training
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Rules, Setup
from recommenders.stages import OnValidation
from tests.core.scripted import HOLDOUT, Scripted
from tests.helpers import call_json, demo


def stop_of(score_at, patience=20, every=1, warm_up=0):
    """The epoch at which a curve is stopped, and its best score by then."""
    checks = []
    for epoch in range(every, 1000, every):
        checks.append((epoch, score_at(epoch)))
        if epoch >= last_epoch(checks, patience, every, warm_up):
            return epoch, max(score for _, score in checks)
    pytest.fail("the curve was never stopped")


def test_the_example_of_the_docstring():
    assert stop_of(lambda epoch: min(epoch, 100)) == (148, 100)


def test_an_opening_plateau_is_outlasted():
    def score_at(epoch):
        if epoch == 2:
            return 13
        return 12 if epoch < 55 else 16

    assert stop_of(score_at)[1] == 16


@pytest.mark.parametrize("lucky_epoch", [1, 10, 80])
def test_a_curve_that_rises_beneath_a_lucky_peak_goes_on(lucky_epoch):
    assert stop_of(lambda epoch: 190 if epoch == lucky_epoch else min(epoch, 200)) == (273, 200)


def test_a_curve_that_falls_from_its_peak_waits_from_its_best_mean():
    assert stop_of(lambda epoch: -abs(epoch - 100)) == (136, 0)


def test_a_long_stall_of_a_slow_curve_is_outlasted():
    assert stop_of(lambda epoch: min(epoch, 160) if epoch < 220 else 200)[1] == 200


@pytest.mark.parametrize(("patience", "epochs"), [(1, 3), (2, 6), (20, 60)])
def test_a_flat_curve_lasts_three_patiences(patience, epochs):
    assert stop_of(lambda epoch: 0.1, patience) == (epochs, 0.1)


def test_patience_counts_checks_and_the_least_length_counts_epochs():
    assert stop_of(lambda epoch: min(epoch, 200), every=5) == (395, 200)
    assert stop_of(lambda epoch: 0.1, every=5) == (200, 0.1)


def test_rounding_is_no_gain_when_the_means_are_of_unequally_many_checks():
    checks = [(epoch, 0.1) for epoch in [4, 8, 9, 10, 14]]  # the mean of three times 0.1 is above 0.1
    assert last_epoch(checks, patience=4, check_every=1) == 12


def test_a_warm_up_uses_no_patience():
    assert stop_of(lambda epoch: 0.1, warm_up=100) == (125, 0.1)
    assert stop_of(lambda epoch: 0.1, warm_up=30) == (60, 0.1)


def test_the_interval_of_checks_is_found_though_some_were_skipped_or_gave_no_score():
    assert check_interval([(10, 0.1), (15, 0.1), (30, 0.1)]) == 5


def test_a_trial_on_its_opening_plateau_is_not_written_off():
    def doubt(epochs):
        checks = [(epoch, 13 if epoch == 2 else 12) for epoch in range(1, epochs + 1)]
        return forecasts(Trial({}, "paused", checks), 16, Rules())[-1].deviation

    assert doubt(25) > doubt(55) > doubt(60) == 0


RULES = Rules(patience=12)
BENEATH_A_PEAK = [0.8] + [min(epoch // 10, 6) / 10 for epoch in range(2, 200)]


def scripted(every, spaced):
    model = Scripted(BENEATH_A_PEAK, [OnValidation(check_every=every)])
    return Training(model, HOLDOUT, RULES, seed=0, spaced_checks=spaced)


def advanced(training, epochs=1000):
    while not training.done and len(training.curve) < epochs:
        training.advance()
    return training


@pytest.mark.parametrize("spaced", [False, True])
@pytest.mark.parametrize("every", [1, 3])
def test_a_run_that_is_resumed_beneath_its_peak_ends_where_an_unbroken_one_does(every, spaced, tmp_path):
    unbroken = advanced(scripted(every, spaced))
    advanced(scripted(every, spaced), 77).save_checkpoint(tmp_path / "checkpoint")
    resumed = scripted(every, spaced)
    resumed.load_checkpoint(tmp_path / "checkpoint")
    advanced(resumed)
    assert [(one.validation, one.stop) for one in resumed.curve] == [
        (one.validation, one.stop) for one in unbroken.curve
    ]
    assert resumed.model.epoch == unbroken.model.epoch


@pytest.mark.parametrize(("every", "end"), [(1, 83), (3, 129)])
def test_the_search_and_the_time_left_expect_the_stop_that_the_training_makes(every, end):
    curve = advanced(scripted(every, spaced=False)).curve
    assert (len(curve), curve[-1].stop) == (end, "patience")

    timed = [epoch.model_copy(update={"seconds": 1, "validation_seconds": 0}) for epoch in curve[: end - 6]]
    setup = Setup(model="m", model_version=1, data=demo("cf").info, rules=RULES)
    run = Run(setup=setup, config={}, seed=0, curve=timed)
    assert seconds_left([run], total=1, slots=1) == 6
    assert Trial.of(run, reference=False).turns_left(RULES.patience) == 6 / every


@pytest.mark.slow
def test_bpr_mf_leaves_its_plateau_on_ml_100k(data_dir, tmp_path):
    """Under this seed, epoch 2 scores 12.83 by luck, and the next 22 are below it."""
    data = ["--dataset", "ml-100k", "--data-dir", data_dir]
    settings = ["--set", "lr=0.00147", "--set", "l2=0.00673", "--set", "hidden=128"]
    flags = ["--seed", 2, "--threads", 1, "--no-tracking"]
    result = call_json("train", "--model", "bpr-mf", *data, *settings, *flags, cwd=tmp_path)
    assert result["validation"]["ndcg@20"] > 0.152  # within 5% of the median of 20 seeds
    assert result["converged"]
