import math
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch

from harness.search.spaces import paper_grids
from recommenders.diffusion.config import ForwardConfig
from recommenders.diffusion.continuous import ContinuousConfig
from recommenders.diffusion.noise import NOISES, gaussian
from recommenders.diffusion.process import Process
from recommenders.diffusion.samplers import SAMPLERS, reverse_steps, sample
from recommenders.diffusion.schedules import MOST_UNSCALED_STEPS, SHAPES, UNSCALED, linear_variance, reshaped
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_class

DDPM = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
DISCRETE_TIME = [
    name
    for name in MODELS
    if issubclass(config := model_class(name).config_class, ForwardConfig) and not issubclass(config, ContinuousConfig)
]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("steps", paper_grids()["steps"])
@pytest.mark.parametrize("scale", [1e-4, 0.1, 49.9])
def test_shapes_differ_but_end_at_the_authors_noise_level(steps, scale):
    authors = linear_variance(steps, scale, 1e-4, 0.02, 1e-5)
    shapes = [reshaped(authors, name) for name in SHAPES]
    for shape in shapes:
        assert 1 - shape[-1] == pytest.approx(1 - authors[-1], rel=1e-6)
        assert (np.diff([1, *shape]) < 0).all()
        assert Process(shape, gaussian).snr_weight.isfinite().all()
    for first, second in combinations(shapes, 2):
        assert not np.allclose(1 - first, 1 - second, rtol=0.01, atol=0)


def test_at_full_noise_the_shapes_are_the_textbook_schedules():
    time = np.arange(1, 1001) / 1000
    improved_ddpm = np.cos((time + 0.008) / 1.008 * np.pi / 2) ** 2 / np.cos(0.008 / 1.008 * np.pi / 2) ** 2
    assert reshaped(DDPM, "linear") == pytest.approx(DDPM, abs=3e-3)
    assert reshaped(DDPM, "cosine") == pytest.approx(improved_ddpm, abs=1e-4)
    assert reshaped(DDPM, "sqrt") == pytest.approx(1 - np.sqrt(time), abs=1e-4)
    rates = -np.diff(np.log([1, *reshaped(DDPM, "exponential")]))
    assert rates[1:] / rates[:-1] == pytest.approx(200 ** (1 / 1000))


@pytest.mark.parametrize(
    ("schedule", "final"),
    [
        ("unscaled-linear", 0.8168),
        ("unscaled-exponential", 0.005004),
        ("unscaled-sqrt", 2.552e-5),
        ("unscaled-cosine", 6.06e-7),
    ],
)
def test_an_unscaled_schedule_ends_where_ccdrecs_does(schedule, final):
    assert UNSCALED[schedule](20)[-1] == pytest.approx(final, rel=1e-3)


@pytest.mark.parametrize("model", DISCRETE_TIME)
def test_no_model_rescales_an_unscaled_schedule(model):
    fewer = {"inference_steps": 20} if model == "preferdiff" else {}
    for schedule, levels in UNSCALED.items():
        config = model_class(model).config_class.from_layers({"schedule": schedule, "steps": 20}, fewer)
        assert config.alpha_bars()[-1] == pytest.approx(levels(20)[-1]), schedule


@pytest.mark.parametrize("name", UNSCALED)
@pytest.mark.parametrize("steps", [*paper_grids()["steps"], MOST_UNSCALED_STEPS])
def test_an_unscaled_schedule_falls_at_every_step(name, steps):
    levels = UNSCALED[name](steps)
    assert len(levels) == steps
    assert (np.diff([1, *levels, 0]) < 0).all()
    assert Process(levels, gaussian).snr_weight.isfinite().all()


def test_an_unscaled_schedule_refuses_more_steps_than_it_has_signal_for():
    with pytest.raises(InputError, match="at most 9,999 steps"):
        model_class("diffrec").config_class.from_layers({"schedule": "unscaled-sqrt", "steps": 10_000})


@pytest.mark.parametrize("name", NOISES)
def test_noise_has_zero_mean_and_unit_average_variance(name):
    draws = NOISES[name](torch.empty(20_000, 16))
    assert float(draws.mean()) == pytest.approx(0, abs=0.01)
    assert float(draws.var(0).mean()) == pytest.approx(1, abs=0.02)


def test_each_noise_has_its_own_character():
    draws = {name: noise(torch.empty(20_000, 16)) for name, noise in NOISES.items()}
    assert draws["uniform"].abs().max() <= math.sqrt(3) < draws["gaussian"].abs().max()
    assert float((draws["poisson"] == -1).float().mean()) == pytest.approx(math.exp(-1), abs=0.01)
    variances = draws["anisotropic"].var(0)
    assert float(variances[-1] / variances[0]) == pytest.approx(100, rel=0.1)


@pytest.mark.usefixtures("float64")
def test_a_perfect_network_recovers_the_clean_state_under_either_prediction():
    clean, timesteps = torch.randn(4, 3, 5), torch.tensor([0, 10, 500, 999])
    for prediction in ("x0", "noise"):
        process = Process(DDPM, gaussian, prediction)
        noisy, target = process.corrupt(clean, timesteps)
        estimate = process.clean_estimator(lambda *_, target=target: target)(noisy, timesteps)
        torch.testing.assert_close(estimate, clean)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(("sampler", "spread"), [("ancestral", 0.5), ("ddim", 0.5), ("deterministic", 0.0)])
def test_samplers_given_the_exact_denoiser_of_a_gaussian(sampler, spread):
    """Data from N(2, 0.5^2). Following the posterior's mean collapses it; the other two reproduce it."""

    def exact(noisy, timesteps):
        signal = DDPM[timesteps[0]]
        return 2 + 0.25 * math.sqrt(signal) * (noisy - 2 * math.sqrt(signal)) / (0.25 * signal + 1 - signal)

    result = sample(exact, torch.randn(4000, 1), reverse_steps(DDPM, sampler), gaussian)
    assert float(result.mean()) == pytest.approx(2, abs=0.03)
    assert float(result.std()) == pytest.approx(spread, abs=0.03)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(("count", "visited"), [(1, [999]), (2, [999, 0]), (4, [999, 666, 333, 0])])
def test_inference_steps_are_respaced_and_keep_the_signal_on_schedule(sampler, count, visited):
    steps = reverse_steps(DDPM, sampler, count)
    assert [step.timestep for step in steps] == visited
    assert steps[-1].move == pytest.approx((1, 0, 0))
    for (now, move), (then, _) in pairwise(steps):
        assert move.estimate + move.state * math.sqrt(DDPM[now]) == pytest.approx(math.sqrt(DDPM[then]))


def test_more_inference_steps_than_levels_are_refused():
    with pytest.raises(ValueError, match="1001 reverse steps"):
        reverse_steps(DDPM, "ddim", 1001)
