"""What marks out BM3, MCDRec and CCDRec."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from harness.search.spaces import configure
from harness.training.epochs import StageRunner
from harness.training.seeds import stream
from harness.workspace.records.setups import Rules
from recommenders.batches import Pairs, Triples
from recommenders.diffusion.samplers import trajectory
from recommenders.errors import InputError
from recommenders.layers.dense import ddpm_time_code
from recommenders.layers.graphs import draw_edges
from recommenders.layers.modalities import nearest_items
from recommenders.multimodal import mcdrec
from recommenders.multimodal.ccdrec import CCDRecConfig, CountedTriples, counted_triples
from recommenders.registry import MULTIMODAL_MODELS, model_class
from tests.helpers import CPU, histories
from tests.models.small import (
    build,
    gradient_reaches,
    mean_of_layers,
    rows,
    run_steps,
    scores,
    seeded,
    shake,
    small_data,
)

PAIRS = Pairs(torch.tensor([1, 2, 2, 5]), torch.tensor([0, 3, 4, 3]))


def changes_scores(model, *parts):
    before = scores(model)
    shake(*parts)
    return not torch.equal(scores(model), before)


@pytest.mark.parametrize("name", ["bm3", "mcdrec", "ccdrec"])
@pytest.mark.parametrize("modalities", [["audio"], ["image", "text", "audio", "smell"]])
def test_every_modality_is_trained_however_many_there_are(name, modalities):
    data = small_data(modalities=modalities)
    model = build(name, data)
    StageRunner(model, model.stages()[0], Rules()).run_epoch(lambda part: stream(CPU, part))
    tables = getattr(model, "network", model).features.tables
    assert not any(torch.equal(table, raw) for table, raw in zip(tables, data.features.values(), strict=True))
    assert scores(model).isfinite().all()


@pytest.mark.parametrize("name", MULTIMODAL_MODELS)
def test_no_multimodal_model_runs_without_features(name):
    kind = model_class(name)
    with pytest.raises(InputError, match="needs item features"):
        kind.check(kind.config_class(), small_data(modalities=[]))


def test_bm3s_loss_and_scores(float64):
    model = build("bm3", hidden=4, layers=2, dropout=0)
    network, predict = model.network, model.network.predictor
    users, items = mean_of_layers(rows(model), network.users, network.items, 2)
    items = items + network.items

    def distance(online, target):
        return 1 - F.cosine_similarity(predict(online), target.detach()).mean()

    user, item = users[PAIRS.users], items[PAIRS.items]
    expected = distance(user, item) + distance(item, user) + 0.1 * (users.norm() + items.norm()) / 11
    alignment = sum(
        distance(f[PAIRS.items], item) + distance(f[PAIRS.items], f[PAIRS.items]) for f in network.features()
    )
    loss, weights = model.loss(PAIRS), list(model.parameters())
    assert_close(loss, expected + 2 * alignment)
    assert_close(scores(model), predict(users) @ predict(items).T)
    assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected + 2 * alignment, weights))


def test_bm3s_features_act_only_through_the_predictor(float64):
    model, without = build("bm3", hidden=16), build("bm3", hidden=16, contrast_weight=0)
    network, plain = model.network, without.network
    found, base = (
        torch.autograd.grad(seeded(m.loss, PAIRS), [n.users, n.items, n.predictor.weight])
        for m, n in ((model, network), (without, plain))
    )
    assert_close(found[:2], base[:2])
    assert not torch.allclose(found[2], base[2])
    assert not changes_scores(model, network.features)
    assert changes_scores(model, network.predictor)


def test_bm3_draws_no_negatives_and_one_mask_for_each_row_of_a_table():
    model = build("bm3")
    batch = next(model.stages()[0].epoch[0].batches(model.data, 100))
    assert list(vars(batch)) == ["users", "items"]
    assert sorted(zip(batch.users.tolist(), batch.items.tolist(), strict=True)) == list(
        map(tuple, rows(model).nonzero().tolist())
    )
    predicted = []

    def keep_gradient(_module, _inputs, output):
        output.retain_grad()
        predicted.append(output)

    model.network.predictor.register_forward_hook(keep_gradient)
    model.loss(Pairs(torch.tensor([3, 3]), torch.tensor([4, 4]))).backward()
    assert len(predicted) == 4
    for output in predicted:
        assert_close(output.grad[0], output.grad[1])


def test_mcdrecs_schedule_and_unet():
    assert configure("mcdrec", "tiktok").alpha_bars()[-1] == pytest.approx(0.8168, abs=1e-4)
    unet = build("mcdrec").unet
    assert (len(unet.down), len(unet.up)) == (12, 12 + 3)
    assert scores(run_steps(build("mcdrec", hidden=128, steps=2))).isfinite().all()
    with pytest.raises(InputError, match="multiple of 64"):
        build("mcdrec", hidden=96)


@pytest.mark.parametrize("share", [0, 0.3])
def test_mcdrec_ranks_by_features_and_by_its_share_of_the_denoised_items(share):
    model = run_steps(build("mcdrec", steps=2, denoised_share=share, diffusion_weight=0))
    assert gradient_reaches(model.loss(PAIRS), model.unet.parameters()) == bool(share)
    assert changes_scores(model, model.denoised) == bool(share)
    assert changes_scores(model, model.network.features)


def test_mcdrecs_match_weight_rescales_the_edges_that_degrees_chose():
    plain, matched = (build("mcdrec", match_weight=weight) for weight in (0, 0.3))
    first, second = (seeded(model.prune) or model.training_graph.dense()[:14, 14:] for model in (plain, matched))
    kept = first > 0
    assert kept.sum() == int(0.9 * rows(plain).sum())
    assert torch.equal(second > 0, kept)
    cosines = F.normalize(matched.network.users) @ F.normalize(matched.network.items).T
    weights = kept * (1 + 0.3 * cosines)
    assert_close(second[kept], (weights.sum(1, keepdim=True) * weights.sum(0)).rsqrt()[kept])
    assert not torch.allclose(first, second)


def test_mcdrecs_refreshed_share_has_the_whole_gradient_on_average(float64, monkeypatch):
    """Without noise or dropout, and over draws that take each of the 11 items three times."""
    model = build("mcdrec", refreshed_share=0.25).eval()
    monkeypatch.setattr(mcdrec, "antithetic_timesteps", lambda count, *_: torch.zeros(count, dtype=torch.long))
    model.process.noise_scale.zero_()
    weights = [model.network.items, *model.network.features.parameters(), *model.unet.parameters()]

    def gradient(estimate_items):
        estimate, error = estimate_items(model.network.features())
        loss = (estimate @ estimate.T).sin().sum() + error
        return torch.cat([one.flatten() for one in torch.autograd.grad(loss, weights, materialize_grads=True)])

    model.denoised.copy_(model.estimate_all(model.network.features())[0].detach())
    draws = (torch.arange(11).roll(shift) for shift in range(11))
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: next(draws))
    sampled = torch.stack([gradient(model.estimate_some) for _ in range(11)])
    assert_close(sampled.mean(0), gradient(model.estimate_all))
    assert not torch.allclose(sampled[0], sampled[1])


def test_mcdrecs_refreshed_share_keeps_the_latest_estimates_of_the_other_items():
    model = build("mcdrec", refreshed_share=0.25)
    before = model.denoised.clone()
    estimate, _ = seeded(model.estimate_some, model.network.features())
    assert (estimate != before).any(1).sum() == 3
    assert torch.equal(estimate, model.denoised)


def test_edges_are_drawn_in_proportion_to_their_normalised_weight():
    users, items = torch.tensor([0, 1, 1, 1, 1]), torch.arange(5)  # weights 1, and four of 1/2
    drawn = seeded(lambda: [draw_edges(users, items, 0.2)[0].item() for _ in range(3000)])
    assert drawn.count(0) / 3000 == pytest.approx(1 / 3, abs=0.025)


def test_ccdrecs_denoiser_is_one_head_of_attention_over_unordered_tokens(float64):
    denoiser = build("ccdrec", hidden=6).denoiser
    assert sum(weight.numel() for weight in denoiser.parameters()) == 3 * 6**2
    (noisy, text, image), timesteps = seeded(torch.randn, 3, 5, 6), torch.arange(5)
    tokens = F.layer_norm(torch.stack([noisy, text, image, ddpm_time_code(timesteps, 6, noisy.dtype)], 1), [6])
    expected = F.scaled_dot_product_attention(*(tokens @ part for part in denoiser.weight.chunk(3, 1))).mean(1)
    assert_close(denoiser.given([text, image])(noisy, timesteps), expected)
    assert_close(denoiser.given([image, text])(noisy, timesteps), expected)


def test_ccdrec_outlasts_its_plateau_unless_its_config_is_older_than_that_rule():
    (stage,) = build("ccdrec").stages()
    assert stage.stop.warm_up == 30
    assert CCDRecConfig.from_stored({}).warm_up_epochs == 0


def test_ccdrecs_pools_follow_the_curriculum():
    config = configure("ccdrec", "sports")
    pools = [config.pool(epoch) for epoch in range(78)]
    assert pools == [None] + [0] * 5 + [1] * 10 + [2] * 10 + [3] * 50 + [4] * 2
    model = build("ccdrec", keep_rate=1)
    with torch.no_grad():
        seeded(model.refresh)
        with stream(CPU, 1):
            start, steps = model.process.noised(model.items, -1, torch.randn_like), model.config.reverse_steps()
            states = list(trajectory(model.denoiser.given(model.features()), start, steps, torch.randn_like))
    assert_close(model.pools, torch.stack([states[taken] for taken in (6, 11, 16, 20)]))
    assert (run_steps(model).pool, model.epoch) == (0, 2)


def test_ccdrecs_hard_negatives_are_unseen_and_close_to_the_positive():
    model = run_steps(run_steps(build("ccdrec", small_data(users=100, items=400), hidden=8, steps=2)))
    shake(model.pools)
    batch, pool = seeded(next, counted_triples(model.data, 1000)), model.pools[0]
    hard = seeded(model.hard_negatives, batch, None)
    assert not rows(model)[batch.users, hard].any()
    closer = (pool[batch.positives] * (pool[hard] - pool[batch.negatives])).sum(1) > 0
    assert closer.float().mean() > 0.85


@pytest.mark.parametrize("items", [50, 400])
def test_ccdrec_falls_back_on_the_uniform_negative(items):
    data = replace(small_data(users=2, items=items), histories=histories([list(range(items - 1)), [0]]))
    model = run_steps(run_steps(build("ccdrec", data, hidden=8, steps=2)))
    batch = Triples(torch.zeros(30, dtype=torch.long), torch.arange(30), torch.full((30,), items - 1))
    assert torch.equal(seeded(model.hard_negatives, CountedTriples.of(batch, data), None), batch.negatives)


@pytest.mark.parametrize("weight", [0, 0.5])
def test_ccdrecs_pools_and_denoised_items_act_through_their_weights(weight):
    model = build("ccdrec", small_data(users=30, items=200), steps=2, hard_weight=weight, denoised_share=weight)
    batch = seeded(next, counted_triples(run_steps(run_steps(model)).data, 50))
    before = seeded(model.loss, batch)
    assert changes_scores(model, model.pools) == bool(weight)
    assert (seeded(model.loss, batch) != before) == bool(weight)


def test_ccdrecs_item_graph_and_scores(float64):
    model = run_steps(build("ccdrec", hidden=6, steps=2, neighbours=3))
    graph = 0
    for share, raw in zip((0.1, 0.9), model.data.features.values(), strict=True):
        nearest = (F.normalize(raw) @ F.normalize(raw).T).topk(3).indices
        graph = graph + share * torch.zeros(11, 11).scatter(1, nearest, 1 / 3)
    context = graph @ model.items
    users, items = mean_of_layers(rows(model), model.users, (context + model.pools[-1]) / 2, 2)
    assert_close(scores(model), users @ (items + context).T)


def test_an_item_without_features_is_its_own_only_neighbour():
    features = torch.tensor([[1.0, 0], [0, 0], [1, 0], [1, 1]])
    assert nearest_items(features, 2).tolist()[:3] == [[0, 2], [1, 1], [2, 0]]
