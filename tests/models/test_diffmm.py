import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from harness.evaluation.holdouts import training_data, validation_holdout
from harness.search.spaces import configure
from harness.training.epochs import StageRunner
from harness.training.loop import Training
from harness.training.models import build_model
from harness.training.seeds import stream
from harness.workspace.records.setups import Rules
from recommenders.batches import sparse_user_rows, triples
from recommenders.diffusion.noise import NOISES
from recommenders.diffusion.samplers import SAMPLERS, reverse_steps, sample
from recommenders.errors import InputError
from recommenders.inputs import Queries, TrainingData
from recommenders.layers import losses
from recommenders.layers.losses import info_nce
from recommenders.layers.mirror_mlp import MirrorMLP
from recommenders.multimodal.diffmm import DiffMM, DiffMMConfig
from tests.helpers import CPU, demo, histories
from tests.models import plain_diffmm as plain

USERS, ITEMS = 70, 45


def small_model(modalities=2, **settings):
    """With users and items that have no edge, and after the steps that start an epoch."""
    torch.manual_seed(1)
    seen = [torch.randperm(ITEMS - 3)[: user % 7].tolist() for user in range(USERS)]
    data = TrainingData(ITEMS, histories(seen), {f"m{n}": torch.randn(ITEMS, 4 + n) for n in range(modalities)})
    model = DiffMM(DiffMMConfig(**{"hidden": 8, "denoiser_width": 12, "batch_size": 150, **settings}), data)
    with torch.no_grad():
        model.recommender.modality_logits.normal_()
        model.freeze_signals()
        model.eval().rebuild_graphs()
    return model.train()


def scores(model):
    with torch.no_grad():
        return model.scorer()(Queries(torch.arange(model.data.user_count), model.data.histories))


def assert_same_loss_and_gradients(model, fast, slow):
    torch.testing.assert_close(fast, slow, rtol=1e-10, atol=0)
    weights = list(model.parameters())
    gradients = [torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (fast, slow)]
    assert any(gradient.any() for gradient in gradients[0])
    torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-12)


CASES = [
    (2, {"l2": 1e-4, "projection": "affine", "contrast": "main"}),
    (3, {"layers": 2, "picks": 3, "temperature": 0.1, "contrast_weight": 0.3, "schedule": "cosine", "steps": 10}),
    (1, {"contrast": "main", "keep_rate": 1, "layers": 0}),
]


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(("modalities", "settings"), CASES)
@pytest.mark.parametrize("gram_share", [0, math.inf])
def test_the_fast_form_equals_the_plain_one(modalities, settings, gram_share, monkeypatch):
    monkeypatch.setattr(losses, "GRAM_SHARE", gram_share)
    model = small_model(modalities, thin_when_scoring=True, **settings)
    rows = model.data.histories.dense(ITEMS)
    for modality in range(modalities):
        batch = next(sparse_user_rows(model.data, 32))
        with stream(CPU, 5):
            fast = model.denoising_loss(modality, batch)
        with stream(CPU, 5):
            assert_same_loss_and_gradients(model, fast, plain.denoising_loss(model, modality, batch[1].dense()))
    batch = next(triples(model.data, 150))
    assert_same_loss_and_gradients(model, model.loss(batch), plain.recommender_loss(model, rows, batch))
    main, _ = plain.views(model, rows)
    torch.testing.assert_close(scores(model), main[:USERS] @ main[USERS:].T)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("count", [1, 3, 5])
def test_the_chain_in_hidden_space_equals_the_chain_in_item_space(sampler, count):
    seen = small_model().data.histories
    network = MirrorMLP(ITEMS, [6, 9], dropout=0.5).eval()
    steps = reverse_steps(DiffMMConfig(noise_scale=10).alpha_bars(), sampler, count)
    with stream(CPU, 1):
        fast = network.reverse_chain(steps)(
            network.core, seen.dense(len(network.encode)) @ network.encode, NOISES["anisotropic"]
        )
    with stream(CPU, 1):
        torch.testing.assert_close(fast, sample(network, seen.dense(ITEMS), steps, NOISES["anisotropic"]))


def test_the_schedule_is_the_authors():
    config = DiffMMConfig()
    moves = [step.move for step in reversed(config.reverse_steps())]
    assert 1 - config.alpha_bars() == pytest.approx([1e-4, 5.975e-4, 1.0949e-3, 1.5924e-3, 2.0898e-3], rel=1e-4)
    assert config.process().snr_weight.tolist() == pytest.approx([1, 8326.2, 760.45, 285.32, 149.49], rel=1e-4)
    assert [move.estimate for move in moves] == pytest.approx([1, 0.83267, 0.45447, 0.31257, 0.23823], abs=1e-5)
    assert [move.state for move in moves] == pytest.approx([0, 0.16733, 0.54553, 0.68743, 0.76177], abs=1e-5)


