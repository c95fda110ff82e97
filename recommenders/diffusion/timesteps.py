"""Ways to draw the timesteps of a training batch, other than uniformly."""

import torch
from torch import Tensor, nn

KEPT_LOSSES = 10
UNIFORM_SHARE = 0.001


def antithetic_timesteps(count: int, steps: int, device: torch.device) -> Tensor:
    """Uniform draws followed by their mirror images, which lowers the variance of a batch's loss."""
    drawn = torch.randint(steps, (count // 2 + 1,), device=device)
    return torch.cat([drawn, steps - 1 - drawn])[:count]


class ImportanceSampler(nn.Module):
    """Draws a timestep in proportion to the root mean square of its last ten losses (Nichol and Dhariwal, 2021).

    Draws are uniform until every timestep has ten.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.losses = nn.Buffer(torch.zeros(steps, KEPT_LOSSES + 1))  # a ring a row; the spare column takes overflow
        self.seen = nn.Buffer(torch.zeros(steps, dtype=torch.long))

    def probabilities(self) -> Tensor:
        steps = len(self.seen)
        size = self.losses[:, :KEPT_LOSSES].double().square().mean(1).sqrt()
        weighted = (1 - UNIFORM_SHARE) * size / size.sum() + UNIFORM_SHARE / steps
        ready = (self.seen >= KEPT_LOSSES).all() & weighted.isfinite().all()  # the loop reports a diverged loss
        return torch.where(ready, weighted, 1 / steps).to(self.losses.dtype)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Timesteps, and the weights that make the mean of their losses an estimate of the uniform mean."""
        probabilities = self.probabilities()
        timesteps = torch.multinomial(probabilities, count, replacement=True)
        return timesteps, 1 / (len(probabilities) * probabilities[timesteps])

    def record(self, timesteps: Tensor, losses: Tensor) -> None:
        """Remember each row's loss, before the weight from ``draw``."""
        timesteps, order = timesteps.sort(stable=True)
        position = torch.arange(len(timesteps), device=timesteps.device)
        earlier = position - torch.searchsorted(timesteps, timesteps)
        later = torch.searchsorted(timesteps, timesteps, right=True) - position - 1
        slots = torch.where(later < KEPT_LOSSES, (self.seen[timesteps] + earlier) % KEPT_LOSSES, KEPT_LOSSES)
        self.losses[timesteps, slots] = losses.detach()[order]
        self.seen.index_add_(0, timesteps, torch.ones_like(timesteps))
