"""Noise for scoring. A query's draws depend on the seed and on that query, never on who else is in the batch."""

import itertools

import torch
from torch import Tensor, nn

from recommenders.diffusion.noise import Noise, NoiseName, quantile_function
from recommenders.inputs import Queries

GOLDEN = 0x9E3779B97F4A7C15 - 2**64
ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
BITS = 23  # with a half added, a float32 still holds these exactly, so no draw is 0 or 1


class QueryNoise(nn.Module):
    """A counter-based generator. Its key comes from the seed and is stored with the weights."""

    def __init__(self, distribution: NoiseName) -> None:
        super().__init__()
        self.quantile = quantile_function(distribution)
        self.key = nn.Buffer(torch.randint(2**62, ()))

    def for_queries(self, queries: Queries, parts: Tensor | None = None) -> Noise:
        """A source whose every call makes the next draw, with one row for each query.

        A query is known by its user and the length of its history. Copies of one query draw alike, unless ``parts``
        numbers them.
        """
        keys = _scramble(_scramble(self.key + queries.users * GOLDEN) + queries.histories.lengths * GOLDEN)
        if parts is not None:
            keys = _scramble(keys + parts * GOLDEN)
        draws = itertools.count(1)

        def draw(like: Tensor) -> Tensor:
            starts = _scramble(keys + torch.full_like(keys, next(draws)) * GOLDEN)
            columns = torch.arange(like.shape[1:].numel(), device=like.device) * GOLDEN
            bits = _top_bits(_scramble(starts[:, None] + columns), BITS)
            return self.quantile(bits.to(like.dtype).add_(0.5).div_(2**BITS).view(like.shape))

        return draw


def _scramble(state: Tensor) -> Tensor:
    """SplitMix64's two multiplying rounds, in place. Products wrap round."""
    for shift, multiplier in ROUNDS:
        state.bitwise_xor_(_top_bits(state, 64 - shift)).mul_(multiplier)
    return state


def _top_bits(state: Tensor, count: int) -> Tensor:
    return (state >> (64 - count)).bitwise_and_(2**count - 1)
