"""The fast forms of the classical baselines give what dense ones do, ties included. The data is synthetic."""

import pytest
import torch
from scipy.sparse import csr_array
from torch.testing import assert_close

from harness.training.devices import using_threads
from recommenders.baselines import ease
from recommenders.errors import InputError
from recommenders.inputs import Histories, TrainingData
from recommenders.layers import hardware, neighbours
from recommenders.layers.neighbours import Divisor, Neighbours, times
from recommenders.layers.sparse import SparseMatrix
from tests.helpers import histories
from tests.models.small import build, rows, run_steps, scores


def interactions(seed):
    """Some items are popular, most are rare, and some have no user."""
    chances = 0.6 / torch.arange(1, 121) ** 0.9
    dense = (torch.rand(150, 120, generator=torch.Generator().manual_seed(seed)) < chances).float()
    users, items = dense.nonzero(as_tuple=True)
    return dense, SparseMatrix(users, items, dense[users, items], (150, 120))


@pytest.mark.parametrize("count", [1, 4, 500])
@pytest.mark.parametrize("seed", range(3))
def test_the_same_neighbours_are_kept(seed, count):
    dense, sparse = interactions(seed)
    expected, found = Neighbours(120, count), Neighbours(120, count)
    expected.keep((dense.T @ dense).fill_diagonal_(0).split(7))
    found.keep_product(sparse.transposed.to_scipy(), sparse.to_scipy(), Divisor())
    assert torch.equal(found.lengths, ((dense.T @ dense).fill_diagonal_(0) > 0).sum(1).clamp(max=count))
    assert torch.equal(found.matrix().dense(), expected.matrix().dense())


def test_the_padded_rows_of_earlier_releases_load():
    kept = Neighbours(3, 2)
    padded = {"columns": [[2, 1], [0, 2], [1, 0]], "values": [[0.5, 0.25], [1.0, 0], [0, 0]]}
    kept.load_state_dict({name: torch.tensor(table) for name, table in padded.items()})
    assert kept.matrix().dense().tolist() == [[0, 0.25, 0.5], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("hosts", [("cpu",), ()])
def test_both_forms_of_the_product_with_sparse_rows(hosts, monkeypatch):
    monkeypatch.setattr(hardware, "HOSTS", hosts)
    dense, sparse = interactions(0)
    assert torch.equal(times(sparse.transposed)(sparse), dense @ dense.T)


def sparse_data(users=300, items=200, count=900):
    generator = torch.Generator().manual_seed(0)
    owners = torch.randint(users, (count,), generator=generator).sort().values
    chosen = (torch.rand(count, generator=generator) ** 3 * items).long()
    return TrainingData(items, Histories.from_sorted(owners, chosen, users))


@pytest.mark.parametrize("hosts", [("cpu",), ()])
def test_eliminating_strangers_leaves_ease_as_it_is(hosts, monkeypatch):
    monkeypatch.setattr(hardware, "HOSTS", hosts)
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", 20_000)
    model = run_steps(build("ease", sparse_data(), l2=0.5))
    matrix = rows(model).double()
    strangers = matrix[:, ease._strangers(csr_array(matrix.T.numpy()))]
    assert strangers.sum(1).max() == 1
    assert strangers.any(0).sum() > 20
    inverse = torch.linalg.inv(matrix.T @ matrix + 0.5 * torch.eye(200))
    assert_close(model.weights, (-inverse / inverse.diagonal()).fill_diagonal_(0).float(), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", ["ease", "itemknn", "slim"])
def test_items_that_share_no_user_score_nothing(name):
    model = run_steps(build(name, TrainingData(40, histories([[item] for item in range(40)]))))
    assert not scores(model).any()


@pytest.mark.parametrize(("alpha", "l2", "scale"), [(0, 1, 1), (40, 100, 1), (140, 0.1, 1), (40, 100, 1e-25)])
@pytest.mark.parametrize("hosts", [("cpu",), ()])
def test_both_solvers_of_ials_are_exact_up_to_rounding(hosts, alpha, l2, scale, monkeypatch):
    monkeypatch.setattr(hardware, "HOSTS", hosts)
    model = build("ials", sparse_data(count=6000), hidden=16, alpha=alpha, l2=l2)
    found, matrix = model.solve(model.interactions, model.items.mul_(scale)), rows(model).double()
    items = model.items.double()
    systems = (items.T * (1 + alpha * matrix[:, None])) @ items + l2 * torch.eye(16)
    expected = torch.linalg.solve(systems, (1 + alpha) * matrix @ items)
    assert ((found - expected).norm(dim=1) / expected.norm(dim=1)).max() < 1e-5


@pytest.mark.parametrize(("name", "settings"), [("itemknn", {}), ("rp3beta", {"neighbours": 5}), ("slim", {"l2": 5})])
def test_more_threads_change_no_score(name, settings):
    data = sparse_data(items=1100, count=4000)
    expected = scores(run_steps(build(name, data, **settings)))
    with using_threads(3):
        assert torch.equal(scores(run_steps(build(name, data, **settings))), expected)
    assert expected.any()


@pytest.mark.parametrize(("lengths", "columns"), [([1, 0], [2]), ([1, 0], [-1]), ([2, 0], [1]), ([2, -1], [1])])
def test_stored_neighbours_that_point_outside_the_matrix_are_refused(lengths, columns):
    state = {"lengths": torch.tensor(lengths), "columns": torch.tensor(columns), "values": torch.ones(1)}
    with pytest.raises(InputError, match="damaged"):
        Neighbours(2, 1).load_state_dict(state)
