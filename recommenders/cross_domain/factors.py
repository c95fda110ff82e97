"""The two matrix factorisations that every cross-domain model starts from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.batches import Triples, triples
from recommenders.config import ModelConfig
from recommenders.inputs import Domain, TrainingData
from recommenders.layers.embeddings import GraphEmbeddings, inner_products
from recommenders.stages import Objective, OnValidation, Pass, Scorer, Stage

INITIAL_DEVIATION = 0.01
PROBE_PENALTY = 0.1  # times the mean variance of a source coordinate


class FactorConfig(ModelConfig):
    hidden: PositiveInt = 10
    """The width of both domains' factors."""
    factor_lr: PositiveFloat = 0.01
    """Their learning rate."""
    factor_l2: NonNegativeFloat = 0.03
    """The weight of their penalty, as in ``bpr-mf``. The authors have none."""
    factor_batch_size: PositiveInt = 4096
    """Their batch size. The authors' are 128 to 512."""


@dataclass(frozen=True)
class Vectors:
    """One domain's frozen factors. A user with no training rows in it is zero."""

    users: Tensor
    items: Tensor


class Factorisation(nn.Module):
    """BPR-MF over the users who have training rows in one domain."""

    def __init__(self, domain: Domain, width: int) -> None:
        super().__init__()
        self.user_count, self.members = len(domain.histories), domain.histories.lengths.nonzero()[:, 0]
        self.data = TrainingData(domain.item_count, domain.histories[self.members])
        self.embeddings = GraphEmbeddings(self.data, width, 0, INITIAL_DEVIATION)

    def examples(self, _: TrainingData, batch_size: int) -> Iterator[Triples]:
        return triples(self.data, batch_size)

    def vectors(self) -> Vectors:
        users, items = self.embeddings.table.detach().split_with_sizes(self.embeddings.sizes)
        return Vectors(users.new_zeros(self.user_count, users.shape[1]).index_copy_(0, self.members, users), items)


class Factors(nn.Module):
    """Both domains' factors. They depend on the data, the seed and ``FactorConfig``, and not on the model."""

    def __init__(self, config: FactorConfig, data: TrainingData) -> None:
        super().__init__()
        assert data.source is not None
        self.config = config
        self.source = Factorisation(data.source, config.hidden)
        self.target = Factorisation(Domain(data.item_count, data.histories), config.hidden)
        self.shared_users = in_both_domains(data).nonzero()[:, 0]

    def stage(self) -> Stage:
        config, epoch = self.config, []
        for name, part in {"source": self.source, "target": self.target}.items():
            loss = partial(part.embeddings.loss, l2=config.factor_l2)
            objective = Objective(name, loss, [part.embeddings.table], config.factor_lr)
            epoch.append(Pass(part.examples, config.factor_batch_size, [objective]))
        return Stage("factors", epoch, OnValidation(scorer=self.probe), product=self)

    def probe(self) -> Scorer:
        """Validation users have no target vector, so the factors are judged through a ridge regression between them."""
        source, target = self.source.vectors(), self.target.vectors()
        inputs, outputs = source.users[self.shared_users], target.users[self.shared_users]
        centred = inputs - inputs.mean(0)
        matrix = ridge(centred, outputs, PROBE_PENALTY * float(centred.square().mean()))
        return inner_products(torch.addmm(outputs.mean(0), source.users - inputs.mean(0), matrix), target.items)


def in_both_domains(data: TrainingData) -> Tensor:
    """Whether each user has source rows and target training rows."""
    assert data.source is not None
    return (data.source.histories.lengths > 0) & (data.histories.lengths > 0)


def ridge(inputs: Tensor, outputs: Tensor, l2: float) -> Tensor:
    """The M that minimises the mean of |input @ M - output|^2, plus l2 |M|^2. Of several, the smallest."""
    scaled = inputs.double().T / len(inputs)
    gram = scaled @ inputs.double()
    gram.diagonal().add_(l2)
    matrix: Tensor = torch.linalg.pinv(gram, hermitian=True) @ (scaled @ outputs.double())
    return matrix.to(inputs.dtype)
