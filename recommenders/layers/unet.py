"""DDPM's U-Net with the four levels that MCDRec and DiffuASR give it."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommenders.layers.dense import ddpm_time_code
from recommenders.layers.dropout import Drop

GROUPS = 8  # of channels, in each norm
WIDENINGS = (1, 2, 2, 2)  # each level's channels, over the first's
BLOCKS = 2  # on each level going down; going up has one more
SIDE = 2 ** (len(WIDENINGS) - 1)  # the image's sides must be multiples of this


def _norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(GROUPS, width, eps=1e-6)


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _embedding(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.SiLU(), nn.Linear(outputs, outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(_norm(inputs), nn.SiLU(), _convolution(inputs, outputs))
        self.time = nn.Linear(time_width, outputs)
        self.second = nn.Sequential(_norm(outputs), nn.SiLU(), Drop(0.1), _convolution(outputs, outputs))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, image: Tensor, time: Tensor) -> Tensor:
        result: Tensor = self.shortcut(image) + self.second(self.first(image) + self.time(time)[:, :, None, None])
        return result


class SelfAttention(nn.Module):
    """One head over the pixels, added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.project, self.out = _norm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, image: Tensor) -> Tensor:
        queries, keys, values = self.project(self.norm(image).flatten(2).mT).chunk(3, dim=2)
        found: Tensor = self.out(F.scaled_dot_product_attention(queries, keys, values))
        return image + found.mT.reshape(image.shape)


class UNet(nn.Module):
    """(batch, channels, height, width) -> (batch, results, height, width). A condition is added to the time vector.

    ``width`` is the number of channels in the first and last layers, a multiple of 8. The default is both models'
    authors'. Each result is a linear map of the last layer, so a narrow one limits what the results can be.
    """

    def __init__(self, channels: int, results: int = 1, condition: int = 0, width: int = 8) -> None:
        super().__init__()
        widths, time_width = [width * widening for widening in WIDENINGS], 4 * width
        residual = partial(Residual, time_width=time_width)
        self.code_width = width
        self.time = _embedding(width, time_width)
        self.condition = _embedding(condition, time_width) if condition else None
        self.down = nn.ModuleList([_convolution(channels, width)])
        saved = [width]
        for level, outputs in enumerate(widths):
            if level:
                self.down.append(nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(width, width, 3, stride=2)))
                saved.append(width)
            for _ in range(BLOCKS):
                self.down.append(residual(width, outputs))
                saved.append(width := outputs)
        self.middle = nn.ModuleList([residual(width, width), SelfAttention(width), residual(width, width)])
        self.up = nn.ModuleList()
        for level, outputs in enumerate(reversed(widths)):
            if level:
                self.up.append(nn.Sequential(nn.Upsample(scale_factor=2), _convolution(width, width)))
            for _ in range(BLOCKS + 1):
                self.up.append(residual(width + saved.pop(), outputs))
                width = outputs
        self.head = nn.Sequential(_norm(width), nn.SiLU(), _convolution(width, results))

    def forward(self, image: Tensor, timesteps: Tensor, condition: Tensor | None = None) -> Tensor:
        time = self.time(ddpm_time_code(timesteps, self.code_width, image.dtype))
        time = F.silu(time if self.condition is None else time + self.condition(condition))
        saved = []
        for layer in self.down:
            image = layer(image, time) if isinstance(layer, Residual) else layer(image)
            saved.append(image)
        for layer in self.middle:
            image = layer(image, time) if isinstance(layer, Residual) else layer(image)
        for layer in self.up:
            image = layer(torch.cat([image, saved.pop()], dim=1), time) if isinstance(layer, Residual) else layer(image)
        result: Tensor = self.head(image)
        return result
