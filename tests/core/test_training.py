from functools import partial

import pytest
import torch
from torch import nn

from harness.evaluation.holdouts import training_data, validation_holdout
from harness.evaluation.ranking import CollapsedError, DivergedError
from harness.training.epochs import Updater
from harness.training.loop import Training
from harness.training.models import build_model, load_weights, save_weights
from harness.training.rehearsals import finish, scores, start, trained
from harness.training.seeds import derive
from harness.workspace.records.setups import Rules
from recommenders.base import Recommender
from recommenders.batches import user_rows
from recommenders.config import GradientConfig
from recommenders.registry import model_class
from recommenders.stages import After, Objective, OnLoss, OnValidation, Pass, Stage
from tests.core.scripted import DATA, HOLDOUT, Scripted, train
from tests.helpers import CPU, demo


def test_patience_counts_checks_and_the_best_weights_return():
    model = Scripted([0.1, 0.5, 0.2, 0.5, 0.1, 0.1, 0.9])
    curve = train(model, patience=2)
    assert [epoch.validation["ndcg@20"] for epoch in curve] == pytest.approx([0.1, 0.5, 0.2, 0.5, 0.1, 0.1])
    assert (curve[-1].stop, model.epoch) == ("patience", 2)


@pytest.mark.parametrize(("warm_up", "epochs", "best"), [(0, 6, 1), (5, 7, 1), (6, 11, 8)])
def test_a_warm_up_uses_no_patience_and_its_checks_can_still_be_the_best(warm_up, epochs, best):
    model = Scripted([0.3, *[0.1] * 6, 0.9, 0.8, 0.7, 0.6], [OnValidation(warm_up=warm_up)])
    curve = train(model, patience=2)
    assert (len(curve), curve[-1].stop, model.epoch) == (epochs, "patience", best)


@pytest.mark.parametrize(
    ("rules", "epochs", "stop"), [({"max_epochs": 5}, 5, "max-epochs"), ({"time_limit": 1e-9}, 1, "time-limit")]
)
def test_a_limit_ends_with_a_check_even_between_two_scheduled_ones(rules, epochs, stop):
    model = Scripted([0.1, 0.2, 0.3, 0.4, 0.5], [OnValidation(check_every=2)])
    curve = train(model, **rules)
    assert [epoch.number for epoch in curve if epoch.validation] == [*range(2, epochs, 2), epochs]
    assert (curve[-1].stop, model.epoch) == (stop, epochs)


def test_stages_run_in_order_and_each_starts_from_the_best_of_the_last():
    model = Scripted([0.1, 0.1, 0.9, 0.2, 0.3], [After(2), OnValidation(), After(2)])
    curve = train(model, patience=1)
    assert [(epoch.stage[-1], epoch.number, epoch.stop) for epoch in curve if epoch.stop] == [
        ("0", 2, "schedule"),
        ("1", 3, "patience"),
        ("2", 2, "schedule"),
    ]
    assert [bool(epoch.validation) for epoch in curve] == [False, False, True, True, True, False, True]
    assert [epoch.final_stage for epoch in curve] == [False] * 5 + [True] * 2
    assert model.epoch == 5


def test_a_stage_can_be_judged_by_a_scorer_of_its_own():
    stop = OnValidation(scorer=lambda: lambda queries: torch.arange(30.0).expand(len(queries), -1))
    curve = train(Scripted([0.2, 0.2], [stop, After(1)]), max_epochs=1)
    assert [epoch.validation["hr@5"] for epoch in curve] == pytest.approx([1, 0.2])


class Autoencoder(Recommender):
    """The simple case of the interface: a config, a kind of batch, a loss and a score."""

    config_class = GradientConfig
    batches = user_rows

    def __init__(self, config, data):
        super().__init__(config, data)
        self.network = nn.Sequential(nn.Dropout(0.5), nn.Linear(data.item_count, 16), nn.Linear(16, data.item_count))

    def loss(self, batch):
        return -(self.network(batch.rows).log_softmax(1) * batch.rows).sum(1).mean()

    def score(self, queries):
        return self.network(queries.histories.dense(self.data.item_count))


def autoencoder(**settings):
    data = demo("cf").visible
    model = build_model(Autoencoder, GradientConfig(batch_size=64, **settings), training_data(data, CPU), seed=0)
    return model, validation_holdout(data, True, CPU)


def test_a_simple_model_learns():
    curve = train(*autoencoder(lr=0.01), max_epochs=15)
    assert curve[-1].figures["train_loss"] < curve[0].figures["train_loss"]
    assert curve[-1].validation["recall@20"] > 0.5


def test_a_diverging_loss_fails_the_run():
    with pytest.raises(DivergedError):
        train(*autoencoder(lr=1e30), max_epochs=5)


def test_each_objective_has_its_own_weights_clipping_and_schedule():
    class TwoUpdates(Scripted):
        def stages(self):
            self.first, self.second = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
            self.seen = []
            self.second.register_post_accumulate_grad_hook(lambda weight: self.seen.append(float(weight.grad)))
            objectives = [
                Objective("a", lambda _: self.first + 100 * self.second, [self.first], 0.1, lr_factor=lambda n: 0.5**n),
                Objective("b", lambda _: -7 * self.second, [self.second], 0.1, clip_norm=1e-8),
            ]
            return [Stage("train", [Pass(user_rows, len(DATA.histories), objectives)], After(3))]

    model = TwoUpdates([0.1])
    train(model)
    assert model.seen == [-7, -7, -7]
    assert model.first.item() == pytest.approx(-0.1 - 0.05 - 0.025)
    assert model.second.item() == pytest.approx(0.15, rel=1e-3)  # clipped to Adam's epsilon, each step is halved


