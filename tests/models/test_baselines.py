"""Each baseline against its formula, written out densely."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from recommenders.batches import Triples
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.layers import neighbours
from recommenders.layers.graphs import binary_rows
from recommenders.layers.top import top_items
from tests.helpers import histories
from tests.models.small import build, mean_of_layers, rows, run_steps, scores, seeded

pytestmark = pytest.mark.usefixtures("float64")


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", 60)


def largest(matrix, count):
    kept = top_items(matrix, min(count, len(matrix)), torch.arange(len(matrix)))  # it settles ties by lot
    return torch.zeros_like(matrix).scatter(1, kept, matrix.gather(1, kept))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    model = run_steps(build("ease", l2=3))
    matrix = rows(model)
    for item in range(matrix.shape[1]):
        others = matrix.index_fill(1, torch.tensor(item), 0)
        weights = torch.linalg.solve(others.T @ others + 3 * torch.eye(others.shape[1]), others.T @ matrix[:, item])
        assert_close(scores(model)[:, item], matrix @ weights)


@pytest.mark.parametrize(("count", "shrink", "normalise"), [(3, 0, True), (4, 2, False), (500, 0, False)])
def test_itemknn(count, shrink, normalise):
    model = run_steps(build("itemknn", neighbours=count, shrink=shrink, normalise=normalise))
    matrix = rows(model)
    lengths = matrix.sum(0).sqrt()
    similar = largest((matrix.T @ matrix / (lengths.outer(lengths) + shrink)).nan_to_num().fill_diagonal_(0), count)
    if normalise:
        similar = (similar / similar.sum(1, keepdim=True)).nan_to_num()
    assert_close(scores(model), matrix @ similar)


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ({"asymmetry": 0.2}, lambda i, j: len(i & j) / (len(i) ** 0.2 * len(j) ** 0.8 + 2)),
        ({"asymmetry": 1.5}, lambda i, j: len(i & j) / (len(i) ** 1.5 * len(j) ** -0.5 + 2)),
        ({"similarity": "jaccard"}, lambda i, j: len(i & j) / (len(i | j) + 2)),
        ({"similarity": "dice"}, lambda i, j: len(i & j) / ((len(i) + len(j)) / 2 + 2)),
        (
            {"similarity": "tversky", "tversky_a": 0.3, "tversky_b": 1.7},
            lambda i, j: len(i & j) / (len(i & j) + 0.3 * len(i - j) + 1.7 * len(j - i) + 2),
        ),
    ],
)
def test_itemknn_s_similarities_of_two_sets_of_users(settings, formula):
    model = run_steps(build("itemknn", neighbours=500, shrink=2, normalise=False, **settings))
    users = [set(column.nonzero()[:, 0].tolist()) for column in rows(model).T]
    similar = torch.tensor([[formula(i, j) if i & j else 0.0 for j in users] for i in users])
    assert_close(scores(model), rows(model) @ similar.fill_diagonal_(0))


@pytest.mark.parametrize("weighting", ["tf-idf", "bm25"])
def test_itemknn_s_weightings(weighting):
    model = run_steps(build("itemknn", neighbours=500, shrink=0.5, normalise=False, weighting=weighting))
    matrix = rows(model)
    weighted = matrix * (matrix.shape[1] / (1 + matrix.sum(1, keepdim=True))).log().clamp(min=0)
    if weighting == "bm25":
        weighted *= 2.2 / (1 + 1.2 * (0.25 + 0.75 * matrix.sum(0) / matrix.sum(0).mean()))
    lengths = weighted.norm(dim=0)
    assert_close(scores(model), matrix @ (weighted.T @ weighted / (lengths.outer(lengths) + 0.5)).fill_diagonal_(0))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("itemknn", {"similarity": "dice", "weighting": "bm25"}),
        ("itemknn", {"tversky_a": 0.5}),
        ("rp3beta", {"normalise": True}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(name, settings):
    with pytest.raises(InputError, match="need"):
        build(name, **settings)


def test_rp3beta_s_normalised_weights_sum_to_one_however_small_they_were():
    plain, scaled = (run_steps(build("rp3beta", alpha=15, neighbours=3, normalise=flag)) for flag in (False, True))
    weights = plain.kept.matrix().dense()
    sums = weights.sum(1, keepdim=True)
    assert sums[sums > 0].min() < 1e-12
    assert_close(scaled.kept.matrix().dense(), (weights / sums).nan_to_num())


@pytest.mark.parametrize(("alpha", "beta", "count"), [(1, 0, None), (0.7, 0.4, None), (0, 1, None), (0.7, 0.4, 3)])
def test_rp3beta(alpha, beta, count):
    model = run_steps(build("rp3beta", alpha=alpha, beta=beta, neighbours=count))
    matrix = rows(model)
    to_item, to_user = (side * F.normalize(side, p=1) ** alpha for side in (matrix, matrix.T))
    weights = to_user @ to_item / matrix.sum(0).clamp(min=1) ** beta
    assert_close(scores(model), to_item @ (largest(weights.fill_diagonal_(0), count) if count else weights))


@pytest.mark.parametrize("exponent", [0, 1])
def test_each_half_of_an_ials_epoch_minimises_the_objective(exponent):
    model = build("ials", hidden=3, alpha=4, l2=0.05, l2_exponent=exponent)
    matrix, first_items = rows(model), model.items.clone()
    run_steps(model)

    def objective(users, items):
        weights = 1 + 4 * matrix
        penalty = weights.sum(1) ** exponent @ users.square().sum(1)
        penalty = penalty + weights.sum(0) ** exponent @ items.square().sum(1)
        return (weights * (matrix - users @ items.T) ** 2).sum() + 0.05 * penalty

    assert torch.func.grad(objective, 0)(model.users, first_items).abs().max() < 1e-10
    assert torch.func.grad(objective, 1)(model.users, model.items).abs().max() < 1e-10
    assert_close(scores(model), model.users @ model.items.T)


@pytest.mark.parametrize(("name", "settings"), [("bpr-mf", {}), ("lightgcn", {"layers": 2})])
def test_bpr_models(name, settings):
    model = build(name, hidden=4, l2=0.3, initial_deviation=1, **settings)
    own_users, own_items = model.embeddings.table.split(model.embeddings.sizes)
    users, items = mean_of_layers(rows(model), own_users, own_items, settings.get("layers", 0))
    u, i, j = torch.tensor([[1, 2, 2], [0, 3, 3], [10, 4, 5]])
    every = users @ items.T
    penalty = sum(part.square().sum(1) for part in (own_users[u], own_items[i], own_items[j]))
    expected = (-F.logsigmoid(every[u, i] - every[u, j]) + 0.3 / 2 * penalty).mean()
    loss = model.loss(Triples(u, i, j))
    assert_close(loss, expected)
    assert_close(*(torch.autograd.grad(value, model.embeddings.table) for value in (loss, expected)))
    assert_close(scores(model), every)


def test_multivae_anneals_its_kl_term_up_to_the_cap():
    model = build("multivae", hidden=6, latent=3, dropout=0, kl_cap=0.3, anneal_updates=4)
    matrix = rows(model)
    mean, log_variance = model.to_posterior(model.read(F.normalize(matrix)).tanh()).chunk(2, 1)
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    logits = model.decoder(mean + posterior.scale * seeded(torch.randn_like, mean))
    divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum(1)
    for beta in (0, 0.25, 0.3, 0.3):
        expected = (beta * divergence - (matrix * logits.log_softmax(1)).sum(1)).mean()
        assert_close(
            seeded(model.loss, binary_rows(model.data.histories, matrix.shape[1])), expected, rtol=1e-6, atol=0
        )
    assert_close(scores(model), model.decoder(mean))


@pytest.mark.parametrize(
    ("name", "settings", "estimate"),
    [
        ("ease", {}, "80,000.0 GB"),
        ("itemknn", {"neighbours": 10**6}, "160,000.0 GB"),
        ("rp3beta", {"neighbours": 10**6}, "160,000.0 GB"),
        ("codigem", {"scoring": "chain", "steps": 1000}, r"24,\d{3}\.\d GB"),
        ("diffrec", {"hidden": 10**6}, r"80,000\.\d GB"),
        ("cf-diff", {"hidden": 10**6}, r"176,00\d\.\d GB"),
        ("multivae", {"hidden": 10**6}, r"80,000\.\d GB"),
    ],
)
def test_a_model_that_cannot_fit_says_so_before_it_allocates(name, settings, estimate):
    with pytest.raises(InputError, match=f"2,000,000 items .* needs about {estimate}, and .* GB are free"):
        build(name, TrainingData(2_000_000, histories([[0], [1]])), **settings)
