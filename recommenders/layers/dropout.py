"""Dropout, and attention with it. On a CPU, PyTorch's own spend most of their time drawing random numbers."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommenders.layers.hardware import waits_are_free

CPU_ATTENTION_WEIGHTS = 2**18  # at once, so that they stay in cache
SHORT_SOFTMAX = 16  # a last axis below this does not fill a vector register, and is many times as slow


def drop(values: Tensor, rate: float, training: bool) -> Tensor:
    if training and rate and waits_are_free(values):
        mask = _mask(values.shape, rate).to(values.dtype)
        return values * mask if values.requires_grad else mask.mul_(values)
    return F.dropout(values, rate, training)


def _mask(shape: torch.Size, rate: float) -> Tensor:
    """Each value gets 16 bits from NumPy's fastest generator, which PyTorch's seeds."""
    count, kept = shape.numel(), math.ceil((1 - rate) * 2**16)
    words = np.random.SFC64(int(torch.randint(2**62, (), device="cpu"))).random_raw((count + 3) // 4)
    keeps = words.view(np.int16)[:count] < kept - 2**15
    return torch.from_numpy(keeps.view(np.uint8)).view(shape).float().mul_(2**16 / kept)


class Drop(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return drop(values, self.p, self.training)


def attention(
    query: Tensor, key: Tensor, value: Tensor, real: Tensor | None, rate: float, causal: bool = False
) -> Tensor:
    """Over (sequences, heads, length, width). ``real`` marks the keys that count, and ``rate`` is the dropout."""
    mask = None if real is None else real[:, None, None]
    if not (rate and query.is_cpu):
        return F.scaled_dot_product_attention(query, key, value, mask, rate, is_causal=causal)
    length = key.shape[2]
    bias = query.new_full((length, length), -math.inf).triu(1) if causal else query.new_zeros(length)
    bias = bias if mask is None else torch.where(mask, bias, -math.inf)
    size = max(1, CPU_ATTENTION_WEIGHTS // (query.shape[1:3].numel() * length))
    inputs = query, key, value, bias.expand(len(query), 1, query.shape[2], length)
    if len(query) <= size:
        return _attend(*inputs, rate)
    parts = zip(*(torch.split(one, size) for one in inputs), strict=True)
    return torch.cat([_attend(q, k, v, b, rate) for q, k, v, b in parts])


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    products = torch.bmm(query.flatten(0, 1), key.flatten(0, 1).mT).view(*query.shape[:3], -1)
    logits = torch.add(bias, products, alpha=1 / math.sqrt(key.shape[3])).flatten(0, 1)
    short = key.shape[2] < SHORT_SOFTMAX
    weights = logits.movedim(2, 0).softmax(0).movedim(0, 2).contiguous() if short else logits.softmax(2)
    return torch.bmm(drop(weights, rate, True), value.flatten(0, 1)).view(*query.shape[:3], -1)
