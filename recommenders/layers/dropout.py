"""Dropout, and attention with it. On a CPU, PyTorch's own spend most of their time drawing random numbers."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommenders.layers.hardware import waits_are_free

CPU_ATTENTION_WEIGHTS = 2**18  # at once, so that they stay in cache


def drop(values: Tensor, rate: float, training: bool) -> Tensor:
    if training and rate and waits_are_free(values):
        return values * _mask(values.shape, rate).to(values.dtype)
    return F.dropout(values, rate, training)


def _mask(shape: torch.Size, rate: float) -> Tensor:
    """Each value gets 16 bits from NumPy's fastest generator, which PyTorch's seeds."""
    count, kept = shape.numel(), math.ceil((1 - rate) * 2**16)
    words = np.random.SFC64(int(torch.randint(2**62, (), device="cpu"))).random_raw((count + 3) // 4)
    draws = torch.from_numpy(words.view(np.int16)[:count]).view(shape).float()
    return draws.lt_(kept - 2**15).mul_(2**16 / kept)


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
    biases = bias.expand(len(query), 1, query.shape[2], length)
    parts = zip(*(torch.split(one, size) for one in (query / math.sqrt(key.shape[3]), key, value, biases)), strict=True)
    masked = causal or mask is not None
    return torch.cat([drop(_weights(q, k, b if masked else None), rate, True) @ v for q, k, v, b in parts])


def _weights(query: Tensor, key: Tensor, bias: Tensor | None) -> Tensor:
    logits = query @ key.mT
    return (logits if bias is None else logits + bias).softmax(3)
