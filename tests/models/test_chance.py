"""On histories that are drawn at random nothing can be predicted, so a score above chance would be a leak."""

import math

import numpy as np
import pytest

from harness.evaluation.holdouts import final_holdout, training_data, validation_holdout
from harness.evaluation.ranking import evaluate
from harness.training.loop import Training
from harness.training.models import evaluate_model
from harness.training.rehearsals import finish
from harness.workspace.records.setups import Rules
from recommenders.registry import MODELS, model_class
from tests.helpers import CPU, prepare, write_csv
from tests.models.small import build

pytestmark = pytest.mark.slow

USERS, ITEMS, LENGTH = 2000, 60, 7
CHANCE = 20 / (ITEMS - (LENGTH - 1))  # of a hit among 20, with the user's earlier items hidden
MARGIN = 3.5 * math.sqrt(CHANCE * (1 - CHANCE) / USERS)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    generator = np.random.default_rng(0)
    rows = [
        (user, item, time) for user in range(USERS) for time, item in enumerate(generator.permutation(ITEMS)[:LENGTH])
    ]
    file = write_csv(tmp_path_factory.mktemp("random") / "events.csv", [("user", "item", "timestamp"), *rows])
    return prepare(file, scenario="sequential")


@pytest.mark.parametrize("name", [name for name in MODELS if "sequential" in model_class(name).scenarios])
def test_a_sequential_model_is_at_chance(name, dataset):
    model = build(name, training_data(dataset.visible, CPU), **model_class(name).small_settings)
    finish(Training(model, validation_holdout(dataset.visible, True, CPU), Rules(max_epochs=3), seed=0))
    assert evaluate_model(model, final_holdout(dataset, True, CPU), 0).means["hr@20"] == pytest.approx(
        CHANCE, abs=MARGIN
    )


def test_a_scorer_that_sees_one_answer_in_eight_would_be_caught(dataset):
    holdout = final_holdout(dataset, True, CPU)

    def leaking(queries):
        return holdout.relevant[queries.users].dense(ITEMS) * (queries.users % 8 == 0)[:, None]

    assert evaluate(leaking, holdout).means["hr@20"] > CHANCE + MARGIN