def test_a_checkpoint_keeps_the_stage_the_patience_and_the_best(tmp_path):
    def fresh():
        return Training(Scripted([0.1, 0.5, 0.2, 0.3, 0.9], [After(1), OnValidation()]), HOLDOUT, Rules(patience=1), 0)

    first, second = fresh(), fresh()
    for _ in range(3):
        first.advance()
    first.save_checkpoint(tmp_path / "checkpoint")
    second.load_checkpoint(tmp_path / "checkpoint")
    assert (second.advance().stop, second.done, second.model.epoch) == ("patience", True, 2)


def test_derived_seeds_differ_by_every_part():
    assert len({derive(0, "a", 1), derive(1, "a", 1), derive(0, "b", 1), derive(0, "a", 2), derive(0, "a1")}) == 5


class Descending(Scripted):
    """A weight that falls by lr in every epoch, under a scripted loss."""

    def __init__(self, losses):
        super().__init__([0.5] * 20)
        self.losses, self.weight = iter(losses), nn.Parameter(torch.zeros(()))

    def stages(self):
        fall = Objective("fall", lambda _: self.weight - self.weight.detach() + next(self.losses), [self.weight], lr=1)
        return [Stage("first", [Pass(user_rows, 10, [fall])], OnLoss(patience=2)), Stage("last", [], After(1))]


def test_a_stage_can_stop_on_its_loss_and_returns_to_the_lowest():
    model = Descending([5.0, 3.0, 4.0, 2.0, 2.0, 6.0, 1.0])
    curve = train(model, patience=1)
    assert [epoch.stop for epoch in curve] == [None] * 5 + ["patience", "schedule"]
    assert model.weight.item() == pytest.approx(-4)


def test_an_objectives_l2_equals_a_penalty_written_in_the_loss():
    def descend(in_loss, declared):
        weight = nn.Parameter(torch.tensor([1.0, -2.0]))

        def loss(_):
            return (weight - 3).square().sum() + in_loss * weight.square().sum()

        updater = Updater(Objective("fit", loss, [weight], lr=0.1, l2=declared), Recommender.optimiser, Rules())
        for _ in range(30):
            updater.update(None)
        return weight.detach()

    torch.testing.assert_close(descend(0, 0.7), descend(0.7, 0))
    assert not torch.allclose(descend(0, 0.7), descend(0, 0), atol=0.1)


def test_the_updates_are_those_of_pytorch_s_optimiser_when_a_gradient_comes_and_goes():
    ours, theirs = ([nn.Parameter(torch.tensor([1.0, -2.0]) * n) for n in (1, 2)] for _ in range(2))

    def loss(weights, step):
        return sum((weight - 3).square().sum() for weight in weights[: 1 + step % 2])

    objective = Objective("fit", partial(loss, ours), ours, lr=0.1, weight_decay=0.2, lr_factor=lambda n: 1 / (n + 1))
    updater, optimiser = Updater(objective, Recommender.optimiser, Rules()), torch.optim.AdamW(theirs, weight_decay=0.2)
    for step in range(9):
        updater.update(step)
        optimiser.param_groups[0]["lr"] = 0.1 / (step + 1)
        optimiser.zero_grad()
        loss(theirs, step).backward()
        optimiser.step()
    torch.testing.assert_close(ours, theirs)


def test_denormal_numbers_are_flushed_in_an_epoch_and_nowhere_else():
    def halved():
        return float(torch.tensor(torch.finfo().tiny) / 2)

    model = Scripted([0.5])
    model.count = lambda: {"halved": halved()}
    assert train(model, max_epochs=1)[0].figures["halved"] == 0 < halved()


def test_a_check_with_collapsed_scores_is_never_the_best():
    model = Scripted([None, 0.0, None, None])
    curve = train(model, patience=1)
    assert [epoch.validation is not None for epoch in curve] == [False, True, False]
    assert model.epoch == 2


@pytest.mark.parametrize("stop", [OnValidation(), After(1)])
def test_a_run_fails_if_its_scores_have_collapsed_at_every_check(stop):
    with pytest.raises(CollapsedError, match="same score"):
        train(Scripted([None] * 3, [stop]), patience=1)


@pytest.mark.parametrize("optimiser", [partial(torch.optim.SGD, momentum=0.9), torch.optim.LBFGS, torch.optim.AdamW])
def test_a_model_can_choose_its_optimiser_and_its_state_survives_a_checkpoint(optimiser, tmp_path, monkeypatch):
    default = scores(trained("bpr-mf", epochs=3))
    monkeypatch.setattr(model_class("bpr-mf"), "optimiser", optimiser)
    unbroken, broken = finish(start("bpr-mf", epochs=3)), start("bpr-mf", epochs=3)
    broken.advance()
    broken.save_checkpoint(tmp_path / "checkpoint")
    resumed = start("bpr-mf", epochs=3)
    resumed.load_checkpoint(tmp_path / "checkpoint")
    assert torch.equal(scores(finish(resumed)), scores(unbroken))
    assert torch.allclose(scores(unbroken), default, atol=1e-5) == (optimiser is torch.optim.AdamW)


def test_weights_that_are_views_of_one_buffer_are_stored_and_loaded(tmp_path):
    """cuDNN holds a recurrent layer's so."""
    models = [start("gru4rec", seed=seed).model for seed in (0, 1)]
    for model in models:
        weights = list(model.gru.parameters())
        torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights), weights)
        assert len({weight.untyped_storage().data_ptr() for weight in weights}) == 1
    save_weights(models[0], tmp_path / "weights")
    load_weights(models[1], tmp_path / "weights")
    torch.testing.assert_close(models[1].state_dict(), models[0].state_dict(), rtol=0, atol=0)
