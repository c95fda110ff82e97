"""GiffCF, BSPM and SLIM, against their formulas in dense matrices."""

from itertools import pairwise

import pytest
import torch

from recommenders.collaborative import giffcf
from recommenders.layers.graphs import binary_rows
from recommenders.layers.spectrum import leading_spectrum, scaled_interactions
from tests.models.small import build, rows, run_steps, scores, seeded, shake, small_data

DATA = small_data(users=40, items=20)


def scaled(matrix, user_power, item_power):
    return matrix / matrix.sum(1, keepdim=True).clamp(min=1) ** user_power / matrix.sum(0).clamp(min=1) ** item_power


def plain_smoother(model):
    config = model.config
    _, values, vectors = torch.linalg.svd(links := scaled(rows(model), 1 / 4, 1 / 2))
    ideal = vectors[: config.rank].T @ vectors[: config.rank]
    return (links.T @ links / values[0] ** 2 + config.ideal_weight * ideal) / (1 + config.ideal_weight)


def plain_denoiser(model, state, timesteps, condition):
    def mix(mixer, *inputs):
        angles = timesteps[:, None] * 10_000 ** (-torch.arange(10) / 10)
        time = mixer.time(torch.cat([angles.cos(), angles.sin()], dim=1)).expand_as(inputs[0])
        return mixer.second(torch.nn.functional.silu(mixer.first(torch.stack([*inputs, time], dim=2))))[..., 0]

    items, sizes = model.items, condition.sum(1, keepdim=True).clamp(min=1)
    latent = mix(model.latent_mixer, state @ items / len(items), condition @ items / sizes)
    return mix(model.score_mixer, latent @ items.T, condition, condition @ plain_smoother(model))


@pytest.mark.parametrize("count", [3, 15, 50])
def test_the_spectrum_is_the_dense_one_and_zero_beyond_the_rank(count, float64):
    values, vectors = leading_spectrum(matrix := scaled_interactions(DATA, 1 / 2, 1 / 2), count)
    expected = torch.linalg.svdvals(matrix.dense())[:19][:count]  # one item has no rows
    torch.testing.assert_close(values, torch.nn.functional.pad(expected, (0, count - len(expected))))
    torch.testing.assert_close(vectors.T @ vectors, (values > 0).double().diag())
    assert values[0].item() == pytest.approx(1)


@pytest.mark.parametrize("most_dense", [0, 100])
@pytest.mark.parametrize(
    ("settings", "visited"),
    [({}, [3, 2, 1, 0]), ({"ideal_weight": 0.3, "rank": 4, "steps": 4, "inference_steps": 2}, [4, 2, 0])],
)
@torch.no_grad()
def test_giffcf_s_chain(settings, visited, most_dense, monkeypatch, float64):
    monkeypatch.setattr(giffcf, "MOST_DENSE_ITEMS", most_dense)
    shake(model := build("giffcf", DATA, hidden=5, **settings))

    def forward(clean, step):
        return clean + 1.5 * step / visited[0] * (clean @ plain_smoother(model) - clean)

    state = forward(rows(model), visited[0])
    for now, then in pairwise(visited):
        estimate = plain_denoiser(model, state, torch.full((40,), now), rows(model))
        state = forward(estimate, then) + 0.5 ** (now - then) * (state - forward(estimate, now))
    torch.testing.assert_close(scores(model), state)


def test_giffcf_smooths_the_whole_row_and_conditions_on_what_dropout_keeps(float64):
    shake(model := build("giffcf", DATA, hidden=5, dropout=0.25))
    batch, clean = binary_rows(DATA.histories, 20), rows(model)
    timesteps, draws = seeded(lambda: (torch.randint(1, 4, (40,)), torch.rand_like(batch.values)))
    condition = batch.with_values((draws >= 0.25) / 0.75).dense()
    state = clean + timesteps[:, None] / 2 * (clean @ plain_smoother(model) - clean)
    expected = (plain_denoiser(model, state, timesteps, condition) - clean).square().sum(1).mean()
    torch.testing.assert_close(seeded(model.loss, batch), expected)


def bspm_parts(model):
    links, degrees = scaled(rows(model), 1 / 2, 1 / 2), rows(model).sum(0).clamp(min=1)
    vectors = torch.linalg.svd(links)[2][:4].T
    blur, ideal = links.T @ links, (degrees**-0.5).diag() @ vectors @ vectors.T @ degrees.sqrt().diag()
    return blur, rows(model) @ blur, 0.2 * rows(model) @ ideal


def test_without_sharpening_bspm_is_gf_cf(float64):
    model = run_steps(build("bspm", DATA, rank=4, sharpening=0))
    _, blurred, ideal = bspm_parts(model)
    torch.testing.assert_close(scores(model), blurred + ideal)


def test_bspm_s_runge_kutta_steps_solve_its_equation(float64):
    model = run_steps(build("bspm", DATA, rank=4, sharpening_steps=200))
    blur, blurred, ideal = bspm_parts(model)
    torch.testing.assert_close(scores(model), (blurred + ideal) @ torch.matrix_exp(-2.5 * blur))


def test_bspm_can_average_its_euler_steps_and_merge_late(float64):
    settings = {"solver": "euler", "sharpening": 1, "sharpening_steps": 2, "average": True, "merge": "late"}
    model = run_steps(build("bspm", DATA, rank=4, **settings))
    blur, blurred, ideal = bspm_parts(model)
    step = torch.eye(20) - blur / 2
    torch.testing.assert_close(scores(model), (blurred + blurred @ step + blurred @ step @ step) / 3 + ideal)


def test_slim_s_weights_meet_the_conditions_of_its_optimum():
    model = run_steps(build("slim", DATA, l1=0.5, l2=2))
    weights, shared = model.kept.matrix().dense().T, rows(model).T @ rows(model)
    slopes = (shared @ weights - shared + 2 * weights + 0.5).fill_diagonal_(0)
    assert (weights.diagonal() == 0).all()
    assert (weights >= 0).all()
    assert (weights[shared == 0] == 0).all()
    assert 20 < (weights > 0).sum() < 300
    assert slopes[weights > 0].abs().max() < 0.01
    assert slopes.min() > -0.01
    torch.testing.assert_close(scores(model), rows(model) @ weights)


def test_slim_keeps_each_item_s_largest_weights():
    whole, pruned = (run_steps(build("slim", DATA, l1=0.1, l2=2, neighbours=count)).kept for count in (20, 2))
    assert pruned.lengths.max() == 2
    assert torch.equal(*(kept.matrix().dense().topk(2).values for kept in (pruned, whole)))


@pytest.mark.parametrize("seed", range(3))
def test_giffcf_s_default_start_has_the_drawn_sizes_and_sharpens_the_smooth_condition(seed):
    model, drawn = (build("giffcf", DATA, seed, mixer_signs=signs) for signs in ("sharpening", "random"))
    assert all(
        torch.equal(one.abs(), other.abs()) for one, other in zip(model.parameters(), drawn.parameters(), strict=True)
    )
    for mixer, signs in [(model.latent_mixer, [1, -1]), (model.score_mixer, [-1, 1, 1])]:
        inputs = torch.zeros(len(signs), 1, 1, requires_grad=True)
        mixer(torch.ones(1), *inputs).backward()
        assert inputs.grad.sign().flatten().tolist() == signs
