"""The contract's own checks can fail, and the harness treats all models alike."""

import re

import pytest

from harness.contract.trainings import followed_by, leaves_alone
from harness.evaluation.holdouts import validation_holdout
from recommenders.registry import MODELS, model_class
from recommenders.stages import SCORING
from tests.helpers import CPU, PAPER_S_FOURTEEN, ROOT, demo, lists


def test_the_harness_knows_no_model():
    names = "|".join(MODELS)
    classes = "|".join(model_class(name).__name__ for name in MODELS)
    mention = re.compile(rf"""["'](?:{names})["']|\b(?:{classes})\b""")
    sources = (ROOT / "harness").rglob("*.py")
    assert [(path.name, word) for path in sources for word in mention.findall(path.read_text())] == []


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
