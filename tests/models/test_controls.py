"""Every diffusion model's control: it has the model's weights, no noise and no chain, and it still learns."""

import pytest
import torch

from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, own_space, requested_space
from harness.training.rehearsals import finish, ndcg, scores, start, trained
from recommenders.diffusion.control import ControlConfig, idle_settings
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.registry import FLOOR, MODELS, model_class
from tests.models import sequences
from tests.models.small import build

DIFFUSION = [name for name in MODELS if model_class(name).uses_diffusion()]
SWITCHED = [name for name in DIFFUSION if not model_class(name).control_model]
OTHER_VALUES = {"noise": "uniform", "inference_steps": 1, "sampler": "ddim", "last_steps": 3, "extra_steps": 2}
OTHER_VALUES |= {"smoothing": 3, "residual_share": 1, "start_step": 1, "prediction": "noise", "scoring": "chain"}
OTHER_VALUES |= {"draws": 3, "sampled_steps": 2, "fisher_weight": 1}


@pytest.mark.parametrize("name", DIFFUSION)
def test_every_diffusion_model_has_one_control(name):
    kind = model_class(name)
    assert issubclass(kind.config_class, ControlConfig) != bool(kind.control_model)
    if kind.control_model:
        backbone = model_class(kind.control_model)
        assert not backbone.uses_diffusion()
        assert set(kind.scenarios) <= set(backbone.scenarios)


@pytest.mark.parametrize("name", SWITCHED)
def test_a_control_starts_from_its_model_s_weights(name):
    model, control = (dict(start(name, diffusion=on).model.named_parameters()) for on in (True, False))
    torch.testing.assert_close(control, model, rtol=0, atol=0)


@pytest.mark.parametrize("name", SWITCHED)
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


@pytest.mark.parametrize("name", SWITCHED)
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


def test_a_stored_config_from_before_the_switch_has_its_diffusion_in_a_subclass_too():
    class Config(model_class("cadirec").config_class):
        earlier_values = {"gate": False}  # noqa: RUF012
        diffusion: bool = False
        gate: bool = True

    stored = Config.from_stored({})
    assert (stored.diffusion, stored.gate, stored.step_initialisation) == (True, False, "pytorch")


@pytest.mark.slow
@pytest.mark.parametrize("name", SWITCHED)
def test_a_control_learns(name):
    control = finish(start(name, epochs=15, whole=True, diffusion=False))
    assert ndcg(control) > 2 * ndcg(trained(FLOOR, model_class(name).scenarios[0]))