def test_the_tiktok_preset_is_the_authors_command():
    config = configure("diffmm", "tiktok")
    assert (config.l2, config.contrast_weight, config.injection_weight) == (1e-4, 0.01, 0.1)
    assert (config.projection, config.contrast, config.keep_rate, config.denoiser_width) == (
        "affine",
        "main",
        0.5,
        1000,
    )


@pytest.mark.parametrize(("part", "moved"), [(1, "denoiser."), (3, "recommender.")])
def test_each_phase_moves_its_own_weights_only(part, moved):
    model = small_model(weight_decay=0.1)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    (stage,) = model.stages()
    StageRunner(model, replace(stage, epoch=[stage.epoch[part]]), Rules()).run_epoch(lambda _: stream(CPU, 0))
    changed = {name for name, weight in model.named_parameters() if not torch.equal(weight, before[name])}
    assert changed == {name for name in before if name.startswith(moved)}


@pytest.mark.parametrize("weight", [0, 0.1])
def test_features_reach_a_denoiser_through_the_injection_term_only(weight):
    model = small_model(injection_weight=weight)
    batch, gradients = next(sparse_user_rows(model.data, 32)), []
    for _ in range(2):
        with torch.no_grad():
            model.recommender.features[0].normal_()
            model.freeze_signals()
        with stream(CPU, 0):
            gradients += torch.autograd.grad(model.denoising_loss(0, batch), model.denoisers[0].encode)
    assert torch.equal(*gradients) == (weight == 0)


@pytest.mark.parametrize("picks", [1, 3])
def test_a_graph_has_its_picks_both_ways_and_its_loops_until_it_is_thinned(picks):
    model = small_model(picks=picks)
    entries = 2 * picks * USERS + USERS + ITEMS
    assert [len(graph.values) for graph in model.modality_graphs(thin=False)] == [entries] * 2
    assert [len(graph.values) for graph in model.modality_graphs(thin=True)] == pytest.approx(
        [entries / 2] * 2, rel=0.2
    )


def test_the_share_of_new_edges_is_reported():
    model = small_model().eval()
    figures = model.rebuild_graphs()
    seen = model.data.histories.dense(ITEMS).gather(1, model.picks[1])
    assert figures["new_edges_m1"] == pytest.approx(1 - float(seen.mean()))


@pytest.mark.parametrize("graph_weight", [0, 0.2])
def test_graphs_change_the_loss_always_and_the_scores_through_their_weight(graph_weight):
    model = small_model(graph_weight=graph_weight)
    batch = next(triples(model.data, 150))
    before, loss = scores(model), model.loss(batch)
    model.picks.random_(ITEMS)
    model.training_graphs = model.modality_graphs(thin=True)
    assert torch.equal(scores(model), before) == (graph_weight == 0)
    assert model.loss(batch) != loss


@pytest.mark.parametrize("authors", [False, True])
def test_a_score_hangs_on_the_thinning_s_draw_only_as_the_authors_score(authors):
    model = small_model(**({"thin_when_scoring": True} if authors else {}))
    before = scores(model)
    model.kept.bernoulli_(0.5)
    assert torch.equal(scores(model), before) != authors
    assert torch.equal(before, scores(small_model(keep_rate=1))) != authors


def test_without_its_two_weights_diffusion_has_no_effect():
    data, results = demo("multimodal").visible, []
    for diffusion in ({}, {"steps": 20, "noise": "uniform", "sampler": "ancestral"}):
        config = configure("diffmm", "demo", {"graph_weight": 0, "contrast_weight": 0}, diffusion)
        model = build_model(DiffMM, config, training_data(data, CPU), seed=0)
        Training(model, validation_holdout(data, True, CPU), Rules(), seed=0).advance()
        results.append(scores(model))
    assert torch.equal(*results)


def test_the_contrastive_term_sees_users_outside_the_batch_and_cannot_overflow():
    first, second = F.normalize(torch.randn(2, 9, 4), dim=2)
    batch = torch.tensor([0, 1, 1])
    changed = torch.cat([second[:8], -second[8:]])
    assert info_nce(first, second, batch, 0.5) != info_nce(first, changed, batch, 0.5)
    assert info_nce(first, second, batch, 1e-4).isfinite()


@pytest.mark.parametrize(
    ("modalities", "settings", "message"),
    [(0, {}, "needs item features"), (1, {}, "contrast=main"), (2, {"picks": 46}, "45 items")],
)
def test_data_that_cannot_work_is_refused(modalities, settings, message):
    data = TrainingData(ITEMS, histories([[0]]), {f"m{n}": torch.ones(ITEMS, 2) for n in range(modalities)})
    with pytest.raises(InputError, match=message):
        DiffMM.check(DiffMMConfig(**settings), data)
