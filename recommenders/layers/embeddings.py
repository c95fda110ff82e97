"""Tables of user and item vectors."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommenders.batches import Triples
from recommenders.inputs import TrainingData
from recommenders.layers.graphs import adjacency, layer_mean, layer_sum
from recommenders.layers.losses import penalised_bpr
from recommenders.layers.sparse import SparseMatrix
from recommenders.stages import Scorer

CPU_SLAB = 64  # columns that go through all layers together, and meanwhile stay in cache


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
        if self.graph is None:
            return penalised_bpr(self.table.index_select(0, rows), l2)
        return cast(Tensor, _PropagatedBPR.apply(self.table, self.graph, self.layers, rows, l2))  # type: ignore[no-untyped-call]

    def scorer(self) -> Scorer:
        return inner_products(*self.nodes().split_with_sizes(self.sizes))


class _PropagatedBPR(torch.autograd.Function):
    """The loss of ``GraphEmbeddings``, a slab of columns at a time.

    The graph is symmetric, so a gradient is propagated as the vectors are. The penalty's goes into the same table.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, graph: SparseMatrix, layers: int, rows: Tensor, l2: float) -> Tensor:
        places = torch.arange(len(rows), device=rows.device)
        to_nodes = SparseMatrix(rows, places, table.new_ones(len(rows)), (len(table), len(rows)))
        penalties = to_nodes.row_sums() * (l2 / 2 / (len(rows) // 3))  # on each node's squared norm
        margins, vectors = table.new_zeros(len(rows) // 3, 1), []
        for slab in _slabs(table):
            users, positives, negatives = layer_sum(graph, slab, layers).index_select(0, rows).chunk(3)
            gaps = negatives - positives
            margins += (users * gaps).sum(1, keepdim=True)
            vectors += [users, gaps]
        margins /= (layers + 1) ** 2  # both sides of a product are means over the layers
        ctx.save_for_backward(table, penalties, margins, *vectors)
        ctx.graph, ctx.layers, ctx.to_nodes = graph, layers, to_nodes
        squares: Tensor = torch.linalg.vector_norm(table, dim=1).square_()
        return F.softplus(margins).mean() + (penalties * squares).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        table, penalties, margins, *vectors = ctx.saved_tensors
        slopes = margins.sigmoid() * (gradient / len(margins) / (ctx.layers + 1) ** 2)
        result, decays = torch.empty_like(table), 2 * gradient * penalties[:, None]
        for out, slab, users, gaps in zip(_slabs(result), _slabs(table), vectors[::2], vectors[1::2], strict=True):
            pulls = slopes * users
            on_nodes = ctx.to_nodes @ torch.cat([slopes * gaps, -pulls, pulls])
            torch.addcmul(layer_sum(ctx.graph, on_nodes, ctx.layers), slab, decays, out=out)
        return result, None, None, None, None


def _slabs(table: Tensor) -> tuple[Tensor, ...]:
    return torch.split(table, CPU_SLAB if table.is_cpu else table.shape[1], dim=1)


def xavier_table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, width)))


def inner_products(users: Tensor, items: Tensor) -> Scorer:
    return lambda queries: users[queries.users] @ items.T
