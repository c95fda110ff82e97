"""All that a user's own model or metric imports. Later releases keep these names; docs/own-models.md explains them."""

from recommenders.base import Recommender
from recommenders.batches import Pairs, Triples, UserRows, pairs, shuffled_users, triples, user_rows
from recommenders.config import GradientConfig, ModelConfig
from recommenders.diffusion.config import LinearBetaConfig, LinearVarianceConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import sample
from recommenders.errors import InputError
from recommenders.inputs import Histories, Queries, Ranking, TrainingData
from recommenders.stages import SCORING, After, Objective, OnLoss, OnValidation, Pass, Stage, Step

__all__ = [
    "SCORING", "After", "GradientConfig", "Histories", "InputError", "LinearBetaConfig", "LinearVarianceConfig",
    "ModelConfig", "Objective", "OnLoss", "OnValidation", "Pairs", "Pass", "Queries", "QueryNoise", "Ranking",
    "Recommender", "Stage", "Step", "TrainingData", "Triples", "UserRows", "pairs", "sample", "shuffled_users",
    "triples", "user_rows",
]  # fmt: skip
