"""Timestep samplers, and the noise that scoring uses."""

from collections import deque

import pytest
import torch
from scipy import stats

from recommenders.diffusion.noise import NOISES
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.timesteps import ImportanceSampler, antithetic_timesteps
from recommenders.inputs import Queries
from tests.helpers import histories

QUERIES = Queries(torch.arange(4000) // 2, histories([[0], [0, 1]] * 2000))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", NOISES)
def test_query_noise_has_the_distribution_of_its_name(name):
    like = torch.empty(len(QUERIES), 6)
    keyed, plain = QueryNoise(name).for_queries(QUERIES)(like), NOISES[name](like)
    for column in (0, 5):
        assert stats.ks_2samp(keyed[:, column], plain[:, column], method="asymp").pvalue > 0.01


def test_query_noise_is_independent_across_columns_draws_queries_and_seeds():
    like, source = torch.empty(len(QUERIES), 3), QueryNoise("gaussian")
    draw = source.for_queries(QUERIES)
    first = draw(like)
    draws = [first, draw(like), first.roll(1, 0), first.roll(2, 0), QueryNoise("gaussian").for_queries(QUERIES)(like)]
    assert (torch.cat(draws, 1).T.corrcoef() - torch.eye(15)).abs().max() < 0.06
    rows = torch.tensor([9, 3, 3])
    assert torch.equal(source.for_queries(QUERIES[rows])(like[rows]), first[rows])


def test_antithetic_timesteps_mirror_each_other():
    timesteps = antithetic_timesteps(1001, 20, torch.device("cpu"))
    assert torch.equal(timesteps[:500] + timesteps[501:], torch.full((500,), 19))
    assert timesteps.unique().tolist() == list(range(20))


def test_importance_follows_the_last_ten_losses_of_each_timestep():
    sampler, last = ImportanceSampler(4), [deque(maxlen=10) for _ in range(4)]
    for size in (3, 17, 90, 1, 25):
        timesteps, losses = torch.randint(4, (size,)), torch.rand(size)
        sampler.record(timesteps, losses)
        for timestep, loss in zip(timesteps, losses, strict=True):
            last[timestep].append(loss)
        expected = torch.full((4,), 0.25)
        if all(len(kept) == 10 for kept in last):
            roots = torch.tensor(last).square().mean(1).sqrt()
            expected = 0.999 * roots / roots.sum() + 0.001 / 4
        torch.testing.assert_close(sampler.probabilities(), expected)


def test_importance_weights_keep_the_expected_loss():
    sampler, losses = ImportanceSampler(3), torch.tensor([1.0, 10.0, 100.0])
    sampler.record(torch.arange(3).repeat(10), losses.repeat(10))
    timesteps, weights = sampler.draw(20_000)
    assert (timesteps == 2).float().mean().item() == pytest.approx(0.9, abs=0.01)
    assert (weights * losses[timesteps]).mean().item() == pytest.approx(37, rel=0.01)
