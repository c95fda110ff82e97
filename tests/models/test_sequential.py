"""What the sequential models must do beyond the contract."""

from dataclasses import replace

import pytest
import torch

from harness.evaluation.holdouts import training_data, validation_holdout
from harness.training.loop import Training
from harness.training.models import build_model
from harness.workspace.records.setups import Rules
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.layers import hardware
from recommenders.registry import SEQUENTIAL_MODELS, model_class
from recommenders.stages import Pass
from tests.helpers import CPU, demo, histories
from tests.models.sequences import ITEMS, SEEN, build, differ, packed, scored

TRANSFORMERS = [name for name in SEQUENTIAL_MODELS if name != "t-diffrec"]
OPTIONS = [
    *((name, {}) for name in TRANSFORMERS),
    ("sasrec", {"loss": "pair"}),
    ("sasrec", {"network": "bert", "layers": 2}),
    ("cadirec", {"views": "chain", "inference_steps": 2, "mse_weight": 1, "selection_rate": 0.5}),
    ("cddrec", {"sampled_steps": 1}),
    ("preferdiff", {"preference": "row"}),
    ("diffuasr", {"guidance": "classifier", "loss": "pair"}),
]


def passes(model):
    return [part for stage in model.stages() for part in stage.epoch if isinstance(part, Pass)]


@pytest.mark.parametrize("name", SEQUENTIAL_MODELS)
def test_held_out_items_change_nothing_trained_or_generated(name):
    """One epoch of each stage, so that validation has no choice to make."""
    kind, data = model_class(name), demo("sequential").visible
    data = replace(
        data, train=data.train[data.train.users < 40], validation=data.validation[data.validation.users < 40]
    )
    other = replace(data, validation=replace(data.validation, items=data.validation.items[::-1].copy()))
    states = []
    for each in (data, other):
        model = build_model(kind, kind.config_class.from_layers(kind.small_settings), training_data(each, CPU), 0)
        training = Training(model, validation_holdout(each, True, CPU), Rules(max_epochs=1), 0)
        while not training.done:
            training.advance()
        states.append(model.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.usefixtures("either_layout")
@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("sasrec", lambda model, batch: model.encoder(batch)),
        ("cadirec", lambda model, batch: model.encoder(batch)),
        ("gru4rec", lambda model, batch: model.encode(batch)),
        ("adrec", lambda model, batch: model.denoiser(model.pretrainer(batch), batch.packing)),
        ("stosa", lambda model, batch: model.encode(batch)),
        ("cddrec", lambda model, batch: model.means(batch.items, batch.packing, torch.arange(2)).transpose(0, 1)),
    ],
)
def test_no_position_depends_on_a_later_one_or_on_another_user(name, states):
    model = build(name, layers=2)
    first, second = (states(model, packed([[1, 2, 3, *later], [9, 8], [5, 6, 7]])) for later in ([4, 5], [10, 11]))
    assert [differ(old, new) for old, new in zip(first, second, strict=True)] == [i in (3, 4) for i in range(10)]


@pytest.mark.parametrize("name", SEQUENTIAL_MODELS)
def test_a_query_keeps_only_its_latest_events(name):
    model = build(name, history=3)
    scores = [scored(model, [history]) for history in ([1, 2, 3, 4, 5], [7, 8, 3, 4, 5], [1, 2, 9, 4, 5])]
    torch.testing.assert_close(scores[0], scores[1])
    assert not torch.equal(scores[0], scores[2])


@pytest.mark.parametrize(("name", "settings"), OPTIONS)
def test_an_accelerators_layout_gives_the_same_losses_and_scores(name, settings, monkeypatch, float64):
    model, results = build(name, **settings), []
    for devices in (("cpu",), ()):
        monkeypatch.setattr(hardware, "HOSTS", devices)
        torch.manual_seed(0)
        losses = [part.objectives[0].loss(next(part.batches(model.data, 100))) for part in passes(model)]
        results.append((losses, scored(model, SEEN)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(("name", "settings"), OPTIONS)
def test_empty_short_repeated_and_complete_histories_work(name, settings):
    seen = [[], [4], [1, 1], [2, 2, 2], list(range(ITEMS))]
    narrow = {"dreamrec": {"hidden": 4}, "preferdiff": {"hidden": 4}, "gru4rec": {"hidden": 3}}
    model = build(name, seen, history=1, **narrow.get(name, {"hidden": 3, "heads": 1}), **settings).train()
    for part in passes(model):
        for batch in part.batches(model.data, 1):
            part.objectives[0].loss(batch).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    for lists in (seen, [[]]):
        assert scored(model.eval(), lists).isfinite().sum() == len(lists) * ITEMS


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_impossible_settings_and_data_are_refused(name):
    kind = model_class(name)
    refusal = "Unknown setting 'heads'" if name == "gru4rec" else r"heads \(3\) must divide hidden \(64\)"
    with pytest.raises(InputError, match=refusal):
        kind.config_class.from_layers({"hidden": 64, "heads": 3})
    with pytest.raises(InputError, match="training events"):
        kind.check(kind.config_class(), TrainingData(3, histories([[0], [], [2]])))
    with pytest.raises(InputError, match="GB"):
        build(name, history=10**12)
