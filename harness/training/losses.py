"""Checks what a loss has returned, and names its curves. Nothing here waits for the device."""

import inspect
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from numbers import Real
from pathlib import Path

import torch
from torch import Tensor

TOTAL = "loss"  # among a loss's parts, the one that is the whole


def loss_figures(name: str, returned: object, source: Callable[..., object]) -> tuple[Tensor, dict[str, Tensor]]:
    """The scalar to minimise, and the figures to log. ``source`` is the function that has ``returned`` the loss.

    Under the name "train", the parts {"rank": a, "kl": b} give train_loss, train_rank_loss and train_kl_loss.
    """
    given = returned if isinstance(returned, Mapping) else {TOTAL: returned}
    if not given:
        raise wrong_loss(source, "is an empty dict")
    parts = {part: _scalar(value, part, source) for part, value in given.items()}
    total = parts.pop(TOTAL) if TOTAL in parts else reduce(operator.add, parts.values())
    figures = {f"{name}_{str(part).removesuffix('_loss')}_loss": value.detach() for part, value in parts.items()}
    if len(figures) < len(parts):
        raise wrong_loss(source, "has two parts whose names differ only in _loss")
    return total, {f"{name}_loss": total.detach(), **figures}


def wrong_loss(source: Callable[..., object], problem: str) -> ValueError:
    """The ``source`` has returned by now, so no traceback would show it."""
    code = getattr(inspect.unwrap(source), "__code__", None)
    origin = f" from {code.co_name}() ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
    return ValueError(f"the loss{origin} {problem}")


def _scalar(value: object, part: str, source: Callable[..., object]) -> Tensor:
    if isinstance(value, Real):  # such as the 0 of a term that is switched off
        return torch.tensor(float(value), dtype=torch.float64, device="cpu")
    if isinstance(value, Tensor) and value.numel() == 1:
        return value.reshape(()) if value.ndim else value
    subject = "" if part == TOTAL else f"has a part '{part}' that "
    if isinstance(value, Tensor):
        raise wrong_loss(source, f"{subject}must be a scalar, but has the shape {tuple(value.shape)}. Take its mean")
    raise wrong_loss(source, f"{subject}must be a scalar tensor, or a dict of them, not {type(value).__name__}")
