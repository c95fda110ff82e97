"""A sweep skips training on the word of ``affects`` and ``Stage.product``, so each such word is checked."""

from functools import cache
from typing import Literal, get_args, get_origin

import pytest
import torch

from harness.training.sharing import settings_behind
from harness.training.variants import score_variants
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_class
from recommenders.stages import SCORING
from tests.models.test_contract import finish, scores, start, trained

DECLARED = [(name, setting, stage) for name in MODELS for setting, stage in model_class(name).affects.items()]


def another_value(name, setting):
    kind = model_class(name)
    config = kind.config_class.from_layers(kind.small_settings)
    now, annotation = getattr(config, setting), kind.config_class.model_fields[setting].annotation
    kinds = [annotation, *get_args(annotation)]
    words = [word for one in kinds if get_origin(one) is Literal for word in get_args(one)]
    for value in [*words, *([now / 2, now * 2] if isinstance(now, int | float) else []), 2, 1, 0, 0.5]:
        try:
            changed = kind.config_class.from_layers(kind.small_settings, {setting: value})
        except InputError:
            continue
        if changed != config:
            return {setting: getattr(changed, setting)}
    raise AssertionError(f"found no other value of {setting}")


@cache
def made(name, before, **settings):
    """The losses and the state when training reaches the stage ``before``.

    For SCORING that is two epochs into the last stage, which is before it returns to its best check: that choice may
    depend on how it scores. Otherwise the state is that of the products, since later parts may differ from the start.
    """
    training = start(name, epochs=3 if before == SCORING else 2, **settings)
    names = [stage.name for stage in training.stages]
    end = (len(names) - 1, 2) if before == SCORING else (names.index(before), 0)
    while (training.progress.stage, training.progress.epoch) < end:
        training.advance()
    parts = [training.model] if before == SCORING else [stage.product for stage in training.stages[: end[0]]]
    state = [tensor for part in parts if part is not None for tensor in part.state_dict().values()]
    return [epoch.figures for epoch in training.curve], state


def leaves_alone(name, setting, before):
    (losses, state), (other_losses, other_state) = (
        made(name, before),
        made(name, before, **another_value(name, setting)),
    )
    return losses == other_losses and all(torch.equal(*pair) for pair in zip(state, other_state, strict=True))


@pytest.mark.parametrize(("name", "setting", "stage"), DECLARED)
def test_a_setting_changes_nothing_before_the_stage_that_it_declares(name, setting, stage):
    assert leaves_alone(name, setting, stage)


@pytest.mark.parametrize(
    ("name", "setting", "stage"), [("diffmm", "inference_steps", SCORING), ("ddrm", "l2", "denoisers")]
)
def test_a_false_declaration_would_be_caught(name, setting, stage):
    assert setting not in model_class(name).affects
    assert not leaves_alone(name, setting, stage)


@pytest.mark.parametrize(
    ("name", "setting"), [(name, setting) for name, setting, stage in DECLARED if stage == SCORING]
)
def test_a_variant_scores_as_if_the_model_had_been_trained_with_it(name, setting):
    variant = another_value(name, setting)
    (scored,) = score_variants(trained(name, epochs=1), [variant])
    assert scored.validation == finish(start(name, epochs=1, **variant)).curve[-1].validation


@pytest.mark.parametrize("name", MODELS)
def test_a_shared_stage_gives_what_training_it_gives(name, tmp_path):
    maker, taker = start(name), start(name)
    assert maker.stages[-1].product is None
    shared = [position for position, stage in enumerate(maker.stages) if stage.product is not None]
    for position in shared:
        while maker.progress.stage <= position:
            maker.advance()
        maker.save_stage(position, tmp_path / "stage")
        while taker.progress.stage < position:
            taker.advance()
        taker.take_stage(tmp_path / "stage")
        unlisted = set(type(maker.model.config).model_fields) - set(maker.model.affects)
        assert unlisted <= settings_behind(maker.model, position)
    if shared:
        assert torch.equal(scores(finish(taker)), scores(trained(name)))
        assert [epoch.figures for epoch in taker.curve] == [epoch.figures for epoch in trained(name).curve]
