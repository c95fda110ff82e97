"""What the cross-domain models share: frozen factors, and a second stage that carries a user from one to the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.batches import triples
from recommenders.config import GradientConfig
from recommenders.cross_domain.factors import FactorConfig, Factors, in_both_domains
from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.layers.losses import bpr
from recommenders.memory import TRAINED_WEIGHT_BYTES
from recommenders.stages import Objective, OnValidation, Pass, Stage, Step

TRANSFER = "transfer"


class TransferConfig(FactorConfig, GradientConfig):
    """For a transfer that is trained by gradient descent."""

    batch_size: PositiveInt = 128
    """The number of target rows in a batch of the transfer, so active users weigh more."""
    l2: NonNegativeFloat = 0.0
    """The weight of a penalty on the squared norm of the transfer's weights."""


@dataclass(frozen=True)
class SharedRows:
    """Target rows of users who are in both domains, each with an item that its user has not trained on."""

    users: Tensor  # distinct, so that each is transferred once
    owners: Tensor  # (rows,): places in ``users``
    positives: Tensor
    negatives: Tensor

    def ranking_loss(self, transferred: Tensor, items: Tensor) -> Tensor:
        return bpr(transferred.index_select(0, self.owners), items[self.positives], items[self.negatives])


def shared_rows(data: TrainingData, batch_size: int) -> Iterator[SharedRows]:
    histories = data.histories
    shared = replace(histories, ends=torch.where(in_both_domains(data), histories.ends, histories.starts))
    batches = []  # all before the first step, since finding the distinct users waits for the device
    for batch in triples(TrainingData(data.item_count, shared), batch_size):
        users, owners = torch.unique(batch.users, return_inverse=True)
        batches.append(SharedRows(users, owners, batch.positives, batch.negatives))
    return iter(batches)


def after_factors(config_class: type[FactorConfig]) -> dict[str, str]:
    """A model's ``affects``."""
    return {setting: TRANSFER for setting in config_class.model_fields if setting not in FactorConfig.model_fields}


ConfigT = TypeVar("ConfigT", bound=FactorConfig)


class CrossDomainRecommender(Recommender[ConfigT]):
    """A model writes ``transfer_stage`` and ``scorer``. Both read ``source`` and ``target``, after ``freeze``."""

    scenarios = ("cross-domain",)

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self.factors = Factors(config, data)  # before anything else is drawn, so that all models start alike

    @classmethod
    def check(cls, config: ConfigT, data: TrainingData) -> None:
        if data.source is None or not in_both_domains(data).any():
            raise InputError(
                f"{cls.__name__} learns from users with training rows in both domains, and there are none."
            )

    @classmethod
    def memory_needed(cls, config: ConfigT, data: TrainingData) -> int:
        rows = 2 * data.user_count + data.item_count + (data.source.item_count if data.source else 0)
        return (rows + 4 * config.hidden) * config.hidden * TRAINED_WEIGHT_BYTES

    def freeze(self) -> None:
        self.source, self.target = self.factors.source.vectors(), self.factors.target.vectors()

    def transfer_stage(self) -> Stage:
        raise NotImplementedError

    def gradient_stage(self, config: TransferConfig, objectives: Sequence[Objective]) -> Stage:
        epoch: list[Pass | Step] = [Step(self.freeze), Pass(shared_rows, config.batch_size, objectives)]
        return Stage(TRANSFER, epoch, OnValidation(config.check_every))

    def stages(self) -> Sequence[Stage]:
        return [self.factors.stage(), self.transfer_stage()]
