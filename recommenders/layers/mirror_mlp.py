"""DiffRec's denoiser for rows of the interaction matrix."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from recommenders.diffusion.noise import Noise
from recommenders.diffusion.samplers import ReverseStep, sample
from recommenders.inputs import Histories
from recommenders.layers.sparse import SparseMatrix

TIME_WIDTH = 10


def time_code(timesteps: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """Cosines, then sines, at geometrically spaced frequencies: (batch,) -> (batch, width)."""
    half = width // 2
    frequencies = 10_000 ** (-torch.arange(half, dtype=dtype, device=timesteps.device) / half)
    angles = timesteps[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], dim=1)


class Affine(nn.Module):
    """x @ weight + bias, with Xavier-normal weights and biases from N(0, 0.001^2)."""

    def __init__(self, inputs: int, outputs: int, fan_in: int | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(_xavier(inputs, outputs, fan_in or inputs))
        self.bias = nn.Parameter(torch.randn(outputs) * 0.001)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)


class MirrorMLP(nn.Module):
    """A tanh network from [dropout(x); time code] back to x's space. Widths [a, b] give hidden layers b, a, b.

    The first layer is held as two blocks, so that no gradient is computed for x just to reach the time code.
    """

    def __init__(self, size: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        hidden = [*reversed(widths), *widths[1:]]
        self.dropout = dropout
        self.time = Affine(TIME_WIDTH, TIME_WIDTH)
        self.encode = nn.Parameter(_xavier(size, hidden[0], size + TIME_WIDTH))
        self.encode_time = Affine(TIME_WIDTH, hidden[0], size + TIME_WIDTH)
        self.middle = nn.ModuleList(Affine(inputs, outputs) for inputs, outputs in pairwise(hidden))
        self.decode = Affine(hidden[-1], size)

    def forward(self, noisy: Tensor, timesteps: Tensor) -> Tensor:
        if self.training and self.dropout:
            # A mask from uniform draws costs a quarter of F.dropout's on a CPU.
            encoded = torch.rand_like(noisy).ge_(self.dropout).mul_(noisy) @ self.encode / (1 - self.dropout)
        else:
            encoded = noisy @ self.encode
        return self.decode.forward(self._last_hidden(encoded, timesteps))

    def reverse_chain(self, steps: Sequence[ReverseStep], noise: Noise) -> Callable[[Histories], Tensor]:
        """The reverse process from clean binary rows, for the present weights and x0 prediction.

        A reverse step is linear in x, and the network sees x only through ``x @ encode``. So the chain runs exactly on
        that encoding, and visits item space once, at the end.
        """
        size = len(self.encode)
        recode_weight, recode_bias = self.decode.weight @ self.encode, self.decode.bias @ self.encode

        def encoded_estimate(encoded: Tensor, timesteps: Tensor) -> Tensor:
            return torch.addmm(recode_bias, self._last_hidden(encoded, timesteps), recode_weight)

        def encoded_noise(like: Tensor) -> Tensor:
            return noise(like.new_empty(len(like), size)) @ self.encode

        def run(histories: Histories) -> Tensor:
            rows, items = histories.pairs()
            start = SparseMatrix(rows, items, self.encode.new_ones(len(rows)), (len(histories), size)) @ self.encode
            encoded = sample(encoded_estimate, start, steps[:-1], encoded_noise)
            last = torch.full((len(encoded),), steps[-1].timestep, device=encoded.device)
            return self.decode.forward(self._last_hidden(encoded, last))

        return run

    def _last_hidden(self, encoded: Tensor, timesteps: Tensor) -> Tensor:
        time = self.time(time_code(timesteps, TIME_WIDTH, encoded.dtype))
        hidden = torch.tanh(encoded + self.encode_time(time))
        for layer in self.middle:
            hidden = torch.tanh(layer(hidden))
        return hidden


def _xavier(inputs: int, outputs: int, fan_in: int) -> Tensor:
    return torch.randn(inputs, outputs) * math.sqrt(2 / (fan_in + outputs))
