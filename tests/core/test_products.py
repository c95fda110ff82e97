"""The products that go through OpenBLAS. The path is required here, so the tests hold on any processor."""

import pytest
import torch
import torch.nn.functional as F

from harness.training import products
from harness.training.devices import describe_device, using_threads
from harness.training.products import OPENBLAS, TORCH, fastest_products, requiring
from tests.helpers import CPU

CASES = {
    "plain": lambda a, b: a @ b,
    "transposed": lambda a, b: b.T @ a.T,
    "strided": lambda a, b: a[:, ::2] @ b[::2],
    "repeated rows": lambda a, b: a[:1].expand_as(a) @ b,
    "with itself": lambda a, b: a @ a.T,
    "linear": lambda a, b: F.linear(a, b.T, b[0]),
    "batched": lambda a, b: a.view(2, -1, a.shape[1]) @ b.expand(2, -1, -1).clone(),
    "accumulated": lambda a, b: (a[:, :1] * b[:1]).addmm_(a, b, alpha=2),
}


@pytest.fixture
def detours(monkeypatch):
    taken, product = [], products._product
    monkeypatch.setattr(products, "_product", lambda *pair: taken.append(1) or product(*pair))
    return taken


def with_gradients(case, dtype):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randn(shape, generator=generator).to(dtype).requires_grad_() for shape in [(160, 120), (120, 90)])
    result = case(a, b)
    return [result, *torch.autograd.grad(result.square().mean(), [a, b], materialize_grads=True)]


@pytest.mark.parametrize("name", CASES)
def test_products_and_their_gradients_equal_those_in_double_precision(name, detours):
    with requiring(OPENBLAS), fastest_products(CPU):
        found = with_gradients(CASES[name], torch.float32)
    assert detours
    for one, exact in zip(found, with_gradients(CASES[name], torch.float64), strict=True):
        torch.testing.assert_close(one.double(), exact, rtol=1e-4, atol=1e-4)


def test_other_types_small_products_and_mistakes_are_left_to_pytorch(detours):
    large = torch.ones(100, 100)
    with requiring(OPENBLAS), fastest_products(CPU):
        assert (large.double() @ large.double())[0, 0] == 100
        assert (large[:2] @ large)[0, 0] == 100
        assert torch.addmm(large * torch.nan, large, large, beta=0)[0, 0] == 100
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            large @ large[:99]
    assert not detours


def test_pytorch_is_as_it_was_afterwards_even_after_an_error(detours):
    large = torch.ones(100, 100)
    with pytest.raises(KeyError), requiring(OPENBLAS), fastest_products(CPU), fastest_products(CPU):
        {}[(large @ large).shape]
    assert (large @ large)[0, 0] == 100
    assert len(detours) == 1


def test_a_run_s_record_names_its_path():
    with requiring(OPENBLAS):
        assert describe_device(CPU)["products"] == OPENBLAS
    with using_threads(2):
        assert describe_device(CPU)["products"] == TORCH
