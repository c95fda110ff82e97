"""User-item graphs. Nodes are the users, followed by the items."""

import torch
from torch import Tensor

from recommenders.layers.sparse import SparseMatrix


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
    return SparseMatrix(graph.rows[kept], graph.columns[kept], graph.values[kept] / keep_rate, graph.shape)


def layer_sum(graph: SparseMatrix, nodes: Tensor, layers: int) -> Tensor:
    """The sum of graph^l @ nodes over l = 0..layers."""
    total = nodes
    for _ in range(layers):
        nodes = graph @ nodes
        total = total + nodes
    return total
