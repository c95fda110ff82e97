"""The contract for the built-in models. Three files share the models out, so that several processes can."""

import itertools

import pytest

from harness.contract import Contract
from harness.evaluation.holdouts import training_data
from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, configure, space_file
from recommenders.registry import MODELS, model_class
from tests.helpers import CPU, demo

COLLABORATIVE = [name for name in MODELS if model_class(name).scenarios[0] == "cf"]
SEQUENTIAL = [name for name in MODELS if model_class(name).scenarios[0] == "sequential"]
OTHERS = [name for name in MODELS if name not in COLLABORATIVE + SEQUENTIAL]
SLOW_MODELS = ["diffuasr", "mcdrec"]  # even their shortest trainings take many times as long as most models'


def is_slow(name, scenario=None, axis=None, **_):
    """The quick set tries each model in its first scenario, and leaves the axes out."""
    if axis is not None or name in SLOW_MODELS:
        return True
    return scenario is not None and scenario != model_class(name).scenarios[0]


class BuiltInContract(Contract):
    @pytest.mark.slow
    def test_every_point_of_the_space_and_every_preset_is_valid(self, name):
        kind = model_class(name)
        data = training_data(demo(kind.scenarios[0]).visible, CPU)
        for dataset in ["unknown", *space_file(name).presets]:
            space = built_in_space(name, dataset, {})
            points = SearchSpace(space)
            for values in itertools.product(*space.axes.values()):
                point = dict(zip(space.axes, values, strict=True))
                if points.contains(space.reference | point):
                    config = kind.config_class.model_validate(space.reference | point)
                    kind.check(config, data)
                    assert config.model_dump(include=set(point)) == point
            assert points.grid
            assert space.reference == configure(name, dataset, space_file(name).watch).model_dump()
