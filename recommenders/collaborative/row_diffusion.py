"""DiffRec's way to train and score, which its descendants keep while they change the network or the rows."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Self, TypeVar

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.batches import sparse_rows
from recommenders.diffusion.config import LinearVarianceConfig, require_within_steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.encoded_chain import EncodedChain
from recommenders.diffusion.process import Denoiser, Prediction
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import sample
from recommenders.diffusion.schedules import Schedule
from recommenders.diffusion.timesteps import ImportanceSampler
from recommenders.inputs import Histories, Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.losses import row_errors
from recommenders.layers.sparse import SparseMatrix
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import SCORING, Scorer


class RowDiffusionConfig(ControlConfig, LinearVarianceConfig):
    starts_from: ClassVar = "data"

    lr: PositiveFloat = 1e-4
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of all parameters."""
    prediction: Prediction = "x0"
    """Whether the network predicts the clean row or the noise. It is the authors' ``mean_type``."""
    start_step: NonNegativeInt = 0
    """The level to which the history is noised before scoring. Every reverse step is taken whatever it is. It is the
    authors' ``sampling_steps``."""

    @model_validator(mode="after")
    def _start_within_training(self) -> Self:
        require_within_steps("start_step", self.start_step, self.steps)
        return self


ConfigT = TypeVar("ConfigT", bound=RowDiffusionConfig)


def noise_weights(schedule: Schedule) -> Schedule:
    """DiffRec's weights on the error of a predicted noise. The first gives half the error of the implied x_0."""
    now, before = schedule[1:], schedule[:-1]
    later = (1 - now) / ((1 - before) ** 2 * now / before)
    return np.concatenate([[(1 - schedule[0]) / schedule[0] / 2], later])


class RowDiffusion(Recommender[ConfigT]):
    """Denoises a user's whole row. The scores are the end of a reverse process that starts from that row."""

    scenarios = COLLABORATIVE
    cold_start = ("users",)
    affects: ClassVar = dict.fromkeys(["inference_steps", "sampler", "start_step"], SCORING)

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self.process = config.process(config.prediction)
        self.importance = ImportanceSampler(self.process.steps)
        self.query_noise = QueryNoise(config.noise)
        weights = self.process.snr_weight
        if self.process.prediction == "noise":
            weights = weights.new_tensor(noise_weights(self.process.schedule))
        self.loss_weights = nn.Buffer(weights, persistent=False)

    def rows(self, histories: Histories) -> SparseMatrix:
        """x_0, for training and for scoring: (histories, items)."""
        return binary_rows(histories, self.data.item_count)

    def denoiser(self, rows: SparseMatrix) -> Denoiser:
        """The whole network, for the users with these clean rows."""
        raise NotImplementedError

    def encoded_chain(self) -> tuple[EncodedChain, Callable[[SparseMatrix], Denoiser]]:
        """The chain for the present weights, and the network's core for given clean rows."""
        raise NotImplementedError

    def weight_penalty(self) -> float:
        return self.config.l2

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[SparseMatrix]:
        return sparse_rows(data, batch_size, lambda histories, _: self.rows(histories))

    def errors(self, rows: SparseMatrix, timesteps: Tensor) -> Tensor:
        """Each row's mean squared error, after it is noised to its timestep."""
        noisy, target = self.process.corrupt(rows.dense(), timesteps)
        return row_errors(self.denoiser(rows)(noisy, timesteps), target)

    def loss(self, rows: SparseMatrix) -> Tensor:
        timesteps, importance = self.importance.draw(rows.shape[0])
        losses = self.loss_weights[timesteps] * self.errors(rows, timesteps)
        self.importance.record(timesteps, losses)
        return (importance * losses).mean()

    def score(self, queries: Queries) -> Tensor:
        """The plain form, in item space. Whatever the start's noise level, every reverse step is taken."""
        rows, noise = self.rows(queries.histories), self.query_noise.for_queries(queries)
        start_step = self.config.start_step
        start = self.process.noised(rows.dense(), start_step - 1, noise) if start_step else rows.dense()
        return sample(self.process.clean_estimator(self.denoiser(rows)), start, self.config.reverse_steps(), noise)

    def scorer(self) -> Scorer:
        if self.process.prediction == "noise":
            return self.score
        (chain, core), start_step = self.encoded_chain(), self.config.start_step

        def score(queries: Queries) -> Tensor:
            rows, noise = self.rows(queries.histories), self.query_noise.for_queries(queries)
            start = self.process.noised(rows.dense(), start_step - 1, noise) if start_step else rows
            return chain(core(rows), start @ chain.encode, noise)

        return score
