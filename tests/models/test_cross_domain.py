"""What the cross-domain models must do beyond the contract."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from harness.evaluation.holdouts import training_data, validation_holdout
from harness.training.epochs import Updater
from harness.training.loop import Training
from harness.training.rehearsals import finish, start
from harness.training.sharing import settings_behind
from harness.workspace.records.setups import Rules
from recommenders.cross_domain.base import shared_rows
from recommenders.cross_domain.factors import FactorConfig, ridge
from recommenders.diffusion.continuous import alpha_bar
from recommenders.errors import InputError
from recommenders.inputs import Domain, Queries, TrainingData
from recommenders.registry import CROSS_DOMAIN_MODELS
from tests.helpers import CPU, histories, named_rows, prepare, write_csv
from tests.models import small
from tests.models.sequences import calls, differ

# Users 0 to 3 are in both domains, 4 and 5 in the source alone, and 6 in the target alone.
SOURCE = [[0, 1, 2, 3, 4], [5], [6, 7, 0], [2, 8], [3, 1, 8], [7, 6], []]
TARGET = [[0, 1, 2], [3, 4], [5], [1, 6], [], [], [2, 6]]
EVERY_MODEL = pytest.mark.parametrize("name", CROSS_DOMAIN_MODELS)
VARIANTS = pytest.mark.parametrize(
    ("name", "settings"), [("diffcdr", {}), ("diffcdr", {"activation": "silu"}), ("ptupcdr", {})]
)


def domains(source=SOURCE, target=TARGET):
    return TrainingData(8, histories(target), source=Domain(9, histories(source)))


def build(name, data=None, **settings):
    model = small.build(name, data or domains(), **{"hidden": 3} | settings)
    small.shake(model.factors)
    return small.run_steps(model)


def whole_batch(model):
    (batch,) = small.seeded(shared_rows, model.data, 100)
    return batch


def objectives(model):
    return model.transfer_stage().epoch[-1].objectives


def test_all_models_get_the_same_factors_and_keep_them():
    settings = {"hidden": 6, "factor_lr": 0.04, "factor_l2": 0.02, "factor_batch_size": 3000}
    found = []
    for name in CROSS_DOMAIN_MODELS:
        training = start(name, seed=3, **settings)
        assert settings_behind(training.model, 0) == set(FactorConfig.model_fields)
        initial = training.model.factors.source.vectors().items.clone()
        while training.progress.stage == 0:
            training.advance()
        found.append({key: value.clone() for key, value in training.model.factors.state_dict().items()})
        found.append(finish(training).model.factors.state_dict())
        assert differ(initial, training.model.factors.source.vectors().items)
    for factors in found:
        torch.testing.assert_close(factors, found[0], rtol=0, atol=0)


@pytest.fixture(scope="module")
def before_and_after_a_change_of_held_out_rows(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("domains"), np.random.default_rng(0)
    source, target = ([(user, item) for user in range(30) for item in rng.permutation(12)[:5]] for _ in range(2))
    write_csv(folder / "a.csv", [("user", "item"), *source])
    write_csv(folder / "b.csv", [("user", "item"), *target])
    first = prepare(folder)
    held_out = {int(user) for rows in (first.visible.validation, first.test) for user, _ in named_rows(first, rows)}
    changed = [(user, item // 2 if user in held_out else item) for user, item in target]
    write_csv(folder / "b.csv", [("user", "item"), *changed])
    second = prepare(folder)
    assert len(first.test) > len(second.test)
    return first.visible, second.visible


@EVERY_MODEL
def test_held_out_users_target_rows_change_nothing_trained(name, before_and_after_a_change_of_held_out_rows):
    """One epoch of each stage, so that validation has no choice to make."""
    states = []
    for data in before_and_after_a_change_of_held_out_rows:
        model = small.build(name, training_data(data, CPU))
        finish(Training(model, validation_holdout(data, True, CPU), Rules(max_epochs=1), 0))
        states.append(model.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_each_domain_has_rows_for_its_own_users_alone():
    model = build("emcdr")
    for part, seen, items in ((model.factors.source, SOURCE, 9), (model.factors.target, TARGET, 8)):
        assert len(part.embeddings.table) == sum(map(bool, seen)) + items
        assert part.vectors().users.any(1).tolist() == list(map(bool, seen))
        (batch,) = part.examples(model.data, 100)
        found = zip(part.members[batch.users].tolist(), batch.positives.tolist(), strict=True)
        assert sorted(found) == sorted((user, item) for user, own in enumerate(seen) for item in own)


def test_a_transfer_learns_from_each_target_row_of_the_users_in_both_domains():
    found = []
    for batch in shared_rows(domains(), 3):
        assert len(set(batch.users.tolist())) == len(batch.users)
        columns = (column.tolist() for column in (batch.users[batch.owners], batch.positives, batch.negatives))
        found += zip(*columns, strict=True)
    assert sorted(row[:2] for row in found) == [(user, item) for user in range(4) for item in TARGET[user]]
    assert not any(negative in TARGET[user] for user, _, negative in found)


@pytest.mark.parametrize("l2", [0, 0.3])
def test_emcdr_minimises_its_loss(l2, float64):
    model = build("emcdr", l2=l2)
    matrix = model.matrix.clone().requires_grad_()
    loss = (model.source.users[:4] @ matrix - model.target.users[:4]).square().sum(
        1
    ).mean() + l2 * matrix.square().sum()
    assert not small.gradient_reaches(loss, [matrix])
    torch.testing.assert_close(small.scores(model), model.source.users @ model.matrix @ model.target.items.T)


def test_a_map_from_too_few_users_is_the_smallest_that_fits():
    torch.testing.assert_close(ridge(torch.ones(1, 2), torch.tensor([[4.0]]), 0), torch.full((2, 1), 2.0))


@EVERY_MODEL
def test_only_ptupcdr_tells_equal_source_vectors_apart_by_their_histories(name):
    model = build(name)
    model.factors.source.embeddings.table.data[5] = model.factors.source.embeddings.table.data[4]
    assert differ(*small.scores(model)[4:6]) == (name == "ptupcdr")


def test_ptupcdr_is_its_plain_form_for_each_row(float64):
    model = build("ptupcdr", history=3)
    small.shake(model.attention, model.generator)

    def plain(user):
        vectors = model.source.items[SOURCE[user][-3:]]
        pooled = model.attention(vectors)[:, 0].softmax(0) @ vectors
        return model.source.users[user] @ model.generator(pooled).view(3, 3) @ model.target.items.T

    expected, batch = torch.stack([plain(user) for user in range(7)]), whole_batch(model)
    torch.testing.assert_close(small.scores(model), expected)
    users = batch.users[batch.owners]
    margins = expected[users, batch.positives] - expected[users, batch.negatives]
    torch.testing.assert_close(model.loss(batch), -F.logsigmoid(margins).mean())
    assert not model.pool(torch.tensor([6])).any()


def test_ptupcdr_ignores_order_and_padding_and_is_linear_in_the_source_vector():
    model, users = build("ptupcdr"), torch.tensor([1, 2, 4])
    expected = model.transfer(users)
    torch.testing.assert_close(build("ptupcdr", history=3).transfer(users), expected)
    torch.testing.assert_close(build("ptupcdr", domains([own[::-1] for own in SOURCE])).transfer(users), expected)
    model.source.users.mul_(2)
    torch.testing.assert_close(model.transfer(users), 2 * expected)


def test_ptupcdr_never_reads_a_target_user_vector():
    model = build("ptupcdr")
    expected = model.loss(whole_batch(model))
    model.target.users.fill_(torch.nan)
    assert model.loss(whole_batch(model)) == expected


@pytest.mark.parametrize("settings", [{}, {"activation": "silu"}, {"steps": 5, "schedule": "cosine"}])
def test_diffcdr_is_its_plain_form_for_each_row(settings, float64):
    model = build("diffcdr", **settings)
    network, steps, batch = model.denoiser, model.config.steps, whole_batch(model)
    sources, targets = model.source.users, model.target.users
    sources = (sources - sources[:4].mean(0)) / sources[:4].std(0, correction=0)
    mean, deviation = targets[:4].mean(0), targets[:4].std(0, correction=0)

    def guided(state, call):
        angles = steps * max(model.solver.times[call] - 1 / steps, 0) * 10_000 ** (-torch.arange(64) / 63)
        inputs = state + network.step(torch.cat([angles.sin(), angles.cos()]))
        without, given = (network.layers(inputs + switch * network.condition(sources)) for switch in (0, 1))
        return without + 0.1 * (given - without)

    aligned = model.alignment(model.solver(guided, sources))
    expected, users = (mean + deviation * aligned) @ model.target.items.T, batch.users[batch.owners]
    torch.testing.assert_close(small.scores(model), expected)
    task = -F.logsigmoid(expected[users, batch.positives] - expected[users, batch.negatives]).mean()
    distance = F.smooth_l1_loss(aligned[users], (targets[users] - mean) / deviation)
    torch.testing.assert_close(model.alignment_loss(batch), distance + 0.1 * task)


def test_diffcdrs_denoiser_sees_paired_steps_and_a_tenth_of_rows_without_their_condition(float64):
    model, count = build("diffcdr", steps=10), 1001
    batch = replace(whole_batch(model), owners=torch.arange(count) % 4)
    model.process.noise = torch.ones_like
    inputs, corruptions = calls(model.denoiser.layers), []
    corrupt = model.process.corrupt
    model.process.corrupt = lambda clean, timesteps: corruptions.append(timesteps) or corrupt(clean, timesteps)
    loss = small.seeded(model.denoising_loss, batch)
    ((summed,),), (timesteps,) = inputs, corruptions
    assert (timesteps[:500] + timesteps[501:] == 9).all()
    levels = torch.tensor(alpha_bar("linear", (timesteps.numpy() + 1) / 10))[:, None]
    noisy = levels.sqrt() * model.targets[batch.owners] + (1 - levels).sqrt()
    conditions = summed - noisy - model.denoiser.step_vectors(timesteps)
    kept = conditions.abs().sum(1) > 1e-9
    assert float(kept.double().mean()) == pytest.approx(0.9, abs=0.03)
    torch.testing.assert_close(conditions[kept], model.denoiser.condition(model.sources[batch.owners])[kept])
    torch.testing.assert_close(loss, F.smooth_l1_loss(model.denoiser.layers(summed), torch.ones_like(summed)))


def test_each_of_diffcdrs_updates_changes_its_own_part_alone():
    model = build("diffcdr")
    updaters = [Updater(objective, type(model).optimiser, Rules()) for objective in objectives(model)]
    for updater, part in 2 * list(zip(updaters, ["denoiser", "alignment"], strict=True)):
        before = {key: value.clone() for key, value in model.state_dict().items()}
        updater.update(whole_batch(model))
        changed = {key for key, value in model.state_dict().items() if not torch.equal(value, before[key])}
        assert changed == {key for key in before if key.startswith(part)}


def test_diffcdrs_scores_do_not_depend_on_the_seed():
    model = build("diffcdr")
    assert torch.equal(small.seeded(small.scores, model), small.scores(model))


@EVERY_MODEL
def test_one_shared_user_is_enough_and_none_is_refused(name):
    model = build(name, domains(target=[[0, 1], *[[]] * 5, [2]]))
    queries = Queries(torch.arange(7), model.data.histories)
    assert all(scorer(queries).isfinite().all() for scorer in (model.scorer(), model.factors.probe()))
    with pytest.raises(InputError, match="both domains"):
        model.check(model.config, domains(target=[*[[]] * 6, [2]]))
    with pytest.raises(InputError, match="GB"):
        build(name, hidden=10**7)
