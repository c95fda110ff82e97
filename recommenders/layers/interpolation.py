"""Evaluates a smooth function of one number at many points, from its values at a few."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

NODES = 16
TOLERANCE = 2e-6  # of the last coefficients, as a share of the function's size; float32 itself rounds at 1e-7

# Given some rows and their points, (rows, points), it returns the values there, (rows, points, width).
RowFunction = Callable[[Tensor | slice, Tensor], Tensor]


class Interpolation:
    """Chebyshev interpolation over the span of each row of ``points``. Every row has a function of its own.

    A row whose series has not died away by its last terms is computed exactly instead. So the error stays near that of
    rounding, and no row's result depends on the others.
    """

    def __init__(self, points: Tensor) -> None:
        self.points = points
        low, high = points.aminmax(dim=1, keepdim=True)
        middle, radius = (low + high) / 2, (high - low) / 2
        orders = torch.arange(NODES, dtype=points.dtype, device=points.device)
        angles = (orders + 0.5) * math.pi / NODES
        self.nodes = middle + radius * angles.cos()
        self.to_coefficients = (orders[:, None] * angles).cos() * (orders[:, None].clamp(max=1) + 1) / NODES
        places = ((points - middle) / radius.clamp(min=torch.finfo(points.dtype).tiny)).clamp(-1, 1)
        self.polynomials = (places.acos()[:, :, None] * orders).cos()  # (rows, points, orders)

    def __call__(self, function: RowFunction) -> Tensor:
        at_nodes = function(slice(None), self.nodes)
        coefficients = self.to_coefficients @ at_nodes
        values = self.polynomials @ coefficients
        tails, sizes = coefficients[:, -3:].abs().amax((1, 2)), at_nodes.abs().amax((1, 2))
        if len(rough := (tails > TOLERANCE * sizes).nonzero()[:, 0]):
            values[rough] = function(rough, self.points[rough])
        return values
