"""CF-Diff: Hou, Park and Shin, "Collaborative Filtering Based on Diffusion Models: Unveiling the Potential of
High-Order Connectivity", SIGIR 2024, arXiv 2404.14240.

DiffRec with another denoiser. The noisy row and the user's multi-hop neighbourhood are encoded, each coordinate of an
encoding becomes a token, and the neighbourhood's tokens attend to the row's.

It departs from the authors' code (jackfrost168/CF_Diff at 7e30c30) in these ways:

- The default is their released two-hop variant, whose "second hop" is the user's own row weighted by popularity. They
  did not release the code for the third hop, so ``hops=3`` is a reconstruction.
- The presets for ML-1M have two hops too, and so are not their settings for that data. They use three hops and a width
  of 512, with 20 steps in their training script and 5 in their inference script. ``--set hops=3 --set hidden=512``
  comes nearest.
- Users are shuffled.
- In scoring, attention is interpolated from 16 Chebyshev nodes. A user whose series has not fallen below 2e-6 of its
  size is computed exactly.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.collaborative.row_diffusion import RowDiffusion, RowDiffusionConfig
from recommenders.diffusion.config import Steps
from recommenders.diffusion.encoded_chain import EncodedChain
from recommenders.diffusion.process import Denoiser
from recommenders.inputs import TrainingData
from recommenders.layers.dense import time_code
from recommenders.layers.dropout import attention, drop
from recommenders.layers.graphs import binary_rows
from recommenders.layers.hardware import waits_are_free
from recommenders.layers.interpolation import Interpolation
from recommenders.layers.mirror_mlp import TIME_WIDTH
from recommenders.layers.sparse import SparseMatrix
from recommenders.memory import autoencoder_bytes

TOKEN_WIDTH = 16
LAYERS = 2
FEWEST_INTERPOLATED_TOKENS = 100
CPU_SCORED_TOKENS = 2**14  # at once, so that they stay in cache
SCORED_TOKENS = 2**20
DROPOUT = 0.5  # of the encoded row, the attention weights and each layer's input


class Variant(NamedTuple):
    heads: int
    unit_length: bool  # along the token axis, for what attention returns
    dropout: float  # likewise
    gains: Sequence[float]  # for each hop
    shares: Sequence[float]  # of each hop's result


VARIANTS = {2: Variant(2, False, 0.8, [1.0], [1.0]), 3: Variant(4, True, 0.5, [0.15, 0.5], [0.9, 0.1])}


class CFDiffConfig(RowDiffusionConfig):
    batch_size: PositiveInt = 128
    steps: Steps = 20
    noise_scale: PositiveFloat = 0.01
    noise_min: NonNegativeFloat = 1e-3
    noise_max: PositiveFloat = 0.01
    hidden: PositiveInt = 650
    """The width of the encodings. Attention is over this many tokens and ten more, so its cost grows with the square,
    and the default calls for a GPU."""
    hops: Literal[2, 3] = 2
    """With 2, the condition is the user's own row, weighted by popularity. 3 adds the other items of the users who
    share one, with the authors' three-hop heads, gains and dropout."""
    hop_weight: NonNegativeFloat = 1.0
    """Multiplies the gains of the attention."""


