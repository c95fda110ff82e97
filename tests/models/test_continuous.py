"""The continuous-time process and its samplers, against closed forms."""

import math

import numpy as np
import pytest
import torch

from recommenders.diffusion.continuous import ContinuousConfig, alpha_bar, fixed_drift_sde, reverse_sde, times_at
from recommenders.diffusion.dpm_solver import DPMSolver
from recommenders.diffusion.guidance import beyond_condition, towards_condition, unconditional_rows
from recommenders.diffusion.samplers import sample
from recommenders.diffusion.schedules import SHAPES

EVERY_SHAPE = pytest.mark.parametrize("shape", SHAPES)
ONE = torch.ones(1, 1, dtype=torch.float64)


def test_linear_is_the_authors_process():
    times = np.array([0, 1e-4, 0.3, 1])
    np.testing.assert_allclose(np.log(alpha_bar("linear", times)) / 2, -0.05 * times - 4.975 * times**2, atol=1e-12)


@EVERY_SHAPE
@pytest.mark.parametrize("steps", [2, 1000])
def test_training_and_sampling_share_one_curve(shape, steps):
    times = np.arange(1, steps + 1) / steps
    levels = ContinuousConfig(steps=steps, schedule=shape).alpha_bars()
    np.testing.assert_allclose(levels, alpha_bar(shape, times), rtol=1e-9)
    np.testing.assert_allclose(times_at(shape, levels), times, atol=1e-8)


def test_the_solvers_fingerprints():
    solver = DPMSolver("linear", 30)
    deviations = np.sqrt(1 - alpha_bar("linear", solver.times))
    assert [order for _, order in solver.intervals] == [3] * 9 + [2, 1]
    assert float(solver(lambda state, _: 0 * state, ONE)) == pytest.approx(152.17, abs=0.005)
    assert float(solver(lambda state, call: deviations[call] * state, ONE)) == pytest.approx(1.002, abs=0.0005)


@pytest.mark.parametrize("calls", [1, 2, 3, 4, 5, 30])
def test_the_solver_makes_the_calls_it_is_given_from_time_one_down(calls):
    solver, made = DPMSolver("cosine", calls), []
    solver(lambda state, call: made.append(call) or state, ONE)
    assert made == list(range(calls))
    assert len(solver.times) == calls
    assert solver.times[0] == pytest.approx(1)
    assert (np.diff(solver.times) < 0).all()


def ideal_gain(levels, variance):
    """For data from N(0, variance), the best estimate of the noise is this times the state."""
    return np.sqrt(1 - levels) / (levels * variance + 1 - levels)


@EVERY_SHAPE
def test_the_solver_converges_at_third_order(shape):
    first, last = alpha_bar(shape, [1, 1e-4]) * (0.25 - 1) + 1

    def error(calls):
        solver = DPMSolver(shape, calls)
        gains = ideal_gain(alpha_bar(shape, solver.times), 0.25)
        return abs(float(solver(lambda state, call: gains[call] * state, ONE)) - math.sqrt(last / first))

    assert error(31) < 0.02
    assert error(121) < error(31) / 20


@EVERY_SHAPE
def test_the_reverse_sde_reaches_the_data(shape):
    torch.manual_seed(0)
    gains = torch.tensor(ideal_gain(alpha_bar(shape, np.arange(1, 401) / 400), 0.25), dtype=torch.float32)
    steps = reverse_sde(shape, 400)
    found = sample(lambda state, at: gains[at[0]] * state, torch.randn(1, 5000), steps, torch.randn_like)
    assert float(found.std()) == pytest.approx(0.5, abs=0.03)


def test_one_step_solves_the_fixed_drift_equation():
    start, drift, variance, count = 1.0, 0.0, 0.0, 20_000
    for time in np.arange(count) / count:
        spent = (0.1 + 19.9 * time) / count
        start, drift, variance = (
            start * (1 - spent / 2),
            drift * (1 - spent / 2) - spent,
            variance * (1 - spent) + spent,
        )
    ((_, move),) = fixed_drift_sde()
    assert move == pytest.approx((drift, start, math.sqrt(variance)), rel=2e-3)
    assert move == pytest.approx((-1.987, 0.00657, 1.000), rel=5e-4)


def test_guidance_in_either_convention():
    torch.manual_seed(0)
    conditional, unconditional = torch.tensor(3.0), torch.tensor(1.0)
    assert float(towards_condition(conditional, unconditional, 0.1)) == pytest.approx(1.2)
    assert float(beyond_condition(conditional, unconditional, 0.1)) == pytest.approx(3.2)
    assert float(unconditional_rows(torch.ones(10_000, 2)).float().mean()) == pytest.approx(0.1, abs=0.01)
