"""What the point-of-interest models must do beyond the contract."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from harness.evaluation.holdouts import validation_holdout
from harness.training.rehearsals import trained
from recommenders.errors import InputError
from recommenders.inputs import Queries, TrainingData
from recommenders.layers import geography, neighbours
from recommenders.poi.batches import next_visits
from recommenders.registry import POI_MODELS, model_class
from recommenders.sequential import base as sequential
from tests.helpers import CPU, demo, histories, lists
from tests.models import plain_poi, small
from tests.models.sequences import differ, disturbed, unpack, whole_batch

ITEMS, HISTORY, HOUR = 12, 6, 3600
SEEN = [[3, 1, 3, 3, 9, 2, 1, 5, 8, 3], [4, 4], [5], [], [0, 7, 6, 7, 0, 2], [9, 8, 7]]  # 10 and 11 are never visited
REVERSE = {"sampler": "reverse-sde", "inference_steps": 4}
LEARNED = pytest.mark.parametrize(("name", "settings"), [("diff-poi", {}), ("diff-poi", REVERSE), ("stan", {})])


def timed(seen):
    """Gaps run from a part of a minute to days."""
    plain, gaps = histories(seen), torch.tensor([20, 500, 40_000, 0, 300_000, 7000, 130], dtype=torch.float64)
    return replace(plain, times=1.6e9 + gaps[torch.arange(len(plain.items)) % len(gaps)].cumsum(0))


def check_ins(seen=SEEN):
    offsets = torch.randn(ITEMS, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) / 100
    offsets[1], offsets[11] = offsets[3] + 2e-4, 0.5  # a hop of under 0.1 km, and a venue with no neighbour
    return TrainingData(ITEMS, timed(seen), coordinates=offsets + torch.tensor([40.7, -74.0]))


def build(name, seen=SEEN, **settings):
    quiet = {"dropout": 0, "attention_dropout": 0} if name == "diff-poi" else {"initial_deviation": 0.1}
    model = small.build(name, check_ins(seen), **{"hidden": 8, "history": HISTORY} | quiet | settings).eval()
    return small.seeded(disturbed, model)


def asked(seen=SEEN):
    return Queries(torch.arange(len(seen)), timed(seen), torch.full((len(seen),), 1.61e9, dtype=torch.float64))


@torch.no_grad()
def scored(model, queries):
    return model.scorer()(queries)


def plain_scores(model, user, items, times, now):
    if isinstance(model, model_class("diff-poi")):
        return plain_poi.diff_poi_scores(model, items, times)
    own = model.data.histories
    farthest = plain_poi.haversine(model.data.coordinates[:10]).max()
    longest = max(
        int(own.times[end - 1] // HOUR - own.times[start] // HOUR) for start, end in spans(own) if end > start
    )
    return plain_poi.stan_scores(model, user, items, times, now, farthest, longest)


def spans(rows):
    return zip(rows.starts.tolist(), rows.ends.tolist(), strict=True)


def without_noise(model):
    if hasattr(model, "process"):
        model.process.noise = model.query_noise.quantile = torch.zeros_like
        # Zeroes some attention weights, as dropout would, but the same ones every time.
        model.user_encoder.drop = model.prototype_encoder.drop = torch.nn.Threshold(0.1, 0)
    return model


def test_the_spatial_index_agrees_with_all_pairs(float64):
    centres = torch.tensor([[40.7, -74.0], [0, 180], [89.99, 0]]).repeat(20, 1)  # a city, the date line and a pole
    coordinates = centres + small.seeded(torch.rand, 60, 2) * 0.02 - 0.01
    coordinates[:, 1] = (coordinates[:, 1] + 180) % 360 - 180
    places, distances = geography.unit_vectors(coordinates), plain_poi.haversine(coordinates)
    expected = plain_poi.nearby(coordinates, 1.0)
    torch.testing.assert_close(geography.kilometres(places[:, None], places), distances)
    torch.testing.assert_close(geography.nearby_graph(places, 1.0).dense(), expected)
    assert 60 < geography.link_count(places, 1.0) == expected.count_nonzero() < 3 * 20**2
    for rows in (slice(None), slice(0, None, 3)):
        assert geography.diameter(places[rows]) == pytest.approx(float(distances[rows, rows].max()))
    torch.testing.assert_close(geography.nearby_graph(places, 1e-9).dense(), torch.eye(60))


@given(st.lists(st.lists(st.integers(0, 3), max_size=9), max_size=4), st.integers(1, 5), st.integers(1, 6))
def test_a_pass_holds_every_check_in_once_with_what_came_before(seen, history, batch_size):
    seen = [*seen, [2, 2]]
    data, found = check_ins(seen), []
    for batch in next_visits(data, batch_size, history):
        before = batch.before
        visits = unpack(before.items, before.visits)
        assert unpack(before.venue_items, before.venues) == [sorted(set(items)) for items in visits]
        assert torch.equal(before.venues.rows[before.venue_of_visit], before.visits.rows)
        columns = before.users.tolist(), visits, unpack(before.times, before.visits), batch.targets.tolist()
        found += zip(*columns, before.now.tolist(), strict=True)
    items, times = data.histories.items.tolist(), data.histories.times.tolist()
    expected = [
        (user, items[(first := max(start, event - history)) : event], times[first:event], items[event], times[event])
        for user, (start, end) in enumerate(spans(data.histories))
        for event in range(start + 1, end)
    ]
    assert sorted(found) == sorted(expected)


@pytest.mark.usefixtures("either_layout", "float64")
@pytest.mark.parametrize("name", ["diff-poi", "stan"])
def test_the_loss_and_its_gradients_are_the_plain_forms(name):
    model = without_noise(build(name, negatives=3) if name == "stan" else build(name, fisher_weight=0))
    batch = whole_batch(model)
    before = batch.before
    columns = before.users, unpack(before.items, before.visits), unpack(before.times, before.visits), before.now
    logits = torch.stack([plain_scores(model, *example) for example in zip(*columns, strict=True)])
    if name == "stan":
        expected = F.cross_entropy(logits.gather(1, small.seeded(model.candidates, batch.targets)), 0 * batch.targets)
    else:
        expected = F.cross_entropy(logits, batch.targets)
    found, weights = small.seeded(model.loss, batch), list(model.parameters())
    torch.testing.assert_close(found, expected)
    # The fast form leaves out a bias of the keys, which a softmax ignores.
    gradients = torch.autograd.grad(found, weights, materialize_grads=True)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, weights))


@pytest.mark.usefixtures("either_layout", "float64")
@pytest.mark.parametrize("name", ["diff-poi", "stan"])
@pytest.mark.parametrize("tokens", [7, 1000])
def test_the_scores_are_the_plain_forms(name, tokens, monkeypatch):
    monkeypatch.setattr(sequential, "CPU_SCORED_TOKENS", tokens)
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", 4 * ITEMS)
    model, queries = without_noise(build(name)), asked()
    found, times = scored(model, queries), queries.histories.times.tolist()
    for user, (start, end) in enumerate(spans(queries.histories)):
        if start < end:
            expected = plain_scores(model, user, SEEN[user][-HISTORY:], times[start:end][-HISTORY:], 1.61e9)
            torch.testing.assert_close(found[user], expected)


def test_the_released_sampler_has_one_noise_for_all_coordinates_and_the_reverse_sde_does_not():
    prototypes = torch.ones(4000, 8)
    released, reverse = (
        small.seeded(model.preferences, lambda state, _: state * 0 + 1, prototypes, torch.randn_like)
        for model in (build("diff-poi"), build("diff-poi", **REVERSE))
    )
    assert (released == released[:, :1]).all()
    assert (float(released.mean()), float(released.std())) == pytest.approx((0.00657 - 1.987, 1), abs=0.05)
    assert abs(torch.corrcoef(reverse.T)[0, 1]) < 0.1


@pytest.mark.parametrize("settings", [{}, REVERSE])
def test_the_fisher_loss_leaves_the_sequence_encoder_alone(settings):
    model = build("diff-poi", **settings)
    ranking, fisher = model.losses(whole_batch(model))
    assert not small.gradient_reaches(fisher, [*model.hops.parameters(), *model.user_encoder.parameters()])
    assert small.gradient_reaches(fisher, model.convolutions.parameters())
    for part in ([model.hops.directions], model.score_network.parameters(), model.prototype_encoder.parameters()):
        assert small.gradient_reaches(ranking, part)


def test_the_fisher_loss_is_the_error_in_the_noise_at_one_time_below_the_last(float64):
    model = build("diff-poi", steps=2)
    model.process.noise, batch = torch.ones_like, whole_batch(model)
    users, _ = model.encode(batch.before, model.table, plain_poi.geographic(model))
    signal = np.exp(-0.05 / 2 - 4.975 / 4)
    noisy = signal * plain_poi.geographic(model)[batch.targets] + np.sqrt(1 - signal**2)
    predicted = model.score_network.second(model.score_network.first(torch.cat([noisy, users], 1)).relu())
    for _ in range(5):
        torch.testing.assert_close(model.losses(batch)[1], (predicted - 1).square().mean())


def test_diff_poi_learns_with_the_reverse_sde():
    curve = trained("diff-poi", epochs=10, whole=True, sampler="reverse-sde", inference_steps=4).curve
    assert curve[-1].validation["ndcg@20"] > 2 * trained("popularity", "poi").curve[-1].validation["ndcg@20"]


def test_diff_poi_does_not_use_the_time_of_the_query():
    model = build("diff-poi")
    assert torch.equal(scored(model, asked()), scored(model, replace(asked(), times=None)))


def test_stan_knows_the_hour_of_the_week_and_the_time_of_the_query():
    model, queries = build("stan"), asked()

    def shifted(visits, query):
        moved = replace(queries.histories, times=queries.histories.times + visits * HOUR)
        return scored(model, Queries(queries.users, moved, queries.times + query * HOUR))

    assert torch.equal(shifted(168, 168), shifted(0, 0))
    assert differ(shifted(24, 24), shifted(0, 0))
    assert differ(shifted(0, 168), shifted(0, 0))


def test_stan_can_do_without_the_time_of_the_query():
    queries = asked()
    untimed, at_last = (
        replace(queries, times=times) for times in (None, queries.histories.times[queries.histories.ends - 1])
    )
    assert torch.equal(scored(build("stan", query_time="last-visit"), untimed), scored(build("stan"), at_last))
    with pytest.raises(InputError, match="query_time=last-visit"):
        scored(build("stan"), untimed)


def test_stan_tells_equal_venues_apart_by_their_places():
    model = build("stan")
    model.venues.data[10] = model.venues.data[11]
    assert differ(*scored(model, asked())[0, 10:])
    model.places[10] = model.places[11]
    assert not differ(*scored(model, asked())[0, 10:])


def test_stans_negatives_are_any_venue_but_the_target():
    (drawn,) = small.seeded(build("stan", negatives=300).candidates, torch.tensor([4])).tolist()
    assert (drawn[0], set(drawn[1:])) == (4, set(range(ITEMS)) - {4})


def test_visit_count_ranks_by_count_then_recency_then_popularity():
    model = small.run_steps(small.build("visit-count", TrainingData(6, histories([[4] * 9 + [5, 5, 0]]))))
    scores = scored(model, Queries(torch.zeros(3).long(), histories([[2, 1, 1, 2, 3], [], [3, 2, 2, 3] * 5000])))
    expected = [[2, 1, 3, 4, 5, 0], [4, 5, 0, 1, 2, 3], [3, 2, 4, 5, 0, 1]]
    assert scores.argsort(descending=True, stable=True).tolist() == expected


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, [1, 2, 3, 0]), ({"history": 4}, [2, 3, 1, 0]), ({"history": 1}, [3, 0, 1, 2])]
)
def test_visit_count_counts_the_latest_visits_and_by_default_all(settings, expected):
    data = TrainingData(4, histories([[0, 0, 0, 1, 1, 2]]))
    model = small.run_steps(small.build("visit-count", data, **settings))
    (scores,) = scored(model, Queries(torch.zeros(1).long(), histories([[1] * 400 + [2] * 300 + [1, 2, 2, 3]])))
    assert scores.argsort(descending=True).tolist() == expected


@pytest.mark.parametrize("name", POI_MODELS)
def test_a_querys_candidates_and_scores_do_not_depend_on_its_label_or_on_later_ones(name):
    data, model = demo("poi").visible, trained(name).model.eval()
    other = replace(data, validation=replace(data.validation, items=(data.validation.items + 1) % data.item_count))
    holdouts = [validation_holdout(each, True, CPU) for each in (data, other)]
    assert [holdout.hidden for holdout in holdouts] == [None, None]
    assert lists(holdouts[0].relevant) != lists(holdouts[1].relevant)
    first, second = (scored(model, holdout.queries) for holdout in holdouts)
    earliest = torch.tensor(np.diff(data.validation.users, prepend=-1) > 0)
    torch.testing.assert_close(first[earliest], second[earliest])
    assert differ(first[~earliest], second[~earliest])  # whose histories hold the earlier labels


@LEARNED
@pytest.mark.parametrize("history", [1, 3])
def test_empty_short_and_repeated_histories_work(name, settings, history):
    seen = [[], [4], [4, 4, 4]]
    model = build(name, seen, history=history, **settings).train()
    for batch in model.examples(model.data, 1):
        model.loss(batch).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    for each in (seen, [[]]):
        assert scored(model.eval(), asked(each)).isfinite().sum() == len(each) * ITEMS


@pytest.mark.parametrize("name", ["diff-poi", "stan"])
def test_data_that_cannot_work_is_refused(name):
    kind, data = model_class(name), check_ins()
    for unfit, message in [
        (replace(data, histories=histories(SEEN)), "only their order"),
        (replace(data, coordinates=None), "latitude"),
        (check_ins([[0], [], [2]]), "two training events"),
    ]:
        with pytest.raises(InputError, match=message):
            kind.check(kind.config_class(), unfit)
    with pytest.raises(InputError, match="GB"):
        build(name, hidden=10**8)
