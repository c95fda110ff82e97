"""All that a user's own model or metric imports. Later releases keep these names; docs/own-models.md explains them."""

from recommenders import models
from recommenders.base import Recommender
from recommenders.batches import Pairs, Triples, UserRows, pairs, shuffled_users, triples, user_rows
from recommenders.config import GradientConfig, ModelConfig
from recommenders.diffusion.config import LinearBetaConfig, LinearVarianceConfig
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import sample
from recommenders.errors import InputError
from recommenders.inputs import Histories, Queries, Ranking, TrainingData
from recommenders.layers.losses import catalogue_loss, pair_loss
from recommenders.layers.packing import Packing
from recommenders.layers.transformer import PostNormBlock, PreNormBlock, SelfAttention, Transformer
from recommenders.sequential.base import SequenceConfig, SequenceRecommender
from recommenders.sequential.batches import NextItems, Prefixes, Sequences, next_items, prefixes, query_sequences
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder
from recommenders.stages import SCORING, After, Objective, OnLoss, OnValidation, Pass, Stage, Step, Trainer

__all__ = [
    "SCORING", "After", "ControlConfig", "EncoderConfig", "GradientConfig", "Histories", "InputError", "ItemEncoder",
    "LinearBetaConfig", "LinearVarianceConfig",
    "ModelConfig", "NextItems", "Objective", "OnLoss", "OnValidation", "Packing", "Pairs",
    "Pass", "PostNormBlock", "PreNormBlock", "Prefixes", "Queries", "QueryNoise", "Ranking", "Recommender",
    "SelfAttention", "SequenceConfig", "SequenceRecommender", "Sequences", "Stage", "Step", "Trainer",
    "TrainingData", "Transformer", "Triples", "UserRows", "catalogue_loss", "models", "next_items", "pair_loss",
    "pairs", "prefixes", "query_sequences", "sample", "shuffled_users", "triples", "user_rows",
]  # fmt: skip
