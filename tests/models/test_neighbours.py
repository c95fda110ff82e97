"""Sparse products keep the same neighbours as dense ones, ties included. The data is synthetic."""

import pytest
import torch

from recommenders.layers import hardware, neighbours
from recommenders.layers.neighbours import Neighbours, product_entries, times
from recommenders.layers.sparse import SparseMatrix


def interactions(seed):
    """Some items are popular enough for dense rows, most are rare, and some have no user."""
    chances = 0.6 / torch.arange(1, 121) ** 0.9
    dense = (torch.rand(150, 120, generator=torch.Generator().manual_seed(seed)) < chances).float()
    rows, columns = dense.nonzero(as_tuple=True)
    return dense, SparseMatrix(rows, columns, dense[rows, columns], (150, 120))


@pytest.mark.parametrize("count", [1, 4, 500])
@pytest.mark.parametrize("seed", range(3))
def test_the_same_neighbours_are_kept(seed, count, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", 400)
    dense, sparse = interactions(seed)
    expected, found = Neighbours(120, count), Neighbours(120, count)
    expected.keep(slice(0, 120), (dense.T @ dense).fill_diagonal_(0))
    blocks = list(product_entries(sparse.transposed, sparse))
    for block in blocks:
        found.keep_entries(*block)
    assert {values.shape[1] == 120 for _, _, values in blocks} == {True, False}
    assert torch.equal(found.matrix().dense(), expected.matrix().dense())


@pytest.mark.parametrize("hosts", [("cpu",), ()])
def test_both_forms_of_the_product_with_sparse_rows(hosts, monkeypatch):
    monkeypatch.setattr(hardware, "HOSTS", hosts)
    dense, sparse = interactions(0)
    assert torch.equal(times(sparse.transposed)(sparse), dense @ dense.T)
