"""When a report gives a star or says "beats", on synthetic results."""

import numpy as np
import pytest

from harness.reporting.documents import report_json
from harness.reporting.gathering import gather
from harness.reporting.layout import result_tables
from harness.workspace.layout import Workspace
from tests.core.stored_results import DATA, seeds_by_users, store_final

STRONG, WEAK = seeds_by_users(0.2), seeds_by_users(0.1, rng_seed=1)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def reported(workspace, stars="both"):
    content = report_json(gather(workspace, workspace.sweeps(), stars))
    (split,) = content["splits"]
    figures = {result["model"]: result["test"]["ndcg@20"] for result in split["results"]}
    return figures, " ".join([split["verdict"], *content["notes"]])


def test_a_clear_lead_gets_the_star_and_beats(workspace):
    store_final(workspace, "diffrec", STRONG)
    store_final(workspace, "bpr-mf", WEAK)
    figures, text = reported(workspace)
    assert figures["diffrec"]["star"]
    assert figures["bpr-mf"]["p"] < 0.001
    assert " beats the best baseline" in text


def test_a_lead_that_lucky_seeds_explain_is_no_difference_and_no_equality(workspace):
    luck = np.array([[-0.02], [-0.01], [0], [0.01], [0.02]])
    store_final(workspace, "diffrec", seeds_by_users(0.21, seed_luck=0) + luck)
    store_final(workspace, "bpr-mf", seeds_by_users(0.2, seed_luck=0, rng_seed=1) - luck)
    figures, text = reported(workspace)
    rival = figures["bpr-mf"]
    assert rival["p_users"] < 0.001
    assert rival["p"] > 0.2
    assert rival["interval"][0] < 0 < rival["interval"][1]
    assert not figures["diffrec"]["star"]
    assert "cannot be told apart" in text
    assert f"a gap of {100 * rival['detectable']:.2f} or more" in text


@pytest.mark.parametrize("stars", ["both", "users"])
@pytest.mark.parametrize(("leader", "rival"), [(STRONG[:1], WEAK), (STRONG, WEAK[:1])])
def test_one_seed_of_a_random_model_gets_no_star_and_gives_none(workspace, leader, rival, stars):
    store_final(workspace, "diffrec", leader)
    store_final(workspace, "bpr-mf", rival)
    figures, text = reported(workspace, stars)
    assert not figures["diffrec"]["star"]
    assert figures["bpr-mf"]["p"] is None
    assert "needs a second seed" in text
    assert "beats" not in text


def test_two_deterministic_models_get_the_paired_test(workspace):
    store_final(workspace, "ease", STRONG[:1])
    store_final(workspace, "itemknn", STRONG[1:2] - 0.004)
    figures, _ = reported(workspace)
    assert figures["itemknn"]["p"] == pytest.approx(figures["itemknn"]["p_users"])


@pytest.mark.parametrize(
    ("facts", "command"),
    [({"converged": False}, "--seeds 5 --until-converged`"), ({"failed_seeds": [6]}, "--seeds 6`")],
)
@pytest.mark.parametrize(("leader", "rival"), [("diffrec", "bpr-mf"), ("bpr-mf", "diffrec")])
def test_a_rival_that_was_cut_short_or_lost_seeds_is_not_beaten(workspace, leader, rival, facts, command):
    store_final(workspace, leader, STRONG)
    sweep = store_final(workspace, rival, WEAK, **facts)
    figures, text = reported(workspace)
    assert figures[rival]["mean"] == pytest.approx(WEAK.mean())
    assert not figures[leader]["star"]
    assert "beats" not in text
    assert "loses to" not in text
    assert f"harness.final --sweep {sweep.path.name} {command}" in text


@pytest.mark.parametrize(
    ("other", "noted"),
    [([0.06, 0.06, 0.07, 0.1], True), ([0.06, 0.06, 0.07, 0.09], False), ([0.06, 0.06, 0.09, 0.1], False)],
    ids=["rose far later", "rose a little", "was ahead already"],
)
def test_a_seed_that_stopped_before_the_others_rose_is_named(workspace, other, noted):
    sweep = store_final(workspace, "bpr-mf", WEAK[:2])
    for seed, scores in [(1, [0.08, 0.06, 0.07]), (2, other)]:
        run = sweep.seed(0, seed).load()
        (last,) = run.curve
        run.curve = [
            last.model_copy(update={"number": number, "validation": {"ndcg@20": score}, "stop": None})
            for number, score in enumerate(scores, 1)
        ]
        run.curve[-1].stop = "patience"
        sweep.seed(0, seed).save(run)
    text = reported(workspace)[1]
    assert ("was stopped early in seed 1 at epoch 3, when" in text) == noted
    assert "seed 2" not in text


def test_a_baseline_that_was_cut_short_may_be_the_best_baseline(workspace):
    store_final(workspace, "diffrec", STRONG)
    store_final(workspace, "bpr-mf", WEAK)
    store_final(workspace, "lightgcn", WEAK - 0.05, converged=False)
    assert "beats" not in reported(workspace)[1]


@pytest.mark.parametrize(("facts", "star"), [({"converged": False}, True), ({"failed_seeds": [6]}, False)])
def test_a_leader_may_be_cut_short_but_may_not_lack_seeds(workspace, facts, star):
    store_final(workspace, "diffrec", STRONG, **facts)
    store_final(workspace, "bpr-mf", WEAK)
    assert reported(workspace)[0]["diffrec"]["star"] == star


def test_results_under_earlier_rules_are_left_out_and_not_beaten(workspace):
    store_final(workspace, "diffrec", STRONG)
    store_final(workspace, "bpr-mf", WEAK)
    store_final(workspace, "ease", STRONG[:1] + 0.1, evaluation=1)
    figures, text = reported(workspace)
    assert set(figures) == {"diffrec", "bpr-mf"}
    assert not figures["diffrec"]["star"]
    assert "beats" not in text
    assert "scores them again from their weights" in text


def test_every_table_names_an_accepted_leak(workspace):
    store_final(workspace, "ease", STRONG[:1], DATA.model_copy(update={"leaks": ["future"]}))
    (table,) = result_tables(gather(workspace, workspace.sweeps()))
    assert "trained on later events" in table.groups[0]
