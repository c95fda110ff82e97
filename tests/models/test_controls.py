"""Every diffusion model's control: it has the model's weights, no noise and no chain, and it still learns."""

import pytest
import torch
import torch.nn.functional as F

from harness.search.control_axes import rehearsed_as_unused
from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, configure, own_space, requested_space
from harness.training.rehearsals import finish, ndcg, scores, start, trained
from recommenders.diffusion.control import ControlConfig, idle_settings
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.registry import FLOOR, MODELS, model_class
from tests.models import sequences
from tests.models.small import build, gradient_reaches, seeded

DIFFUSION = [name for name in MODELS if model_class(name).uses_diffusion()]
OTHER_VALUES = {"noise": "uniform", "inference_steps": 1, "sampler": "ddim", "last_steps": 3, "extra_steps": 2}
OTHER_VALUES |= {"smoothing": 3, "residual_share": 1, "start_step": 1, "prediction": "noise", "scoring": "chain"}
OTHER_VALUES |= {"draws": 3, "sampled_steps": 2, "fisher_weight": 1, "pool_epochs": 3}


@pytest.mark.parametrize("name", DIFFUSION)
def test_every_diffusion_model_is_its_own_control(name):
    kind = model_class(name)
    assert issubclass(kind.config_class, ControlConfig)
    assert kind.control_model is None


@pytest.mark.parametrize("name", DIFFUSION)
def test_a_control_starts_from_its_model_s_weights(name):
    model, control = (dict(start(name, diffusion=on).model.named_parameters()) for on in (True, False))
    torch.testing.assert_close(control, model, rtol=0, atol=0)


@pytest.mark.parametrize("name", DIFFUSION)
def test_neither_the_diffusion_s_settings_nor_scoring_noise_reach_a_control(name):
    plain = finish(start(name, diffusion=False, epochs=1))
    idle = idle_settings(plain.model.config) - ({"sampler"} if name == "diff-poi" else set())
    others = {setting: value for setting, value in OTHER_VALUES.items() if setting in idle}
    changed = finish(start(name, diffusion=False, epochs=1, **others))
    for module in changed.model.modules():
        if isinstance(module, QueryNoise):
            module.key.add_(1)
    assert others
    torch.testing.assert_close(scores(changed), scores(plain))


@pytest.mark.parametrize("name", ["diffurec", "seq-diffrec", "dreamrec", "preferdiff", "adrec"])
def test_a_control_that_starts_from_noise_never_sees_its_target(name):
    process, targets = sequences.build(name, diffusion=False).process, torch.randn(5, 8)
    state, wanted = process.corrupt(targets, process.uniform_timesteps(5))
    assert not state.any()
    assert torch.equal(wanted, targets)


def test_diffrec_s_control_is_an_autoencoder_whose_loss_weighs_as_much_as_diffrec_s():
    model, control = (build("diffrec", hidden=4, steps=5, diffusion=on).eval() for on in (True, False))
    (batch,) = control.examples(control.data, 100)
    estimate = control.network(batch.dense(), torch.zeros(14))
    expected = model.process.snr_weight.mean() * (estimate - batch.dense()).square().mean()
    torch.testing.assert_close(control.loss(batch), expected)


def test_flowcf_s_control_learns_from_as_little_of_a_row_as_the_flow_shows():
    shown = []
    for diffusion in (True, False):
        model = start("flowcf", diffusion=diffusion).model.train()
        (batch,) = model.examples(model.data, 10_000)
        inputs = sequences.calls(model.network)
        seeded(model.loss, batch)
        shown.append(float((inputs[0][0][batch.rows > 0] > 0).float().mean()))
    assert shown == pytest.approx([0.5, 0.5], abs=0.04)


def test_cddrec_s_control_weighs_its_one_step_as_the_model_weighs_all_of_its_own():
    """With next to no noise, and all steps told apart by nothing, the two are then the same loss."""
    quiet = {"steps": 30, "first_beta": 1e-12, "last_beta": 1e-12}
    losses = []
    for diffusion in (True, False):
        model = sequences.build("cddrec", diffusion=diffusion, **quiet)
        model.decoder.step_vectors.detach().zero_()
        losses.append(seeded(model.loss, seeded(sequences.whole_batch, model)))
    torch.testing.assert_close(*losses, rtol=1e-4, atol=0)


