"""PreferDiff: Liu et al., "Preference Diffusion for Recommendation", ICLR 2025, arXiv 2410.13117.

DreamRec's network, very wide, under another loss. Given a history, it should recover the next item's vector better than
it recovers the mean of the other targets in the batch. Errors are measured by cosine, and scoring takes DDIM's steps.

It follows the authors' code (lswhim/PreferDiff at fdf45b0) with their flags for the cosine loss and for trainable item
vectors. The network is told the step whose noise it is given, where theirs is told the next, and the reverse steps are
evenly spaced. Their figures are on a split by user.
"""

from typing import Annotated, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Share
from recommenders.diffusion.config import Beta, Steps
from recommenders.diffusion.samplers import SamplerName
from recommenders.diffusion.schedules import Schedule, SharedSchedule, linear_beta
from recommenders.inputs import TrainingData
from recommenders.sequential.batches import Prefixes
from recommenders.sequential.dreamrec import DreamRec, GuidedConfig


class PreferDiffConfig(GuidedConfig):
    lr: PositiveFloat = 1e-4
    hidden: Annotated[int, Field(ge=4, multiple_of=2)] = 3072
    """The width of the item vectors. The default makes over a hundred million weights, and calls for a GPU."""
    heads: PositiveInt = 2
    steps: Steps = 2000
    schedule: Literal["linear-beta", SharedSchedule] = "linear-beta"
    first_beta: Beta = 1e-4
    """The variance of the noise that the first step adds."""
    last_beta: Beta = 0.02
    """The variance of the noise that the last step adds."""
    sampler: SamplerName = "ddim"
    inference_steps: PositiveInt | None = 21
    guidance_scale: Annotated[float, Field(ge=-1)] = 4.0
    positive_weight: Share = 0.5
    """The weight of the target's own error, against the preference term. It is the authors' lambda."""
    sharpness: PositiveFloat = 5.0
    """The scale of the gap inside the preference term. It is the authors' gamma."""
    preference: Literal["batch", "row"] = "batch"
    """``batch`` compares the batch's mean errors, as the authors' code does. ``row`` compares each row's own."""

    def authors_schedule(self) -> Schedule:
        return linear_beta(self.steps, self.first_beta, self.last_beta)


class PreferDiff(DreamRec[PreferDiffConfig]):
    """DreamRec with a ranking loss on the errors of its denoiser."""

    config_class = PreferDiffConfig
    extra_residuals = True
    small_settings: ClassVar = {"hidden": 32, "history": 2, "inference_steps": 2, "guidance_scale": 0, "lr": 0.01}

    def __init__(self, config: PreferDiffConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        for layer in (self.encoder.query, self.encoder.key, self.encoder.value):
            nn.init.xavier_uniform_(layer.weight)
        for layer in (self.encoder.query, self.encoder.value):
            nn.init.zeros_(layer.bias)

    def loss(self, batch: Prefixes) -> Tensor:
        config, denoised = self.config, self.batch_denoiser(batch)
        targets = self.table.index_select(0, batch.targets)
        others = (targets.sum(0) - targets) / max(len(targets) - 1, 1)
        positive, negative = ((1 - F.cosine_similarity(denoised(clean), clean)).square() for clean in (targets, others))
        gaps = positive - negative
        preference = F.softplus(config.sharpness * (gaps.mean() if config.preference == "batch" else gaps)).mean()
        return torch.lerp(preference, positive.mean(), config.positive_weight)
