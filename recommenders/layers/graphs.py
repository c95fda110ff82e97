"""User-item graphs. Nodes are the users, followed by the items."""

import torch
from torch import Tensor

from recommenders.inputs import Histories
from recommenders.layers.segments import segment_sum
from recommenders.layers.sparse import SparseMatrix


def binary_rows(histories: Histories, item_count: int) -> SparseMatrix:
    """These users' rows of the interaction matrix."""
    rows, items = histories.distinct_pairs(item_count)
    ones = torch.ones(len(rows), device=rows.device)
    return SparseMatrix(rows, items, ones, (len(histories), item_count), in_order=True)


def adjacency(
    users: Tensor, items: Tensor, user_count: int, item_count: int, weights: Tensor | None = None
) -> SparseMatrix:
    """D^-1/2 A D^-1/2 for distinct edges. Weights, if given, count in the degrees D, while A stays binary."""
    size = user_count + item_count
    rows, columns = torch.cat([users, items + user_count]), torch.cat([items + user_count, users])
    # A weighted bincount would do, but a GPU has no repeatable one.
    entries = torch.ones_like(rows) if weights is None else weights.repeat(2)
    scale = segment_sum(entries, rows, size).to(torch.get_default_dtype()).rsqrt()
    return SparseMatrix(rows, columns, scale[rows] * scale[columns], (size, size))


def draw_edges(users: Tensor, items: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """A share of the edges, drawn without replacement in proportion to (user's degree * item's degree)^-1/2."""
    degrees = torch.bincount(users)[users] * torch.bincount(items)[items]
    # The first to arrive, when each edge waits an exponential time at its own rate, are such a draw.
    waits = torch.empty(len(users), device=users.device).exponential_() * degrees.sqrt()
    kept = waits.topk(int(share * len(users)), largest=False).indices
    return users[kept], items[kept]


def looped_adjacency(users: Tensor, items: Tensor, user_count: int, item_count: int) -> SparseMatrix:
    """D^-1/2 (A + I) D^-1/2 for distinct edges, where D holds the degrees of A + I."""
    size = user_count + item_count
    loops = torch.arange(size, device=users.device)
    rows = torch.cat([users, items + user_count, loops])
    columns = torch.cat([items + user_count, users, loops])
    scale = torch.bincount(rows, minlength=size).to(torch.get_default_dtype()).rsqrt()
    return SparseMatrix(rows, columns, scale[rows] * scale[columns], (size, size))


def thinned(graph: SparseMatrix, kept: Tensor, keep_rate: float) -> SparseMatrix:
    """The entries that the mask keeps, scaled so that the expected matrix is unchanged."""
    values = graph.values[kept] / keep_rate
    return SparseMatrix(graph.rows[kept], graph.columns[kept], values, graph.shape, in_order=True)


def layer_sum(graph: SparseMatrix, nodes: Tensor, layers: int) -> Tensor:
    """The sum of graph^l @ nodes over l = 0..layers."""
    total = nodes = nodes.contiguous()
    for _ in range(layers):
        total = (graph @ total).add_(nodes)
    return total


def layer_mean(graph: SparseMatrix, nodes: Tensor, layers: int) -> Tensor:
    return layer_sum(graph, nodes, layers) / (layers + 1)
