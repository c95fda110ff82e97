"""The Transformer that the sequential models share. It reads packed tokens, (tokens, width)."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn

from recommenders.layers.dense import xavier_linear
from recommenders.layers.dropout import Drop, attention
from recommenders.layers.gelu import TanhGELU
from recommenders.layers.packing import Packing
from recommenders.layers.segments import segment_softmax, segment_sum

INITIAL_DEVIATION = 0.02


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-12)


def initialise(module: nn.Module, mean: float = 0.0) -> None:
    """BERT's start for every linear map: small normal weights, and biases of zero."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, mean, INITIAL_DEVIATION)
            nn.init.zeros_(layer.bias)


def small_table(rows: int, width: int, mean: float = 0.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, width) * INITIAL_DEVIATION + mean)


class SelfAttention(nn.Module):
    """Multi-head attention within each packed sequence."""

    def __init__(self, width: int, heads: int, dropout: float, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.dropout, self.causal = heads, dropout, causal
        self.project = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor, packing: Packing, last_only: bool = False) -> Tensor:
        return self.from_projections(self.project(tokens), packing, last_only)

    def from_projections(self, projected: Tensor, packing: Packing, last_only: bool) -> Tensor:
        """``projected`` has each token's query, key and value, side by side."""
        projected = projected.view(len(projected), 3, self.heads, -1)
        return self.output.forward(packing.mix(projected, partial(self._mix, last_only), last_only).flatten(1))

    def _mix(self, last_only: bool, grid: Tensor, real: Tensor) -> Tensor:
        query, key, value = (part.transpose(1, 2) for part in grid.unbind(2))  # (sequences, heads, length, head width)
        return self.attend(query[:, :, -1:] if last_only else query, key, value, real).transpose(1, 2)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, real: Tensor) -> Tensor:
        # Empty cells come after the real ones, so a causal mask hides them too. A last token has no future to hide.
        causal = self.causal and query.shape[2] > 1
        return attention(query, key, value, None if causal else real, self.dropout * self.training, causal)


class RelativeAttention(SelfAttention):
    """DeBERTa's disentangled attention (He et al., 2021), in both directions and for every token.

    ``distances`` has a row for each offset from -n to n - 1, for sequences of up to n tokens. When token i attends to
    token j, DeBERTa's code reads the row of i - j for both position terms. Its paper has j - i for the
    position-to-content term, and ``mirrored`` chooses that.
    """

    def __init__(self, width: int, heads: int, dropout: float, distances: nn.Parameter, mirrored: bool) -> None:
        super().__init__(width, heads, dropout)
        self.distances, self.mirrored = distances, mirrored
        self.project_distances = nn.Linear(width, 2 * width)
        self.drop = Drop(dropout)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, real: Tensor) -> Tensor:
        length, middle = key.shape[2], len(self.distances) // 2
        projected = self.project_distances(self.drop(self.distances[middle - length : middle + length]))
        places = torch.arange(length, device=key.device)
        by_pair = projected.index_select(0, (places[:, None] - places + length).flatten())
        distance_query, distance_key = by_pair.view(length, length, 2, self.heads, -1).unbind(2)  # [i, j] is for i - j
        logits = (
            query @ key.mT
            + torch.einsum("shid,ijhd->shij", query, distance_key)
            + torch.einsum("shjd,ijhd->shij", key, distance_query.transpose(0, 1) if self.mirrored else distance_query)
        ) / math.sqrt(3 * key.shape[3])
        return self.drop.forward(torch.where(real[:, None, None], logits, -math.inf).softmax(3)) @ value


class PostNormBlock(nn.Module):
    """BERT's block."""

    def __init__(self, attention: SelfAttention, inner: int, dropout: float) -> None:
        super().__init__()
        width = attention.output.out_features
        self.attention = attention
        self.feed_forward = nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))
        self.attention_norm, self.feed_forward_norm = layer_norm(width), layer_norm(width)
        self.drop = Drop(dropout)
        initialise(self)

    def forward(self, tokens: Tensor, packing: Packing, last_only: bool) -> Tensor:
        attended = self.attention(tokens, packing, last_only)
        return self.after_attention(_wanted(tokens, packing, last_only), attended)

    def after_attention(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens + self.drop(attended))
        return self.feed_forward_norm.forward(tokens + self.drop(self.feed_forward(tokens)))


