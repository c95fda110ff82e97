"""The products that go through OpenBLAS. The path is required here, so the tests hold on any processor."""

import threading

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
    "tall, in tiles": lambda a, b: a.repeat(3, 1) @ b,
    "long inside, in tiles": lambda a, b: a.repeat(3, 1)[:, :100].T @ a.repeat(3, 1)[:, 20:] / 100,
    "outer": lambda a, b: a.reshape(-1, 1) @ b[:1] / 10,
    "under tanh": lambda a, b: (a @ b / 10).tanh() + (a @ b / 9).tanh_() + (a @ b / 8).T.tanh().T,
    "accumulated in a batch": lambda a, b: (a[None, :, :1] * b[:1]).baddbmm_(a[None], b[None], alpha=2),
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
@pytest.mark.parametrize("threads", [1, 2])
def test_products_and_their_gradients_equal_those_in_double_precision(name, threads, detours, monkeypatch):
    monkeypatch.setattr(products, "SMALL_SHARE", 1000)
    with using_threads(threads), requiring(OPENBLAS), fastest_products(CPU):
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


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.bfloat16, torch.float64])
def test_tanh_of_other_types_is_pytorch_s(dtype):
    values = (torch.arange(5000) % 3).to(dtype)
    with requiring(OPENBLAS), fastest_products(CPU):
        found = values.tanh()
    torch.testing.assert_close(found, values.tanh(), rtol=0, atol=0)


def test_jobs_run_side_by_side_and_an_error_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=60)
    products._on_torch_threads([meeting.wait, meeting.wait])
    with pytest.raises(ZeroDivisionError):
        products._on_torch_threads([lambda: None, lambda: 1 / 0])


def test_pytorch_is_as_it_was_afterwards_even_after_an_error(detours):
    large = torch.ones(100, 100)
    with pytest.raises(KeyError), requiring(OPENBLAS), fastest_products(CPU), fastest_products(CPU):
        {}[(large @ large).shape]
    assert (large @ large)[0, 0] == 100
    assert len(detours) == 1


def test_a_run_s_record_names_its_path():
    with requiring(OPENBLAS):
        assert describe_device(CPU)["products"] == OPENBLAS
    with using_threads(products.MOST_THREADS + 1):
        assert describe_device(CPU)["products"] == TORCH
