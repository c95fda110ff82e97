"""Tables of user and item vectors."""

import torch
from torch import Tensor, nn

from recommenders.batches import Triples
from recommenders.inputs import TrainingData
from recommenders.layers.graphs import adjacency, layer_mean
from recommenders.layers.losses import penalised_bpr
from recommenders.stages import Scorer


class GraphEmbeddings(nn.Module):
    """LightGCN, or with no layers matrix factorisation: a table of users followed by items, trained with BPR."""

    def __init__(self, data: TrainingData, width: int, layers: int, initial_deviation: float) -> None:
        super().__init__()
        self.sizes, self.layers = [data.user_count, data.item_count], layers
        self.table = nn.Parameter(torch.randn(sum(self.sizes), width) * initial_deviation)
        self.graph = adjacency(*data.edges, data.user_count, data.item_count) if layers else None

    def nodes(self) -> Tensor:
        return self.table if self.graph is None else layer_mean(self.graph, self.table, self.layers)

    def loss(self, batch: Triples, l2: float) -> Tensor:
        """BPR, plus l2 / 2 times the squared norms of a triple's three rows of the table."""
        rows = batch.nodes(self.sizes[0])
        own = self.table.index_select(0, rows)
        if self.graph is None:
            return penalised_bpr(own, l2)
        return penalised_bpr(self.nodes().index_select(0, rows), 0) + own.square().sum() * (l2 / 2 / len(batch.users))

    def scorer(self) -> Scorer:
        return inner_products(*self.nodes().split_with_sizes(self.sizes))


def xavier_table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


def inner_products(users: Tensor, items: Tensor) -> Scorer:
    return lambda queries: users[queries.users] @ items.T
