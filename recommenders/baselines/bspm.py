"""BSPM: Choi et al., "Blurring-Sharpening Process Models for Collaborative Filtering", SIGIR 2023, arXiv 2211.09324.

With G the interaction matrix scaled by the square roots of its degrees, P = G'G blurs a user's row x over the item
graph. The ideal filter F projects it on G's ``rank`` leading right singular vectors, under the items' degrees D:

    blurred = x P + ideal_weight * x D^-1/2 V V' D^1/2.

The equation dy/dt = -y P then sharpens that for a time. With ``sharpening=0`` this is GF-CF: Shen et al., "How
Powerful is Graph Convolution for Recommendation?", CIKM 2021, arXiv 2108.07567.

It follows the authors' code (jeongwhanchoi/BSPM at c5cdcfa), except that an item without training rows scores 0. The
defaults are theirs for Gowalla, which has no validation rows. ``--preset gf-cf`` gives GF-CF.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.graphs import binary_rows
from recommenders.layers.spectrum import leading_spectrum, scaled_interactions, times_gram
from recommenders.scenarios import COLLABORATIVE
from recommenders.stages import SCORING, After, Stage, Step

ORDERS = {"euler": 1, "runge-kutta": 4}


class BSPMConfig(ModelConfig):
    rank: PositiveInt = 448
    """The number of singular vectors in the ideal filter. All other settings affect scoring alone."""
    ideal_weight: NonNegativeFloat = 0.2
    """The weight of the ideal filter."""
    sharpening: NonNegativeFloat = 2.5
    """How long the sharpening runs."""
    sharpening_steps: PositiveInt = 1
    """The number of the solver's steps in that time."""
    solver: Literal["euler", "runge-kutta"] = "runge-kutta"
    """The method that solves the sharpening."""
    merge: Literal["early", "late"] = "early"
    """``early`` sharpens the ideal filter's part too, and ``late`` adds it afterwards."""
    average: bool = False
    """Whether the score is the mean of all states of the sharpening, and not the last."""


class BSPM(Recommender[BSPMConfig]):
    """Blurs a user's row over the item graph and sharpens it again, with no training. GF-CF is a setting."""

    config_class = BSPMConfig
    scenarios = COLLABORATIVE
    cold_start = ("users",)
    deterministic = True
    small_settings: ClassVar = {"rank": 8}
    affects: ClassVar = {setting: SCORING for setting in BSPMConfig.model_fields if setting != "rank"}

    def __init__(self, config: BSPMConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.links = scaled_interactions(data, user_power=1 / 2, item_power=1 / 2)
        degrees = torch.bincount(self.links.columns, minlength=data.item_count)
        self.root_degrees = nn.Buffer(degrees.clamp(min=1).sqrt()[:, None], persistent=False)
        self.vectors = nn.Buffer(torch.zeros(data.item_count, min(config.rank, data.item_count, data.user_count)))

    @classmethod
    def memory_needed(cls, config: BSPMConfig, data: TrainingData) -> int:
        rank = min(config.rank, data.item_count, data.user_count)
        return 5 * 8 * rank * (data.item_count + data.user_count)  # the solver's vectors, in float64

    def stages(self) -> Sequence[Stage]:
        return [Stage("decompose", [Step(self.decompose)], After(1))]

    def decompose(self) -> None:
        self.vectors.copy_(leading_spectrum(self.links, self.vectors.shape[1])[1])

    def sharpened(self, state: Tensor) -> Tensor:
        """One step of the solver. For a linear equation it is the start of the exponential's series."""
        size, term = self.config.sharpening / self.config.sharpening_steps, state
        for order in range(1, ORDERS[self.config.solver] + 1):
            term = times_gram(term, self.links) * (-size / order)
            state = state + term
        return state

    def score(self, queries: Queries) -> Tensor:
        config, rows = self.config, binary_rows(queries.histories, self.data.item_count)
        blurred = times_gram(rows.dense(), self.links)
        ideal = config.ideal_weight * (rows @ (self.vectors / self.root_degrees)) @ (self.vectors * self.root_degrees).T
        if not config.sharpening:
            return blurred + ideal
        state, total = blurred + ideal if config.merge == "early" else blurred, blurred
        for _ in range(config.sharpening_steps):
            state = self.sharpened(state)
            total = total + state
        scores = total / (config.sharpening_steps + 1) if config.average else state
        return scores if config.merge == "early" else scores + ideal
