"""A small synthetic dataset, and models built on it, for testing their maths."""

import torch

from harness.training.models import build_model
from harness.training.seeds import stream
from recommenders.inputs import Queries, TrainingData
from recommenders.registry import model_class
from recommenders.stages import Step
from tests.helpers import CPU, histories


def small_data(users=14, items=11, modalities=("image", "text")):
    """The first user and the last item have no rows."""
    generator = torch.Generator().manual_seed(0)
    lengths = [0, *torch.randint(1, 7, (users - 1,), generator=generator).tolist()]
    seen = [torch.randperm(items - 1, generator=generator)[:length].tolist() for length in lengths]
    features = {name: torch.randn(items, 5 + n, generator=generator) for n, name in enumerate(modalities)}
    return TrainingData(items, histories(seen), features)


def build(name, data=None, seed=0, **settings):
    kind = model_class(name)
    return build_model(kind, kind.config_class.from_layers(settings), data or small_data(), seed)


def rows(model):
    return model.data.histories.dense(model.data.item_count)


@torch.no_grad()
def run_steps(model):
    """The parts of an epoch that need no gradients."""
    with stream(CPU, 0):
        for part in model.eval().stages()[-1].epoch:
            if isinstance(part, Step):
                part.run()
    return model


def everyone(model):
    return Queries(torch.arange(model.data.user_count), model.data.histories)


@torch.no_grad()
def scores(model):
    return model.eval().scorer()(everyone(model))


def seeded(function, *arguments):
    with stream(CPU, 1):
        return function(*arguments)


@torch.no_grad()
def shake(*parts):
    """Move every weight of these modules, or these tensors."""
    with stream(CPU, 2):
        for part in parts:
            for weight in [part] if isinstance(part, torch.Tensor) else part.parameters():
                weight.add_(torch.randn_like(weight) / 2)


def gradient_reaches(loss, weights):
    gradients = torch.autograd.grad(loss, list(weights), allow_unused=True, retain_graph=True)
    return any(gradient is not None and gradient.abs().max() > 1e-12 for gradient in gradients)


def mean_of_layers(matrix, users, items, layers):
    """LightGCN's propagation, densely."""
    links = matrix / (matrix.sum(1, keepdim=True) * matrix.sum(0)).clamp(min=1).sqrt()
    found = [(users, items)]
    for _ in range(layers):
        found.append((links @ found[-1][1], links.T @ found[-1][0]))
    return tuple(torch.stack(side).mean(0) for side in zip(*found, strict=True))