@pytest.mark.parametrize(("name", "network"), [("seq-diffrec", "denoise"), ("cadirec", "forward")])
def test_a_control_jitters_the_history_as_its_model_does(name, network, monkeypatch):
    contexts = []
    for diffusion in (True, False):
        model = sequences.build(name, diffusion=diffusion, **({"selection_rate": 0.5} if name == "cadirec" else {}))
        owner = getattr(model, "denoiser", model)
        plain = getattr(owner, network)

        def recorded(context, *others, plain=plain):
            contexts.append(context)
            return plain(context, *others)

        monkeypatch.setattr(owner, network, recorded)
        seeded(model.loss, seeded(sequences.whole_batch, model))
    assert torch.equal(*contexts)


def test_ccdrec_s_control_keeps_its_hard_negatives_and_its_attention():
    model = finish(start("ccdrec", diffusion=False)).model
    batch = next(model.stages()[0].epoch[1].batches(model.data, 500))
    assert (seeded(model.hard_negatives, batch, model.items) != batch.negatives).float().mean() > 0.9
    estimate = model.denoiser.given(model.features())(model.items, torch.zeros(len(model.items)))
    torch.testing.assert_close(model.pools, estimate.expand_as(model.pools))


def test_mcdrec_s_control_keeps_its_fusion_its_pruning_and_its_u_net():
    model = finish(start("mcdrec", diffusion=False, diffusion_weight=0, epochs=1)).model
    loss = model.loss(next(model.stages()[0].epoch[1].batches(model.data, 100)))
    assert gradient_reaches(loss, model.fusion.parameters())
    assert gradient_reaches(loss, model.unet.parameters())
    assert len(model.training_graph.values) == pytest.approx(0.9 * len(model.network.graph.values), abs=2)


@pytest.mark.parametrize("activation", ["identity", "silu"])
def test_diffcdr_s_control_maps_the_source_in_one_call_and_keeps_its_ranking_loss(activation):
    model = finish(start("diffcdr", diffusion=False, activation=activation, guidance_scale=1, epochs=1)).model
    denoiser, batch = model.denoiser, next(model.transfer_stage().epoch[1].batches(model.data, 100))
    sources = model.sources[batch.users]
    mapped = denoiser.layers(sources + denoiser.step_vectors(torch.zeros(1)) + denoiser.condition(sources))
    aligned = model.alignment(mapped)
    distance = F.smooth_l1_loss(aligned[batch.owners], model.targets[batch.users[batch.owners]])
    ranking = batch.ranking_loss(model.standard.undo(aligned), model.target.items)
    torch.testing.assert_close(model.alignment_loss(batch), distance + model.config.task_weight * ranking)


@pytest.mark.parametrize("name", DIFFUSION)
def test_a_control_s_spaces_are_its_model_s_without_the_diffusion_s_axes(name):
    def spaces(**fixed):
        return built_in_space(name, "demo", fixed), own_space(name, "demo", fixed, wide, lambda _: None)

    wide, idle = requested_space(name, "wide"), idle_settings(model_class(name).config_class(diffusion=False))
    wide.axes = {axis: values[:2] if isinstance(values, list) else [values.low] for axis, values in wide.axes.items()}
    wide.axes = {axis: values[-1:] for axis, values in wide.axes.items() if axis in idle | {"lr"}}
    wide.constraints, wide.conditions, wide.watch = [], {}, {}
    for model, control in zip(spaces(), spaces(diffusion=False), strict=True):
        assert control.axes == {axis: values for axis, values in model.axes.items() if axis not in idle}
        assert SearchSpace(control).grid


@pytest.mark.slow
@pytest.mark.parametrize("name", DIFFUSION)
def test_a_built_in_model_declares_every_axis_that_only_its_diffusion_uses(name):
    control = configure(name, "demo", {"diffusion": False})
    axes = built_in_space(name, "demo", {}).axes | requested_space(name, "wide").axes
    del axes["hidden" if "hidden" in axes else "lr"]  # the widest rehearsals would take most of the time
    assert rehearsed_as_unused(name, control, axes) == set()


def test_a_stored_config_from_before_the_switch_has_its_diffusion_in_a_subclass_too():
    class Config(model_class("cadirec").config_class):
        earlier_values = {"gate": False}  # noqa: RUF012
        diffusion: bool = False
        gate: bool = True

    stored = Config.from_stored({})
    assert (stored.diffusion, stored.gate, stored.step_initialisation) == (True, False, "pytorch")


@pytest.mark.slow
@pytest.mark.parametrize("name", DIFFUSION)
def test_a_control_learns(name):
    control = finish(start(name, epochs=15, whole=True, diffusion=False))
    assert ndcg(control) > 2 * ndcg(trained(FLOOR, model_class(name).scenarios[0]))
