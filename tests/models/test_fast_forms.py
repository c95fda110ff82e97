"""Each hand-written gradient, and each cheaper layer, against the plain form."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from recommenders.collaborative import cf_diff
from recommenders.collaborative.cf_diff import CrossAttention
from recommenders.layers import hardware
from recommenders.layers.graphs import binary_rows
from recommenders.layers.interpolation import NODES, Interpolation
from recommenders.layers.losses import bpr, info_nce, penalised_bpr, row_errors, weighted_catalogue_loss, with_bias
from recommenders.layers.norms import unit_rows
from tests.helpers import histories
from tests.models.small import build, scores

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
