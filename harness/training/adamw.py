"""AdamW's state, for PyTorch's fused update. Its optimiser class would make every worker import the compiler."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

Moments = tuple[Tensor, Tensor, Tensor]  # the gradient's mean and mean square, and the number of updates


class AdamW:
    def __init__(self, parameters: Sequence[nn.Parameter], weight_decay: float) -> None:
        self.parameters, self.weight_decay = parameters, weight_decay
        self.state: dict[int, Moments] = {}  # by position, for the parameters that have had a gradient

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Apply the gradients, and drop them."""
        weights: list[Tensor] = []
        gradients, moments = [], []
        for position, weight in enumerate(self.parameters):
            if weight.grad is not None:
                if position not in self.state:
                    count = weight.new_zeros((), dtype=torch.float32)
                    self.state[position] = torch.zeros_like(weight), torch.zeros_like(weight), count
                weights.append(weight)
                gradients.append(weight.grad)
                moments.append(self.state[position])
                weight.grad = None
        means, squares, counts = ([one[column] for one in moments] for column in range(3))
        adamw(
            weights, gradients, means, squares, [], counts, fused=True, amsgrad=False, maximize=False,
            beta1=0.9, beta2=0.999, eps=1e-8, lr=lr, weight_decay=self.weight_decay,
        )  # fmt: skip

    def load(self, state: dict[int, Moments]) -> None:
        for position, (mean, square, count) in state.items():
            device = self.parameters[position].device
            self.state[position] = mean.to(device), square.to(device), count.to(device)
