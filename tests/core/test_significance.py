import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.reporting.significance import LEVEL, holm, paired_test, per_user, user_shares, users_and_seeds_test


@given(st.integers(0, 10**6), st.integers(2, 200))
def test_the_paired_test_is_scipy_s(seed, count):
    first, second = np.random.default_rng(seed).random((2, count))
    found, expected = paired_test(first, second), stats.ttest_rel(first, second)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(expected.confidence_interval())


def simulated_model(rng, taste, luck, hits):
    """Five seeds of a synthetic model on 200 users. With ``hits``, a value is 0 or 1, as one item's Recall is."""
    chances = np.clip(0.3 + taste * rng.normal(size=200) + luck * rng.normal(size=(5, 1)), 0, 1)
    return (rng.random(chances.shape) < chances).astype(float) if hits else chances + rng.normal(0, 0.05, (5, 200))


@pytest.mark.parametrize("hits", [False, True])
@pytest.mark.parametrize(("taste", "luck"), [(0, 0), (0, 0.04), (0.1, 0), (0.1, 0.04)])
def test_equal_models_are_told_apart_in_at_most_six_draws_of_a_hundred(taste, luck, hits):
    rng = np.random.default_rng(0)
    draws = [[simulated_model(rng, taste, luck, hits) for _ in range(2)] for _ in range(1500)]
    assert np.mean([users_and_seeds_test(*pair).p < LEVEL for pair in draws]) <= 0.06
    if luck:
        assert np.mean([paired_test(one.mean(0), other.mean(0)).p < LEVEL for one, other in draws[:200]]) > 0.15


def test_the_gap_that_could_be_shown_is_found_about_four_times_in_five():
    rng = np.random.default_rng(0)
    draws = [[simulated_model(rng, 0.05, 0.01, False) for _ in range(2)] for _ in range(500)]
    gap = np.median([users_and_seeds_test(*pair).detectable(1) for pair in draws])
    assert 0.72 < np.mean([users_and_seeds_test(one + gap, other).p < LEVEL for one, other in draws]) < 0.88


def test_the_test_over_users_and_seeds_on_a_case_worked_by_hand():
    # The seed averages differ by 1, 2 and 3, so the users give 1 / 3. The seeds' means are 1 and 3, which gives 1.
    found = users_and_seeds_test(np.array([[0.0, 1, 2], [2, 3, 4]]), np.zeros((1, 3)))
    assert found.mean == 2
    assert found.standard_error**2 == pytest.approx(4 / 3)
    assert found.degrees_of_freedom == pytest.approx((4 / 3) ** 2 / ((1 / 3) ** 2 / 2 + 1))


def test_values_that_differ_by_rounding_alone_do_not_differ():
    values = np.random.default_rng(0).random(50)
    assert paired_test(values, values).p == paired_test(values + 1e-15, values).p == 1
    assert paired_test(values + 0.01, values).p == 0
    assert paired_test(values[:1], values[1:2]) is None


@pytest.mark.parametrize(
    ("raw", "adjusted"),
    [
        ([0.03, 0.04], [0.06, 0.06]),
        ([0.04, 0.01, 0.03, 0.005], [0.06, 0.03, 0.06, 0.02]),
        ([0.6, 0.7], [1, 1]),
        ([None, 0.03], [None, 0.06]),
        ([], []),
    ],
)
def test_holm(raw, adjusted):
    assert holm(raw) == pytest.approx(adjusted)


def test_two_tests_that_pass_alone_fail_together():
    assert max(0.03, 0.04) < LEVEL < min(holm([0.03, 0.04]))


@given(st.integers(0, 10**6))
def test_users_with_many_queries_get_the_cluster_robust_error(seed):
    rng = np.random.default_rng(seed)
    users = np.repeat(np.arange(12), rng.integers(1, 9, 12))
    values = rng.random(len(users))
    found = per_user(values, users)
    sums = np.array([(values[users == user] - values.mean()).sum() for user in range(12)])
    assert found.mean() == pytest.approx(values.mean())
    assert stats.sem(found) == pytest.approx(np.sqrt(12 / 11 * (sums**2).sum()) / len(values))


def test_repeating_each_user_s_query_adds_no_evidence():
    values = np.random.default_rng(0).random(20)
    assert per_user(values.repeat(7), np.arange(20).repeat(7)) == pytest.approx(values)


@pytest.mark.parametrize("largest_share", [0.1, 0.27, 0.5])
def test_the_level_holds_when_one_user_has_many_of_the_queries(largest_share):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 10, 100)
    counts[0] = round(counts[1:].sum() * largest_share / (1 - largest_share))
    users = np.arange(100).repeat(counts)
    shares, nothing = user_shares(users), np.zeros(100)
    draws = [per_user(rng.normal(size=100)[users] + rng.normal(size=len(users)), users) for _ in range(1500)]
    assert np.mean([paired_test(draw, nothing, shares).p < LEVEL for draw in draws]) <= 0.06
    assert np.mean([paired_test(draw + 3, nothing, shares).p < LEVEL for draw in draws[:100]]) > 0.8
    if largest_share > 0.2:  # as if every user counted alike
        assert np.mean([paired_test(draw, nothing).p < LEVEL for draw in draws]) > 0.08
