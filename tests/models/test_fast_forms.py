"""Each hand-written gradient, and each cheaper layer, against the plain form."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from recommenders.batches import triples
from recommenders.collaborative import cf_diff
from recommenders.collaborative.cf_diff import CrossAttention
from recommenders.inputs import TrainingData
from recommenders.layers import dropout, hardware, losses
from recommenders.layers.dense import Affine
from recommenders.layers.embeddings import GraphEmbeddings
from recommenders.layers.gelu import TanhGELU
from recommenders.layers.graphs import binary_rows
from recommenders.layers.interpolation import NODES, Interpolation
from recommenders.layers.losses import (
    bpr,
    catalogue_loss,
    decoded_errors,
    info_nce,
    penalised_bpr,
    row_errors,
    weighted_catalogue_loss,
    with_bias,
)
from recommenders.layers.norms import unit_rows
from recommenders.layers.top import largest
from tests.helpers import histories
from tests.models.small import build, scores, seeded

pytestmark = pytest.mark.usefixtures("float64")


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]


def assert_same(fast, plain, inputs):
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(one.sin().sum(), inputs) for one in (fast, plain)))


def test_unit_rows_with_a_row_of_zeros():
    (rows,) = leaves((6, 4))
    rows.data[2] = 0
    assert_same(unit_rows(rows), F.normalize(rows), [rows])


def test_penalised_bpr():
    (vectors,) = leaves((15, 4))
    assert_same(penalised_bpr(vectors, 0.3), bpr(*vectors.chunk(3)) + 0.15 * vectors.square().sum() / 5, [vectors])


def test_row_errors():
    estimate, target = leaves((5, 7), (5, 7))
    assert_same(row_errors(estimate, target), (estimate - target).square().mean(1), [estimate])


@pytest.mark.parametrize("gram_share", [0, math.inf])
def test_errors_against_sparse_rows_with_and_without_decoding(gram_share, monkeypatch):
    monkeypatch.setattr(losses, "GRAM_SHARE", gram_share)
    decode, target = Affine(3, 7), binary_rows(histories([[1, 6], [], [0, 1, 4], [4]]), 7)
    hidden, decode.weight.data, decode.bias.data, values = leaves((4, 3), (3, 7), (7,), (6,))
    target = target.with_values(values.detach())
    plain = (decode(hidden) - target.dense()).square().mean(1)
    assert_same(decoded_errors(hidden, decode, target), plain, [hidden, *decode.parameters()])


@pytest.mark.parametrize("prediction", ["x0", "noise"])
def test_diffrec_s_errors_have_the_draws_of_the_dense_form(prediction):
    model = build("diffrec", prediction=prediction).train()
    rows = model.rows(model.data.histories)
    timesteps = torch.arange(rows.shape[0]) % model.process.steps

    def plain():
        noisy, target = model.process.corrupt(rows.dense(), timesteps)
        return (model.network(noisy, timesteps) - target).square().mean(1)

    assert_same(seeded(model.errors, rows, timesteps), seeded(plain), list(model.network.parameters()))


@pytest.mark.parametrize(("width", "layers"), [(5, 1), (150, 4)])
def test_lightgcn_s_loss_in_slabs(width, layers):
    data = TrainingData(5, histories([[0, 1], [], [1, 2, 3], [1]]))
    embeddings, batch = seeded(GraphEmbeddings, data, width, layers, 1.0), seeded(lambda: next(triples(data, 6)))
    table, graph, rows = embeddings.table, embeddings.graph.dense(), batch.nodes(4)
    nodes = sum(graph.matrix_power(power) @ table for power in range(layers + 1)) / (layers + 1)
    assert_same(
        embeddings.loss(batch, 0.3), bpr(*nodes[rows].chunk(3)) + 0.15 * table[rows].square().sum() / 6, [table]
    )


def test_gelu_in_its_tanh_form():
    x = torch.linspace(-40, 40, 801, requires_grad=True)
    assert_same(TanhGELU()(x), F.gelu(x, approximate="tanh"), [x])


@pytest.mark.parametrize("length", [3, 20])
@pytest.mark.parametrize("causal", [False, True])
def test_attention_with_dropout(length, causal):
    query, key, value = inputs = leaves(*[(3, 2, length, 4)] * 3)
    real = torch.arange(length) < torch.tensor([[1], [2], [length]])
    allowed = real[:, None, None] & torch.ones(length, length).tril(0 if causal else length).bool()
    weights = (query @ key.mT / 2).masked_fill(~allowed, -math.inf).softmax(3)
    plain = seeded(dropout.drop, weights, 0.3, True) @ value
    assert_same(seeded(dropout.attention, *inputs, real, 0.3, causal), plain, inputs)


@pytest.mark.parametrize("count", [1, 21, 101])
def test_the_largest_scores_among_ties_hidden_items_and_trends(count):
    scores = leaves((8, 2100))[0].detach().float()
    scores[0], scores[1], scores[2] = 0, scores[1].round(), torch.arange(2100)
    scores[3, 5:], scores[4, ::128], scores[5, 30:] = -math.inf, 9, -9
    values, items = largest(scores, count)
    assert torch.equal(values, scores.topk(count).values)
    assert torch.equal(values, scores.gather(1, items))
    assert all(len(set(row)) == count for row in items.tolist())


@pytest.mark.parametrize("largest_logit", [1, 55, 56, 1000])  # nats; from 55.5 on, the peak is subtracted
def test_the_catalogue_loss_in_float32_neither_overflows_nor_vanishes(largest_logit):
    items = torch.ones(50, 1, dtype=torch.float32).add(torch.linspace(-0.01, 0, 50)[:, None]).float().requires_grad_()
    states = torch.tensor([[largest_logit], [-largest_logit], [0]], dtype=torch.float32, requires_grad=True)
    targets = torch.tensor([0, 49, 7])
    fast, plain = catalogue_loss(states, items, targets), F.cross_entropy(states.double() @ items.double().T, targets)
    assert_close(fast.double(), plain, rtol=1e-4, atol=0)
    assert_close(*(torch.autograd.grad(one, [states, items]) for one in (fast, plain)), rtol=1e-3, atol=1e-5)


def test_the_weighted_catalogue_loss_with_a_bias():
    *inputs, weights = leaves((150, 4), (9, 4), (9,), (150,))
    targets, weights = torch.arange(150) % 9, weights.detach()
    total, each = weighted_catalogue_loss(*with_bias(*inputs), targets, weights)
    plain = F.cross_entropy(F.linear(*inputs), targets, reduction="none")
    assert_close(each, plain)
    assert_same(total, weights @ plain, inputs)


@pytest.mark.parametrize("hosts", [("cpu",), ()])
def test_info_nce_with_repeated_rows(hosts, monkeypatch):
    monkeypatch.setattr(hardware, "HOSTS", hosts)
    anchors, candidates = inputs = leaves((6, 4), (6, 4))
    rows = torch.tensor([3, 0, 3, 5])
    assert_same(info_nce(*inputs, rows, 0.5), F.cross_entropy(anchors[rows] @ candidates.T / 0.5, rows), inputs)


def test_cf_diff_s_attention():
    queries, tokens = inputs = leaves((3, 5, 16), (3, 5, 16))
    cross = CrossAttention(heads=4).eval()
    torch.nn.init.normal_(cross.layer.in_proj_bias)
    assert_same(cross(queries, tokens), cross.layer(queries, tokens, tokens)[0], inputs)


@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_row_blocks_with_empty_rows(size):
    matrix = binary_rows(histories([[], [2, 0, 2], [], [1], []]), 3)
    assert_close([block.dense() for block in matrix.row_blocks(size)], list(matrix.dense().split(size)))


def test_cf_diff_s_interpolated_attention_gives_the_exact_scores(monkeypatch):
    monkeypatch.setattr(cf_diff, "CPU_SCORED_TOKENS", 500)
    for hops in (2, 3):
        model = build("cf-diff", hidden=100, hops=hops, steps=3, hop_weight=5)
        with monkeypatch.context() as patch:
            patch.setattr(cf_diff, "FEWEST_INTERPOLATED_TOKENS", 10**6)
            exact = scores(model)
        assert not torch.equal(scores(model), exact)
        torch.testing.assert_close(scores(model), exact, atol=1e-5 * exact.abs().max(), rtol=0)


def test_interpolation_computes_only_a_rough_row_exactly():
    points, frequencies, calls = torch.linspace(-1, 2, 200).repeat(3, 1), torch.tensor([1.0, 40, 1]), []
    points[2] = 0.5

    def waves(rows, at):
        calls.append(at.shape)
        return torch.sin(frequencies[rows, None] * at)[:, :, None]

    found = Interpolation(points)(waves)
    assert calls == [(3, NODES), (1, 200)]
    torch.testing.assert_close(found, waves(slice(None), points))
