"""DiffCDR: Xuan, "Diffusion Cross-domain Recommendation", arXiv 2402.02182.

A network learns the noise in users' target vectors, given their source vectors. To transfer a user, DPM-Solver runs
from the source vector under guidance, and a linear layer aligns the result with the target vectors and the task.

The authors' network has no activation, so the whole transfer is one affine map, and can express no more than ``emcdr``
with a bias. The solver amplifies small changes in the denoiser, which makes the validation curve jagged, and a higher
``lr`` makes that worse. The alignment layer learns from samples, so no setting affects scoring alone.

It departs from the authors' code (breezeyuner/DiffCDR at 367b127) in these ways:

- Theirs predicts ratings, and reports its best epoch on test. Here the task loss is BPR, and validation chooses.
- User vectors are standardised, by the training users of both domains.
- The two updates have an optimiser each.
- Training takes its noise levels from the solver's curve, so the two agree at any ``steps``.

The control calls the network once, on the source vector from which the solver would start. It learns to return the
target vector, since there is no noise to predict.
"""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.cross_domain.base import CrossDomainRecommender, SharedRows, TransferConfig, after_factors
from recommenders.diffusion.continuous import ContinuousConfig
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.dpm_solver import DPMSolver
from recommenders.diffusion.guidance import towards_condition, unconditional_rows
from recommenders.diffusion.timesteps import antithetic_timesteps
from recommenders.inputs import TrainingData
from recommenders.layers.dense import ddpm_time_code
from recommenders.stages import Objective, Scorer, Stage

CODE_WIDTH = 128
CLIP_NORM = 1.0

Map = Callable[[Tensor], Tensor]


class DiffCDRConfig(ControlConfig, TransferConfig, ContinuousConfig):
    starts_from: ClassVar = "data"

    inference_steps: PositiveInt | None = 30
    denoiser_width: PositiveInt = 128
    """The width of the denoiser's hidden layers."""
    activation: Literal["identity", "silu"] = "identity"
    """``identity`` is the authors' network, and ``silu`` is this project's variant."""
    guidance_scale: NonNegativeFloat = 0.1
    """The strength of the guidance. 0 is the unconditional prediction, and 1 the conditional one."""
    task_weight: NonNegativeFloat = 0.1
    """The weight of BPR, beside the smooth-L1 distance to the user's target vector."""


