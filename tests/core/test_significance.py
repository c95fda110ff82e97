import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.reporting.significance import LEVEL, holm, paired_test, per_user


@given(st.integers(0, 10**6), st.integers(2, 200))
def test_the_paired_test_is_scipy_s(seed, count):
    first, second = np.random.default_rng(seed).random((2, count))
    found, expected = paired_test(first, second), stats.ttest_rel(first, second)
    assert (found.p, found.low, found.high) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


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
