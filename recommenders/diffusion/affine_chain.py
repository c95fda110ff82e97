"""The whole reverse process of an affine denoiser, folded into one step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recommenders.diffusion.samplers import ReverseStep


class AffineChain:
    """For a network that estimates x_0 as ``state @ on_state + condition + offsets[step]``.

    Every reverse step is then affine, and so is the chain. From a Gaussian start and with Gaussian noise, its result is
    ``condition @ on_condition + offset + draw @ on_draw``, for one standard normal draw. That has exactly the chain's
    distribution. If the sampler adds no noise, the draw is the start, and the result is the chain's own.
    """

    def __init__(self, on_state: Tensor, offsets: Tensor, steps: Sequence[ReverseStep]) -> None:
        # From the last step back to the first, ``onwards`` maps the state after a step to the chain's result.
        onwards = torch.eye(len(on_state), dtype=on_state.dtype, device=on_state.device)
        self.on_condition, self.offset = torch.zeros_like(onwards), torch.zeros_like(offsets[0])
        covariance = torch.zeros_like(onwards)
        for (_, move), offset in zip(reversed(steps), offsets.flip(0), strict=True):
            self.on_condition.add_(onwards, alpha=move.estimate)
            self.offset.add_(offset @ onwards, alpha=move.estimate)
            if move.noise:
                covariance.addmm_(onwards.T, onwards, alpha=move.noise**2)
            onwards = torch.addmm(onwards, on_state, onwards, beta=move.state, alpha=move.estimate)
        noisy = any(move.noise for _, move in steps)
        self.on_draw = _square_root(covariance.addmm_(onwards.T, onwards)) if noisy else onwards

    def __call__(self, conditions: Tensor, draws: Tensor) -> Tensor:
        return torch.addmm(self.offset, conditions, self.on_condition).addmm_(draws, self.on_draw)


def _square_root(covariance: Tensor) -> Tensor:
    if not covariance.isfinite().all():  # the scores then show that the chain has diverged
        return covariance
    variances, axes = torch.linalg.eigh(covariance.double())
    root: Tensor = (axes * variances.clamp(min=0).sqrt()) @ axes.T
    return root.to(covariance.dtype)
