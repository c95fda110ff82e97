"""What every registered model must do."""

import itertools
import re
from functools import cache

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness.evaluation.holdouts import training_data, validation_holdout
from harness.search.spaces import built_in_space, configure, space_file
from harness.training.loop import Training
from harness.training.models import build_model, evaluate_model, load_weights, save_weights
from harness.workspace.records import Rules
from recommenders.registry import MODELS, model_class
from tests.helpers import CPU, ROOT, demo

EVERY_MODEL = pytest.mark.parametrize("name", MODELS)
EVERY_TASK = pytest.mark.parametrize(
    ("name", "scenario"), [(name, scenario) for name in MODELS for scenario in model_class(name).scenarios]
)


def start(name, scenario=None, *, epochs=2, seed=0, device=CPU, **settings):
    kind = model_class(name)
    data = demo(scenario or kind.scenarios[0]).visible
    config = kind.config_class.from_layers(kind.small_settings, settings)
    model = build_model(kind, config, training_data(data, device), seed)
    return Training(model, validation_holdout(data, True, device), Rules(max_epochs=epochs, patience=5), seed)


def finish(training):
    while not training.done:
        training.advance()
    return training


@cache
def trained(name, scenario=None, **options):
    return finish(start(name, scenario, **options))


@torch.no_grad()
def scores(training, rows=slice(None)):
    return training.model.eval().scorer()(training.validation.queries[rows])


def ndcg(training):
    return evaluate_model(training.model, training.validation, training.seed).means["ndcg@20"]


@EVERY_TASK
def test_learns_the_planted_structure(name, scenario):
    learnt = trained(name, scenario, epochs=15)
    if model_class(name).personalised:
        assert ndcg(learnt) > 2 * ndcg(trained("popularity", scenario))
    else:
        assert (scores(learnt) == scores(learnt)[0]).all()
    assert ndcg(learnt) > ndcg(start(name, scenario))


@EVERY_MODEL
def test_the_seed_alone_decides_the_result(name):
    first = scores(trained(name))
    torch.manual_seed(123)
    state = torch.get_rng_state()
    assert torch.equal(scores(finish(start(name))), first)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(scores(trained(name, seed=1)), first) == model_class(name).deterministic


@EVERY_TASK
def test_stored_weights_restore_the_scores(name, scenario, tmp_path):
    save_weights(trained(name, scenario).model, tmp_path / "weights")
    fresh = start(name, scenario, seed=9)
    load_weights(fresh.model, tmp_path / "weights")
    assert torch.equal(scores(fresh), scores(trained(name, scenario)))


@EVERY_MODEL
def test_a_checkpoint_continues_bit_for_bit(name, tmp_path):
    training = start(name, epochs=3)
    while not training.done:
        training.save_checkpoint(tmp_path / "checkpoint")
        training = start(name, epochs=3)
        training.load_checkpoint(tmp_path / "checkpoint")
        training.advance()
    assert torch.equal(scores(training), scores(trained(name, epochs=3)))


@EVERY_TASK
def test_scores_do_not_depend_on_the_batch(name, scenario):
    training = trained(name, scenario)
    together = scores(training)
    for rows in (torch.tensor([7]), torch.tensor([30, 2, 2, 11]), torch.arange(len(together)).flip(0)):
        torch.testing.assert_close(scores(training, rows), together[rows])


def varied_axes(name):
    return {axis: values for axis, values in built_in_space(name, "demo", {}).axes.items() if len(values) > 1}


@pytest.mark.parametrize(("name", "axis"), [(name, axis) for name in MODELS for axis in varied_axes(name)])
def test_each_axis_changes_the_scores(name, axis):
    first, *_, last = varied_axes(name)[axis][:4]
    assert not torch.equal(scores(trained(name, **{axis: first})), scores(trained(name, **{axis: last})))


@EVERY_MODEL
def test_every_point_of_the_space_and_every_preset_is_valid(name):
    kind = model_class(name)
    data = training_data(demo(kind.scenarios[0]).visible, CPU)
    for dataset in ["unknown", *space_file(name).presets]:
        space = built_in_space(name, dataset, {})
        for values in itertools.product(*space.axes.values()):
            point = dict(zip(space.axes, values, strict=True))
            config = kind.config_class.model_validate(space.reference | point)
            kind.check(config, data)
            assert config.model_dump(include=set(point)) == point
        assert space.reference == configure(name, dataset).model_dump()


class StrayTensors(TorchDispatchMode):
    """Some operations accept a stray meta tensor in silence, so look at every result."""

    def __init__(self):
        super().__init__()
        self.made_by = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if any(isinstance(leaf, torch.Tensor) and leaf.is_meta for leaf in tree_leaves(result)):
            self.made_by.add(str(operation))
        return result


@EVERY_TASK
def test_no_tensor_is_made_on_the_default_device(name, scenario):
    expected = scores(trained(name, scenario))
    with torch.device("meta"), StrayTensors() as strays:
        found = scores(finish(start(name, scenario)))
        assert not strays.made_by
        torch.zeros(1)
        assert strays.made_by
    torch.testing.assert_close(found, expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@EVERY_TASK
def test_learns_on_cuda(name, scenario):
    training = finish(start(name, scenario, epochs=15, device=torch.device("cuda")))
    assert scores(training).is_cuda
    assert ndcg(training) > 0.8 * ndcg(trained(name, scenario, epochs=15))


@EVERY_MODEL
def test_the_harness_does_not_know_the_model(name):
    mention = re.compile(rf"""["']{name}["']|\b{model_class(name).__name__}\b""")
    assert [path.name for path in (ROOT / "harness").rglob("*.py") if mention.search(path.read_text())] == []