class Standard(NamedTuple):
    mean: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, vectors: Tensor) -> "Standard":
        deviation = vectors.std(0, correction=0)
        return cls(vectors.mean(0), deviation.masked_fill(deviation == 0, 1))

    def apply(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.deviation

    def undo(self, vectors: Tensor) -> Tensor:
        return torch.addcmul(self.mean, vectors, self.deviation)


def as_one_product(affine: Map, like: Tensor) -> Map:
    """An affine map of rows like these, recovered from its values at the basis vectors and at zero."""
    width = like.shape[1]
    values = affine(torch.eye(width + 1, width, dtype=like.dtype, device=like.device))
    matrix, offset = values[:-1] - values[-1], values[-1]
    return lambda rows: torch.addmm(offset, rows, matrix)


class Denoiser(nn.Module):
    """Predicts the noise from the sum of the state, a vector for the step and one for the source user."""

    def __init__(self, config: DiffCDRConfig) -> None:
        super().__init__()
        width, inner = config.hidden, config.denoiser_width
        activation = nn.SiLU() if config.activation == "silu" else nn.Identity()
        self.step, self.condition = nn.Linear(CODE_WIDTH, width), nn.Linear(width, width)
        self.layers = nn.Sequential(
            nn.Linear(width, inner), activation, nn.Linear(inner, inner), activation, nn.Linear(inner, width)
        )

    def step_vectors(self, timesteps: Tensor) -> Tensor:
        return self.step.forward(ddpm_time_code(timesteps, CODE_WIDTH, self.step.weight.dtype))


class DiffCDR(CrossDomainRecommender[DiffCDRConfig]):
    """Guided diffusion carries a user's source vector into the target domain."""

    config_class = DiffCDRConfig
    small_settings: ClassVar = {
        "hidden": 8, "factor_lr": 0.05, "factor_batch_size": 2048, "lr": 0.003, "batch_size": 400,
        "denoiser_width": 64, "inference_steps": 9, "task_weight": 4,
    }  # fmt: skip
    affects: ClassVar = after_factors(DiffCDRConfig)

    def __init__(self, config: DiffCDRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.denoiser = Denoiser(config)
        self.alignment = nn.Linear(config.hidden, config.hidden, bias=False)
        self.process = config.process("noise")
        self.solver = DPMSolver(config.schedule, config.network_calls())
        # Timestep k of training is the time (k + 1) / steps.
        timesteps = torch.tensor(self.solver.times * config.steps - 1, dtype=torch.get_default_dtype()).clamp(min=0)
        self.solver_timesteps = nn.Buffer(timesteps if config.diffusion else torch.zeros(1), persistent=False)

    def freeze(self) -> None:
        super().freeze()
        source, self.standard = (
            Standard.of(each.users[self.factors.shared_users]) for each in (self.source, self.target)
        )
        self.sources, self.targets = source.apply(self.source.users), self.standard.apply(self.target.users)

    def transfer_stage(self) -> Stage:
        config = self.config
        parts = [("denoiser", self.denoising_loss, self.denoiser), ("alignment", self.alignment_loss, self.alignment)]
        objectives = [
            Objective(name, loss, list(part.parameters()), config.lr, config.weight_decay, CLIP_NORM, l2=config.l2)
            for name, loss, part in parts
        ]
        return self.gradient_stage(config, objectives)

    def denoising_loss(self, batch: SharedRows) -> Tensor:
        denoiser, users = self.denoiser, batch.users[batch.owners]
        timesteps = antithetic_timesteps(len(users), self.process.steps, users.device)
        if self.config.diffusion:
            state, wanted = self.process.corrupt(self.targets[users], timesteps)
        else:
            state, wanted = self.sources[users], self.targets[users]
        conditions = denoiser.condition(self.sources[users])
        conditions = conditions.masked_fill(unconditional_rows(conditions), 0)
        return F.smooth_l1_loss(denoiser.layers(state + denoiser.step_vectors(timesteps) + conditions), wanted)

    def solve(self, sources: Tensor, layers: Map) -> Tensor:
        """From the source vectors themselves, not from noise."""
        steps, conditions = self.denoiser.step_vectors(self.solver_timesteps), self.denoiser.condition(sources)

        def predict(state: Tensor, call: int) -> Tensor:
            inputs = state + steps[call]
            return towards_condition(layers(inputs + conditions), layers(inputs), self.config.guidance_scale)

        return self.solver(predict, sources) if self.config.diffusion else predict(sources, 0)

    def sampler(self) -> Map:
        """Standardised source vectors -> samples. Without an activation, hidden + 1 solutions give all the others."""
        if self.config.activation != "identity":
            return lambda sources: self.solve(sources, self.denoiser.layers)
        layers = as_one_product(self.denoiser.layers, self.sources)
        return as_one_product(lambda sources: self.solve(sources, layers), self.sources)

    def alignment_loss(self, batch: SharedRows) -> Tensor:
        with torch.no_grad():
            samples = self.sampler()(self.sources[batch.users])
        aligned = self.alignment(samples)
        distance = F.smooth_l1_loss(aligned.index_select(0, batch.owners), self.targets[batch.users[batch.owners]])
        return distance + self.config.task_weight * batch.ranking_loss(self.standard.undo(aligned), self.target.items)

    def scorer(self) -> Scorer:
        self.freeze()
        sample, sources, standard, items = self.sampler(), self.sources, self.standard, self.target.items
        return lambda queries: standard.undo(self.alignment(sample(sources[queries.users]))) @ items.T
