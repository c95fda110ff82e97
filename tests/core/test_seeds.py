import random

import numpy as np
import pytest
import torch

from harness.training.seeds import derive, stream
from tests.core.scripted import Scripted, train
from tests.helpers import CPU


def draws():
    return {"python": random.random(), "numpy": np.random.rand(), "torch": torch.rand(()).item()}


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


class Drawing(Scripted):
    def count(self):
        super().count()
        return draws()


def test_a_model_s_draws_from_every_library_repeat_and_differ_between_epochs():
    def figures(callers_seed):
        seed_all(callers_seed)
        return [epoch.figures for epoch in train(Drawing([0.1, 0.1]), max_epochs=2)]

    first, second = figures(1)
    assert [first, second] == figures(2)
    assert len({*first.values(), *second.values()}) == 6


def test_the_caller_s_states_come_back_even_after_an_error():
    seed_all(1)
    expected = draws()
    seed_all(1)
    with pytest.raises(KeyError), stream(CPU, 0, "use"):
        draws()["no such library"]
    assert draws() == expected


def test_torch_draws_from_the_derived_seed_itself():
    """Stored runs repeat only as long as this holds."""
    generator = torch.Generator().manual_seed(derive(3, "use"))
    with stream(CPU, 3, "use"):
        assert torch.equal(torch.rand(5), torch.rand(5, generator=generator))