class CrossAttention(nn.Module):
    """PyTorch's multi-head layer, with the cheaper dropout."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.layer = nn.MultiheadAttention(TOKEN_WIDTH, heads, batch_first=True)

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        layer = self.layer
        maps = zip((queries, tokens, tokens), layer.in_proj_weight.chunk(3), layer.in_proj_bias.chunk(3), strict=True)
        query, key, value = (torch.unflatten(F.linear(*one), 2, (layer.num_heads, -1)).transpose(1, 2) for one in maps)
        found = attention(query, key, value, None, DROPOUT * self.training)
        return layer.out_proj.forward(found.transpose(1, 2).flatten(2))


def _find(cross: nn.Module, lift: nn.Module, tokens: Tensor, rows: Tensor | slice, numbers: Tensor) -> Tensor:
    found: Tensor = cross(lift(numbers[..., None]), tokens[rows])
    return found


class CrossHopNetwork(nn.Module):
    def __init__(self, config: CFDiffConfig, item_count: int) -> None:
        super().__init__()
        self.variant, self.hop_weight = VARIANTS[config.hops], config.hop_weight
        self.encode = nn.Linear(item_count, config.hidden)  # shared by the row and its hops
        self.time = nn.Linear(TIME_WIDTH, TIME_WIDTH)
        self.lift_row = nn.Linear(1, TOKEN_WIDTH)
        self.lift_hops = nn.ModuleList(nn.Linear(1, TOKEN_WIDTH) for _ in self.variant.gains)
        self.attention = nn.ModuleList(CrossAttention(self.variant.heads) for _ in range(LAYERS))
        self.mix = nn.ModuleList(nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH) for _ in range(LAYERS))
        self.lower = nn.Linear(TOKEN_WIDTH, 1)
        self.decode = nn.Linear(config.hidden + TIME_WIDTH, item_count)

    def forward(self, hops: Sequence[Tensor], noisy: Tensor, timesteps: Tensor) -> Tensor:
        return self.decode.forward(self.core(hops, F.linear(noisy, self.encode.weight), timesteps))

    def core(self, hops: Sequence[Tensor], encoded: Tensor, timesteps: Tensor) -> Tensor:
        """From the encoded hops, and the row's encoding before its bias, to (batch, tokens)."""
        limit = CPU_SCORED_TOKENS if waits_are_free(encoded) else SCORED_TOKENS
        size = max(1, limit // encoded.shape[1])
        if self.training or len(encoded) <= size:
            return self._core(encoded, timesteps, *hops)
        return torch.cat([*map(self._core, *(torch.split(rows, size) for rows in (encoded, timesteps, *hops)))])

    def _core(self, encoded: Tensor, timesteps: Tensor, *hops: Tensor) -> Tensor:
        time = self.time(time_code(timesteps, TIME_WIDTH, encoded.dtype))
        row = drop(encoded + self.encode.bias, DROPOUT, self.training)
        tokens = self.lift_row(torch.cat([row, time], dim=1)[..., None])  # (batch, tokens, 16)
        results = [
            share * self._attend(lift, torch.cat([hop, time], dim=1), tokens, self.hop_weight * gain)
            for hop, lift, gain, share in zip(
                hops, self.lift_hops, self.variant.gains, self.variant.shares, strict=True
            )
        ]
        return torch.tanh(self.lower(sum(results[1:], results[0]))[..., 0])

    def _attend(self, lift: nn.Module, hop: Tensor, tokens: Tensor, gain: float) -> Tensor:
        """A query is the lift of one number of ``hop``, so what it finds is a smooth function of that number."""
        # Dropout would make that function rough, and few tokens are quicker to do exactly.
        cheap = not (self.training or torch.is_grad_enabled()) and hop.shape[1] >= FEWEST_INTERPOLATED_TOKENS
        interpolation = Interpolation(hop) if cheap else None
        for layer, (cross, mix) in enumerate(zip(self.attention, self.mix, strict=True)):
            tokens = tokens.tanh() if layer else tokens
            find = partial(_find, cross, lift, tokens)
            found = interpolation(find) if interpolation else find(slice(None), hop)
            found = F.normalize(found, dim=1) if self.variant.unit_length else found
            tokens = tokens + gain * drop(found, self.variant.dropout, self.training)
            tokens = mix(drop(tokens, DROPOUT, self.training))
        return tokens


class CFDiff(RowDiffusion[CFDiffConfig]):
    """DiffRec, with cross-attention from the user's multi-hop neighbourhood."""

    config_class = CFDiffConfig
    version = 2
    small_settings: ClassVar = {"hidden": 22, "steps": 3, "batch_size": 50, "lr": 0.01}

    def __init__(self, config: CFDiffConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.network = CrossHopNetwork(config, data.item_count)
        self.interactions = binary_rows(data.histories, data.item_count)
        degrees = torch.bincount(self.interactions.columns, minlength=data.item_count)
        self.popularity = nn.Buffer(degrees / data.user_count, persistent=False)

    @classmethod
    def memory_needed(cls, config: CFDiffConfig, data: TrainingData) -> int:
        maps = LAYERS * (config.hops - 1) * VARIANTS[config.hops].heads * min(config.batch_size, data.user_count)
        # A CPU has no fused attention with dropout, so the backward pass needs three float32 copies of each map.
        attention = 12 * maps * (config.hidden + TIME_WIDTH) ** 2 if data.device.type == "cpu" else 0
        return autoencoder_bytes(data, config.hidden, config.batch_size) + attention

    def hops(self, rows: SparseMatrix) -> list[Tensor]:
        """The conditions, each (batch, items). They are never noised."""
        own = rows.dense()
        hops = [own * self.popularity]
        if self.config.hops == 3:
            # The user's own training row is among the neighbours', but adds only to items that are then zeroed.
            neighbours = (self.interactions @ own.T).clamp_(max=1)  # (users, batch)
            hops.append(F.normalize((self.interactions.transposed @ neighbours).T * (1 - own), p=1))
        return hops

    def _encoded_hops(self, rows: SparseMatrix) -> list[Tensor]:
        return [self.network.encode(hop) for hop in self.hops(rows)]

    def denoiser(self, rows: SparseMatrix) -> Denoiser:
        return partial(self.network.forward, self._encoded_hops(rows))

    def encoded_chain(self) -> tuple[EncodedChain, Callable[[SparseMatrix], Denoiser]]:
        encode, decode = self.network.encode, self.network.decode
        chain = EncodedChain(encode.weight.T, decode.weight.T, decode.bias, self.config.reverse_steps())
        return chain, lambda rows: partial(self.network.core, self._encoded_hops(rows))
