"""The packed layers against plain forms, one sequence at a time."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness.training.seeds import stream
from recommenders.diffusion.schedules import unscaled_sqrt
from recommenders.diffusion.sequence_schedules import scaled_linear
from recommenders.layers import contrast, dropout
from recommenders.layers.dropout import Drop
from recommenders.layers.losses import catalogue_loss
from recommenders.layers.packing import Packing
from recommenders.layers.step_embedding import interleaved_codes
from recommenders.layers.transformer import PostNormBlock, RelativeAttention, SelfAttention, Transformer
from tests.helpers import CPU
from tests.models.sequences import disturbed

pytestmark = pytest.mark.usefixtures("float64")
LENGTHS = [3, 9, 1, 17, 4, 6, 1]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_same_with_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    direction = torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, direction) for each in (found, expected)))


def pytorchs_layer(block):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", layer_norm_eps=1e-12)
    layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.attention.project.parameters()
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.attention.output, *block.feed_forward[::2]
    layer.norm1, layer.norm2 = block.attention_norm, block.feed_forward_norm
    return layer


@pytest.mark.usefixtures("either_layout")
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("last_only", [False, True])
def test_the_packed_transformer_is_pytorchs(causal, last_only):
    network = disturbed(Transformer(PostNormBlock(SelfAttention(8, 2, 0, causal), 16, 0) for _ in range(2)))
    tokens = torch.randn(sum(LENGTHS), 8, requires_grad=True)
    expected = []
    for states in tokens.split(LENGTHS):
        mask = nn.Transformer.generate_square_subsequent_mask(len(states)) if causal else None
        for block in network.blocks:
            states = pytorchs_layer(block)(states, mask)
        expected.append(states[-1:] if last_only else states)
    found = network(tokens, Packing.of(torch.tensor(LENGTHS)), last_only)
    assert_same_with_gradients(found, torch.cat(expected), [tokens, *network.parameters()])


@pytest.mark.usefixtures("either_layout")
@pytest.mark.parametrize("mirrored", [False, True])
def test_relative_attention_follows_its_formula(mirrored):
    attention, lengths = RelativeAttention(4, 2, 0, nn.Parameter(torch.randn(12, 4)), mirrored), [6, 1, 3]
    tokens = torch.randn(sum(lengths), 4, requires_grad=True)
    distance_query, distance_key = attention.project_distances(attention.distances).view(12, 2, 2, 2).unbind(1)
    expected = []
    for states in tokens.split(lengths):
        query, key, value = attention.project(states).view(-1, 3, 2, 2).unbind(1)
        logits = torch.zeros(len(states), len(states), 2)
        for i, j in itertools.product(range(len(states)), repeat=2):
            offset = j - i if mirrored else i - j
            terms = query[i] * key[j] + query[i] * distance_key[6 + i - j] + key[j] * distance_query[6 + offset]
            logits[i, j] = terms.sum(1) / math.sqrt(3 * 2)
        expected.append(attention.output(torch.einsum("ijh,jhd->ihd", logits.softmax(1), value).flatten(1)))
    found = attention(tokens, Packing.of(torch.tensor(lengths)))
    assert_same_with_gradients(found, torch.cat(expected), [tokens, *attention.parameters()])


def test_dropout_keeps_the_mean():
    dropped = Drop(0.3)(torch.ones(100_001))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7], rel=1e-4)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_with_dropout_is_pytorch_s_in_pieces_and_in_the_mean(causal, monkeypatch):
    monkeypatch.setattr(dropout, "CPU_ATTENTION_WEIGHTS", 100)
    parts = [torch.randn(5, 2, 4, 3, requires_grad=True) for _ in range(3)]
    real = None if causal else torch.arange(4) < torch.tensor([1, 4, 2, 3, 4])[:, None]
    expected = dropout.attention(*parts, real, 0, causal)
    assert_same_with_gradients(dropout.attention(*parts, real, 1e-9, causal), expected, parts)
    draws = torch.stack([seeded_as(seed, dropout.attention, *parts, real, 0.3, causal) for seed in range(300)])
    assert not torch.allclose(draws[0], expected, atol=0.2)
    torch.testing.assert_close(draws.mean(0), expected, atol=0.4, rtol=0)


def seeded_as(seed, function, *arguments):
    with stream(CPU, seed), torch.no_grad():
        return function(*arguments)


def test_the_catalogue_loss_is_cross_entropy():
    states, items = torch.randn(300, 5, requires_grad=True), torch.randn(9, 5, requires_grad=True)
    targets = torch.randint(9, (300,))
    expected = F.cross_entropy(states @ items.T, targets)
    assert_same_with_gradients(catalogue_loss(states, items, targets), expected, [states, items])


def test_each_view_picks_its_partner_from_all_the_others():
    views = torch.randn(6, 4)
    odds = (views @ views.T).exp()
    losses = [-(odds[row, (row + 3) % 6] / (odds[row].sum() - odds[row, row])).log() for row in range(6)]
    torch.testing.assert_close(contrast.view_contrast(views), torch.stack(losses).mean())


def test_cosine_contrasts_are_that_loss_on_scaled_unit_vectors(monkeypatch):
    monkeypatch.setattr(contrast, "CPU_SIMILARITIES", 200)
    first, second = (torch.randn(3, 5, 4, requires_grad=True) for _ in range(2))
    weights = torch.tensor([1, 0.5, 0.2])
    views = F.normalize(torch.cat([first, second], 1), dim=2) / math.sqrt(0.4)
    expected = weights @ torch.stack([contrast.view_contrast(each) for each in views])
    assert_same_with_gradients(contrast.cosine_contrasts(first, second, weights, 0.4), expected, [first, second])


def test_step_codes_alternate_sines_and_cosines():
    expected = [math.sin(7), math.cos(7), math.sin(0.07), math.cos(0.07)]
    assert interleaved_codes(8, 4)[7].tolist() == pytest.approx(expected)


def test_the_authors_schedules():
    assert math.sqrt(1 - unscaled_sqrt(1000)[0]) == pytest.approx(0.153, abs=5e-4)
    assert 1 - scaled_linear(1000)[0] == pytest.approx(1e-4)
    assert 1 - scaled_linear(1000)[-1] / scaled_linear(1000)[-2] == pytest.approx(0.02)
    for schedule, steps in itertools.product([unscaled_sqrt, scaled_linear], [2, 20, 9_999]):
        levels = torch.tensor([1, *schedule(steps), 0])
        assert (levels.diff() < 0).all()
