"""Small sequential models on hand-written histories."""

import torch

from harness.training.models import build_model
from recommenders.inputs import Queries, TrainingData
from recommenders.registry import model_class
from recommenders.sequential.batches import query_sequences
from tests.helpers import histories

ITEMS = 30
SEEN = [[3, 1, 4, 15, 9, 2, 6, 5, 8, 7, 20], [11, 12], [5], [], [21, 22, 23, 24, 25, 0], [9, 8, 7, 6], [1, 13, 14]]


def build(name, seen=SEEN, seed=0, **settings):
    """In evaluation mode, and with weights large enough for every path through the network to matter."""
    kind = model_class(name)
    config = kind.config_class.from_layers(kind.small_settings, {"hidden": 8, "history": 9}, settings)
    model = build_model(kind, config, TrainingData(ITEMS, histories(seen)), seed).eval()
    torch.manual_seed(seed)
    return disturbed(model)


@torch.no_grad()
def disturbed(module):
    for weight in module.parameters():
        weight.add_(0.3 * torch.randn_like(weight))
    return module


def queries(lists):
    return Queries(torch.arange(len(lists)), histories(lists))


@torch.no_grad()
def scored(model, lists):
    return model.scorer()(queries(lists))


def packed(lists):
    return query_sequences(histories(lists), ITEMS)


def unpack(values, layout):
    return [part.tolist() for part in values.split(layout.lengths.tolist())]


def whole_batch(model):
    (batch,) = model.examples(model.data, 10_000)
    return batch


def calls(module):
    """A list that gains the arguments of each call."""
    seen, forward = [], module.forward

    def recorded(*arguments, **options):
        seen.append(arguments)
        return forward(*arguments, **options)

    module.forward = recorded
    return seen


def differ(first, second):
    return not torch.allclose(first, second, atol=1e-4)
