"""Every built-in model meets the contract that ships for users' own."""

import itertools
import re

import pytest

from harness.contract import Contract
from harness.contract.trainings import followed_by, leaves_alone
from harness.evaluation.holdouts import training_data, validation_holdout
from harness.search.search_space import SearchSpace
from harness.search.spaces import built_in_space, configure, space_file
from recommenders.registry import MODELS, model_class
from recommenders.stages import SCORING
from tests.helpers import CPU, PAPER_S_FOURTEEN, ROOT, demo, lists


class TestBuiltIn(Contract):
    models = tuple(MODELS)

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

    def test_the_harness_does_not_know_the_model(self, name):
        mention = re.compile(rf"""["']{name}["']|\b{model_class(name).__name__}\b""")
        assert [path.name for path in (ROOT / "harness").rglob("*.py") if mention.search(path.read_text())] == []


@pytest.mark.parametrize(
    ("name", "setting", "stage"), [("diffmm", "inference_steps", SCORING), ("ddrm", "l2", "denoisers")]
)
def test_a_false_declaration_would_be_caught(name, setting, stage):
    assert setting not in model_class(name).affects
    assert not leaves_alone(name, setting, stage)


def test_the_paper_s_fourteen_and_seven_others_are_the_diffusion_models():
    others = {"seq-diffrec", "l-diffrec", "giffcf", "flowcf", "dreamrec", "preferdiff", "adrec"}
    assert {name for name in MODELS if model_class(name).uses_diffusion()} == {*PAPER_S_FOURTEEN, *others}


def test_a_model_that_reads_past_a_history_s_end_would_be_caught():
    queries = validation_holdout(demo("poi").visible, True, CPU).queries[:5]
    for item in (0, 1):
        histories = followed_by(queries, item).histories
        assert lists(histories) == lists(queries.histories)
        assert set(histories.items[histories.ends].tolist()) == {item}
