"""The maths of FlowCF, L-DiffRec and FREEDOM."""

import pytest
import torch
import torch.nn.functional as F

from harness.training.epochs import Updater
from harness.workspace.records.setups import Rules
from recommenders.batches import triples
from recommenders.collaborative.l_diffrec import GroupEncoder
from recommenders.layers.graphs import binary_rows
from tests.models.small import build, mean_of_layers, rows, run_steps, scores, seeded, shake, small_data

DATA = small_data(users=40, items=20)
ROWS = binary_rows(DATA.histories, 20)


def test_flowcf_s_path_is_binary_and_leads_from_popularity_to_the_row():
    model = build("flowcf", DATA)
    row = rows(model)[5]
    for time in (0, 0.4, 1):
        drawn = seeded(model.on_path, row.expand(20_000, -1), torch.full((20_000,), float(time)))
        assert set(drawn.unique().tolist()) == {0, 1}
        torch.testing.assert_close(drawn.mean(0), time * row + (1 - time) * rows(model).mean(0), atol=0.015, rtol=0)


@pytest.mark.parametrize(("estimate", "added"), [(0.99, False), (1.01, True), (-5, False)])
def test_flowcf_s_last_but_one_step_adds_an_item_only_above_1_and_removes_none(estimate, added):
    model, seen = build("flowcf", DATA), []
    model.network.forward = lambda state, times: seen.append((state, times[0])) or torch.full_like(state, estimate)
    scores(model)
    assert [time.item() for _, time in seen] == pytest.approx([7 / 9, 8 / 9])
    assert torch.equal(seen[1][0], torch.ones(40, 20) if added else rows(model))


def test_an_item_moves_only_its_own_group_s_latent_coordinates():
    model = run_steps(build("l-diffrec", DATA, hidden=9, groups=3))
    shake(encoder := model.encoder)
    alone = binary_rows(type(DATA.histories).from_sorted(torch.arange(20), torch.arange(20), 20), 20)
    for values, resting in zip(encoder(alone), encoder.bias.tanh().chunk(2), strict=True):
        assert torch.equal(values != resting, encoder.item_groups[:, None] == encoder.latent_groups)
    assert encoder.item_groups.unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("sizes", "widths"), [([700, 300], [70, 30]), ([1, 499, 500], [1, 49, 50]), ([998, 1, 1], [98, 1, 1])]
)
@torch.no_grad()
def test_groups_share_the_coordinates_by_size_and_start_as_layers_of_their_own(sizes, widths):
    torch.manual_seed(0)
    encoder = GroupEncoder(1000, 100)
    encoder.assign(torch.repeat_interleave(torch.tensor(sizes)))
    assert torch.bincount(encoder.latent_groups).tolist() == widths
    largest = sizes.index(max(sizes))
    block = encoder.weight[encoder.item_groups == largest][:, encoder.latent_groups.repeat(2) == largest]
    assert block.std().item() == pytest.approx((2 / sum(block.shape)) ** 0.5, rel=0.02)


def test_l_diffrec_s_loss_anneals_its_two_weights(float64):
    model = run_steps(build("l-diffrec", DATA, hidden=6, steps=3, noise_scale=5, groups=1, row_dropout=0))
    batch = binary_rows(DATA.histories, 20)
    model.updates.fill_(40), model.epochs.fill_(251)

    def plain():
        mean, log_variance = torch.tanh(rows(model) @ model.encoder.weight + model.encoder.bias).chunk(2, dim=1)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        timesteps, _ = model.importance.draw(40)
        estimate = model.denoiser(model.process.corrupt(latent, timesteps)[0], timesteps)
        diffusion = model.process.snr_weight[timesteps] * (estimate - latent).square().mean(1)
        divergence = -(1 + log_variance - mean**2 - log_variance.exp()).sum(1) / 2
        likelihood = (rows(model) * F.log_softmax(model.decoder(estimate), dim=1)).sum(1)
        return (0.2 * divergence + 0.015 * diffusion - likelihood).mean()

    torch.testing.assert_close(seeded(plain), seeded(model.loss, batch))
    assert 1 - model.process.schedule[0] == pytest.approx(5 * 5e-3)  # its first step is not pinned


def test_l_diffrec_s_denoiser_has_a_rate_of_its_own():
    model = run_steps(build("l-diffrec", DATA, hidden=6, lr=0.1, denoiser_lr=0.001))
    watched = [model.decoder.bias, model.denoiser.decode.bias]
    before = [weight.detach().clone() for weight in watched]
    Updater(model.stages()[-1].epoch[1].objectives[0], type(model).optimiser, Rules()).update(ROWS)
    moved = [(weight - old).abs().max().item() for weight, old in zip(watched, before, strict=True)]
    assert moved == pytest.approx([0.1, 0.001], rel=0.01)  # Adam's first step is its rate


def test_freedom_adds_similar_items_to_lightgcn_and_ranks_by_features_too(float64):
    data = small_data(users=40, items=20)
    model = run_steps(build("freedom", data, hidden=5, keep_rate=1, neighbours=3, feature_weight=0.5))
    similar = torch.zeros(20, 20)
    for features, share in zip(data.features.values(), (0.1, 0.9), strict=True):
        nearest = (F.normalize(features) @ F.normalize(features).T).topk(3).indices
        similar += share * torch.zeros(20, 20).scatter_(1, nearest, 1 / 3)
    users, items = mean_of_layers(rows(model), model.users, model.items, 2)
    items = items + similar @ model.items
    torch.testing.assert_close(scores(model), users @ items.T)

    batch = next(triples(data, 30))

    def ranking(vectors):
        return -F.logsigmoid((users[batch.users] * (vectors[batch.positives] - vectors[batch.negatives])).sum(1)).mean()

    torch.testing.assert_close(model.loss(batch), ranking(items) + 0.5 * sum(map(ranking, model.features())))
