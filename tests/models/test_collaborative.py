"""What marks out DiffRec, CF-Diff, CODIGEM and DDRM, and their cheaper forms against the plain ones."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from harness.search.spaces import configure
from harness.training import rehearsals
from recommenders.batches import Triples, UserRows
from recommenders.diffusion.noise import gaussian
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.dense import time_code
from tests.helpers import histories
from tests.models.small import build, everyone, gradient_reaches, rows, run_steps, scores, seeded, shake

LOUD = {"steps": 4, "noise_scale": 10, "noise_max": 0.02}  # enough noise for a wrong coefficient to show


def corrupted(model, clean, timesteps, noise):
    level = torch.tensor(model.config.alpha_bars())[timesteps, None]
    return level.sqrt() * clean + (1 - level).sqrt() * noise


def calls_of(module):
    calls = []
    module.register_forward_hook(lambda _, inputs, output: calls.append((inputs, output)))
    return calls


def test_diffrecs_schedule_and_weights_on_yelp():
    process = configure("diffrec", "yelp").process()
    assert 1 - process.schedule == pytest.approx([1e-5, 3.25e-5, 5.5e-5, 7.75e-5, 1e-4], rel=1e-3)
    assert process.snr_weight.tolist() == pytest.approx([1, 69231, 12587, 5279, 2903], rel=1e-3)


def test_diffrec_scores_with_every_step_and_no_noise():
    model = build("diffrec", hidden=8, **LOUD)
    calls, found = calls_of(model.network.time), scores(model)
    assert len(calls) == 4
    assert not torch.allclose(found, model.network(rows(model), torch.zeros(len(found), dtype=torch.long)), atol=1e-3)
    model.query_noise.key.add_(1)
    assert torch.equal(scores(model), found)


@pytest.mark.parametrize("prediction", ["x0", "noise"])
def test_diffrecs_loss(float64, prediction):
    model = build("diffrec", hidden=8, bottleneck=3, dropout=0, prediction=prediction, first_beta=0.01, **LOUD)
    model.importance.record(torch.arange(4).repeat(10), torch.tensor([1.0, 2, 3, 4]).repeat(10))
    clean, chances = rows(model), 0.999 * torch.tensor([0.1, 0.2, 0.3, 0.4]) + 0.001 / 4
    timesteps, noise = seeded(lambda: (torch.multinomial(chances, len(clean), True), torch.randn_like(clean)))
    assert 0 in timesteps
    noisy, levels, losses = corrupted(model, clean, timesteps, noise), model.config.alpha_bars(), []
    for t, output, row, draw, state in zip(
        timesteps, model.network(noisy, timesteps), clean, noise, noisy, strict=True
    ):
        now, before = levels[t], levels[t - 1]
        if prediction == "x0":
            losses.append((before / (1 - before) - now / (1 - now) if t else 1) * F.mse_loss(output, row))
        elif t:
            losses.append((1 - now) / (1 - before) ** 2 / (now / before) * F.mse_loss(output, draw))
        else:
            losses.append(F.mse_loss((state - (1 - now) ** 0.5 * output) / now**0.5, row) / 2)
    expected = (torch.stack(losses) / (4 * chances[timesteps])).mean()
    assert_close(seeded(model.loss, model.rows(model.data.histories)), expected)
    assert model.importance.seen.sum() == 40 + len(clean)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("diffrec", {}),
        ("diffrec", {"bottleneck": 3, "sampler": "ancestral", "start_step": 2, "noise": "anisotropic"}),
        ("diffrec", {"sampler": "ddim", "inference_steps": 1}),
        ("cf-diff", {}),
        ("cf-diff", {"hops": 3, "sampler": "ancestral", "inference_steps": 3}),
    ],
)
def test_the_encoded_chain_equals_the_one_in_item_space(float64, name, settings):
    model = build(name, hidden=8, **LOUD, **settings)
    assert_close(scores(model), model.score(everyone(model)))


def test_cf_diffs_hops():
    model = build("cf-diff", TrainingData(3, histories([[0, 1], [1, 2]])), hidden=4)
    assert model.hops(model.rows(model.data.histories))[0].tolist() == [[0.5, 1, 0], [0, 1, 0.5]]
    model = build("cf-diff", TrainingData(5, histories([[0, 1], [0, 1, 2], [1, 2, 3], [4]])), hidden=4, hops=3)
    third = model.hops(model.rows(model.data.histories))[1]
    assert_close(third[[0, 3]], torch.tensor([[0, 0, 2 / 3, 1 / 3, 0], [0] * 5]))


@pytest.mark.parametrize("hops", [2, 3])
@pytest.mark.parametrize("weight", [0, 1])
def test_cf_diffs_conditions_act_through_their_gain_on_their_own_user(float64, hops, weight):
    model = build("cf-diff", hidden=8, hops=hops, hop_weight=weight).eval()
    shake(model)
    users, timesteps = torch.tensor([1, 2, 3]), torch.ones(3, dtype=torch.long)
    before, after = (
        model.denoiser(model.rows(model.data.histories[order]))(rows(model)[users], timesteps)
        for order in (users, torch.tensor([2, 1, 3]))
    )
    assert ((before - after).abs().amax(1) > 1e-12).tolist() == [bool(weight), bool(weight), False]


def test_cf_diff_attends_from_the_hop_to_the_row_over_its_own_number_of_tokens():
    model = build("cf-diff", steps=2, inference_steps=1)
    calls, row_tokens = calls_of(model.network.attention[0]), calls_of(model.network.lift_row)
    model.loss(next(model.examples(model.data, 100)))
    (queries, keys), _ = calls[0]
    assert queries.shape == keys.shape == (model.data.user_count, 660, 16)
    assert torch.equal(keys, row_tokens[0][1])


def test_each_step_of_codigem_adds_a_whole_network():
    def size(module):
        return sum(weight.numel() for weight in module.parameters())

    three, four = (build("codigem", hidden=6, steps=steps, train_unused=True) for steps in (3, 4))
    assert size(four) - size(three) == size(three.reverse[0]) == (11 * 6 + 6) + 4 * 42 + 5 + 7 * 22
    assert three.reverse[0](rows(three)).shape == (14, 2 * 11)


@pytest.mark.parametrize("scoring", ["decoder", "chain"])
def test_codigems_reverse_networks_reach_the_scores_only_through_the_chain(scoring):
    model = build("codigem", hidden=6, scoring=scoring, train_unused=True)
    shake(model.decoder)
    batch = UserRows(torch.arange(14), rows(model))
    loss, before = seeded(model.reverse_loss, batch), scores(model)
    assert not gradient_reaches(loss, model.decoder.parameters())
    shake(model.reverse)
    assert seeded(model.reverse_loss, batch) != loss
    assert torch.equal(scores(model), before) == (scoring == "decoder")
    assert before.abs().max() <= 1


def test_codigem_scores_each_reverse_network_against_the_state_before_its_input(float64):
    model = build("codigem", hidden=6, beta=0.2, scoring="chain")
    states = [rows(model)]
    for noise in seeded(lambda: [gaussian(states[0]) for _ in range(3)]):
        states.append(0.8**0.5 * states[-1] + 0.2**0.5 * noise)
    expected = 0
    for t in (1, 2):
        mean, log_variance = model.reverse[t - 1](states[t + 1]).chunk(2, 1)
        expected += F.gaussian_nll_loss(mean, states[t], log_variance.exp(), reduction="sum") / 14
    batch = UserRows(torch.arange(14), states[0])
    assert_close(seeded(model.reverse_loss, batch), expected)
    assert_close(seeded(model.decoder_loss, batch), (states[0] - model.decoder(states[1])).square().sum(1).mean() / 2)


def test_leaving_out_codigems_unused_networks_changes_no_score():
    skipped, whole = rehearsals.trained("codigem"), rehearsals.trained("codigem", train_unused=True)
    assert (len(skipped.model.reverse), len(whole.model.reverse)) == (0, 2)
    assert torch.equal(rehearsals.scores(skipped), rehearsals.scores(whole))


def test_ddrms_backbone_is_lightgcn_and_stays_frozen():
    training = rehearsals.start("ddrm")
    first = training.model.backbone.table.clone()
    while not training.advance().stop:
        pass
    trained = training.model.backbone.table.clone()
    assert not torch.equal(trained, first)
    assert torch.equal(rehearsals.finish(training).model.backbone.table, trained)
    assert type(training.model.backbone) is type(build("lightgcn").embeddings)


def test_ddrm_scores_with_the_item_denoiser_from_the_user_and_the_history():
    model = build("ddrm", hidden=4, layers=0, denoiser_width=8, bottleneck=8)
    before = scores(model)
    assert before.isfinite().all()  # the first history is empty
    shake(model.user_denoiser)
    assert torch.equal(scores(model), before)
    other_items = (model.data.histories.items + 1) % 11
    moved = Queries(torch.arange(14), type(model.data.histories)(**vars(model.data.histories) | {"items": other_items}))
    assert (model.scorer()(moved) != before).any(1).tolist() == [False] + [True] * 13
    shake(model.backbone.table[3])
    assert (scores(model) != before).any(1).nonzero().tolist() == [[3]]
    before = scores(model)
    shake(model.item_denoiser)
    assert not torch.allclose(scores(model), before)


def test_ddrms_extra_steps_repeat_the_noisiest_move_under_later_time_codes():
    steps = configure("ddrm", "ml-1m", {"extra_steps": 12}).reverse_steps()
    assert [step.timestep for step in steps] == list(range(61, -1, -1))
    assert {step.move for step in steps[:13]} == {steps[12].move} != {steps[13].move}


def test_ddrms_loss(float64):
    settings = {"hidden": 4, "denoiser_width": 8, "bottleneck": 5, "dropout": 0, "activation": "relu"}
    model = run_steps(build("ddrm", reconstruction_weight=0.3, confidence_power=0.8, **settings, **LOUD))
    u, i, j = torch.tensor([[1, 2, 2], [0, 3, 3], [10, 4, 5]])
    users, items = model.backbone.nodes().detach().split(model.backbone.sizes)
    t, user_noise, item_noise = seeded(lambda: (torch.randint(4, (3,)), torch.randn(3, 4), torch.randn(3, 4)))

    def denoised(network, clean, noise, condition):
        inputs = torch.cat(
            [corrupted(model, clean, t, noise), network.time(time_code(t, 10, clean.dtype)), condition], 1
        )
        hidden = F.relu(inputs @ torch.cat([network.encode, network.encode_time.weight]) + network.encode_time.bias)
        return network.decode(F.relu(network.middle[1](F.relu(network.middle[0](hidden)))))

    user = denoised(model.user_denoiser, users[u], user_noise, items[i])
    item = denoised(model.item_denoiser, items[i], item_noise, users[u])
    positive, negative = (user * item).sum(1), (user * items[j]).sum(1)
    errors = ((user - users[u]).square().mean(1) + (item - items[i]).square().mean(1)) / 2
    expected = (positive.detach().sigmoid() ** 0.8 * (0.7 * F.softplus(negative - positive) + 0.3 * errors)).mean()
    loss, weights = seeded(model.loss, Triples(u, i, j)), list(model.item_denoiser.parameters())
    assert_close(loss, expected)
    assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))
