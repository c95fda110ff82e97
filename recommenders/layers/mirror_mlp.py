"""DiffRec's denoiser, which DiffMM and DDRM use too."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from recommenders.diffusion.encoded_chain import EncodedChain
from recommenders.diffusion.samplers import ReverseStep
from recommenders.layers.dense import Affine, time_code, xavier
from recommenders.layers.dropout import drop

TIME_WIDTH = 10

Activation = Literal["tanh", "relu", "sigmoid"]
IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh_, "relu": torch.relu_, "sigmoid": torch.sigmoid_}


class MirrorMLP(nn.Module):
    """A network from [dropout(x); time code; condition] back to x's space. Widths [a, b] give hidden layers b, a, b.

    The first layer is held as blocks, so that no gradient is computed for x just to reach the time code.
    """

    def __init__(
        self, size: int, widths: Sequence[int], dropout: float, activation: Activation = "tanh", condition: int = 0
    ) -> None:
        super().__init__()
        hidden, fan_in = [*reversed(widths), *widths[1:]], size + TIME_WIDTH + condition
        self.dropout, self.activate = dropout, IN_PLACE[activation]
        self.time = Affine(TIME_WIDTH, TIME_WIDTH)
        self.encode = nn.Parameter(xavier(size, hidden[0], fan_in))
        self.encode_time = Affine(TIME_WIDTH + condition, hidden[0], fan_in)
        self.middle = nn.ModuleList(Affine(inputs, outputs) for inputs, outputs in pairwise(hidden))
        self.decode = Affine(hidden[-1], size)

    def forward(self, noisy: Tensor, timesteps: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.decode.forward(self.last_hidden(noisy, timesteps, condition))

    def last_hidden(self, noisy: Tensor, timesteps: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.core(drop(noisy, self.dropout, self.training) @ self.encode, timesteps, condition)

    def core(self, encoded: Tensor, timesteps: Tensor, condition: Tensor | None = None) -> Tensor:
        """From ``x @ encode`` to the last hidden layer."""
        context = self.time(time_code(timesteps, TIME_WIDTH, encoded.dtype))
        if condition is not None:
            context = torch.cat([context, condition], dim=1)
        hidden = self.activate(self.encode_time(context).add_(encoded))
        for layer in self.middle:
            hidden = self.activate(layer(hidden))
        return hidden

    def reverse_chain(self, steps: Sequence[ReverseStep]) -> EncodedChain:
        return EncodedChain(self.encode, self.decode.weight, self.decode.bias, steps)