class PreNormBlock(nn.Module):
    """DiffuRec's block, which also has dropout inside its feed-forward layer and on its output."""

    def __init__(self, attention: SelfAttention, inner: int, dropout: float) -> None:
        super().__init__()
        width = attention.output.out_features
        self.attention = attention
        nn.init.xavier_normal_(attention.output.weight)
        self.feed_forward = nn.Sequential(
            xavier_linear(width, inner), TanhGELU(), Drop(dropout), xavier_linear(inner, width)
        )
        self.attention_norm, self.feed_forward_norm = layer_norm(width), layer_norm(width)
        self.drop = Drop(dropout)

    def forward(self, tokens: Tensor, packing: Packing, last_only: bool) -> Tensor:
        attended = self.attention(self.attention_norm(tokens), packing, last_only)
        tokens = _wanted(tokens, packing, last_only) + self.drop(attended)
        return self.drop.forward(tokens + self.drop(self.feed_forward(self.feed_forward_norm(tokens))))


class SASRecBlock(nn.Module):
    """SASRec's own block. Only its queries are normalised, and each residual path starts after the norm."""

    def __init__(self, attention: SelfAttention, dropout: float) -> None:
        super().__init__()
        width = attention.output.out_features
        self.attention = attention
        self.feed_forward = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), Drop(dropout), nn.Linear(width, width), Drop(dropout)
        )
        self.attention_norm, self.feed_forward_norm = layer_norm(width), layer_norm(width)
        initialise(self)
        nn.init.xavier_uniform_(attention.project.weight)

    def forward(self, tokens: Tensor, packing: Packing, last_only: bool) -> Tensor:
        normalised, project, width = self.attention_norm(tokens), self.attention.project, tokens.shape[1]
        queries = nn.functional.linear(normalised, project.weight[:width], project.bias[:width])
        keys_and_values = nn.functional.linear(tokens, project.weight[width:], project.bias[width:])
        attended = self.attention.from_projections(torch.cat([queries, keys_and_values], 1), packing, last_only)
        tokens = self.feed_forward_norm.forward(_wanted(normalised, packing, last_only) + attended)
        fed: Tensor = self.feed_forward(tokens)
        return tokens + fed


class Transformer(nn.Module):
    """A stack of blocks over packed tokens."""

    def __init__(self, blocks: Iterable[PostNormBlock | PreNormBlock | SASRecBlock]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, tokens: Tensor, packing: Packing, last_only: bool = False) -> Tensor:
        """A state for each token or, with ``last_only``, for each sequence's last: the final block does no others."""
        for depth, block in enumerate(self.blocks, start=1):
            tokens = block(tokens, packing, last_only and depth == len(self.blocks))
        return tokens


def with_new_last(causal: Transformer, tokens: Tensor, packing: Packing) -> Callable[[Tensor], Tensor]:
    """For scoring with causal post-norm blocks: the last states, as a function of each sequence's last token.

    No earlier token depends on the last, so their keys and values are computed once for all calls.
    """
    blocks = [block for block in causal.blocks if isinstance(block, PostNormBlock)]
    assert len(blocks) == len(causal.blocks)
    stored = []
    for block in blocks:
        stored.append(block.attention.project(tokens))
        if block is not blocks[-1]:
            tokens = block.after_attention(tokens, block.attention.from_projections(stored[-1], packing, False))

    def last_states(last: Tensor) -> Tensor:
        for block, projected in zip(blocks, stored, strict=True):
            heads, count = block.attention.heads, len(packing)
            projected.index_copy_(0, packing.last, block.attention.project(last))
            query, key, value = projected.view(packing.tokens, 3, heads, -1).unbind(1)
            logits = (packing.spread(query[packing.last]) * key).sum(2) / math.sqrt(key.shape[2])  # (tokens, heads)
            weights = segment_softmax(logits, packing.rows, count)[:, :, None]
            attended = segment_sum((weights * value).flatten(1), packing.rows, count)
            last = block.after_attention(last, block.attention.output(attended))
        return last

    return last_states


def _wanted(tokens: Tensor, packing: Packing, last_only: bool) -> Tensor:
    return tokens.index_select(0, packing.last) if last_only else tokens
