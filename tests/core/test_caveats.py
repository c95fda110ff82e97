"""What weakens a row stands beside it in every format, and no "beats" rests on it. The results are synthetic."""

import pytest

from harness.reporting.documents import report_files, report_json
from harness.reporting.gathering import gather
from harness.workspace.layout import Workspace
from harness.workspace.records.sweeps import Range, ShippedSearch
from harness.workspace.suites import ReportStyle
from tests.core.stored_results import add_trials, seeds_by_users, store_final

STRONG, WEAK = seeds_by_users(0.2), seeds_by_users(0.1, rng_seed=1)
NARROW = ShippedSearch(trials=30, seconds=1000, validation=0.2, caveat="It is held at a fifth of its width.")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def reported(workspace, **style):
    report = gather(workspace, workspace.sweeps(), style=ReportStyle(**style))
    (split,) = report_json(report)["splits"]
    files = {name: content.decode() for name, content in report_files(report).items() if "/" not in name}
    return split, {result["name"]: result for result in split["results"]}, files


@pytest.mark.parametrize(
    ("leader_s_trials", "facts", "reason"),
    [
        (0, {"metric": "recall@20"}, "was tuned for Recall@20, and not for NDCG@20"),
        (9, {}, "had far fewer trials than DiffRec"),
        (0, {"row": {"shipped": NARROW}}, "It is held at a fifth of its width"),
        (0, {"popularity": 0.25}, "has learnt no more than popularity"),
    ],
)
def test_a_weakened_rival_is_marked_in_every_format_and_not_beaten(workspace, leader_s_trials, facts, reason):
    add_trials(store_final(workspace, "diffrec", STRONG), leader_s_trials)
    store_final(workspace, "bpr-mf", WEAK, **facts)
    split, rows, files = reported(workspace)
    assert " is ahead of the best baseline" in split["verdict"]
    assert reason in split["verdict"].partition("but that is unsettled, because BPR-MF")[2]
    assert not rows["diffrec"]["test"]["ndcg@20"]["star"]
    assert rows["diffrec"]["caveats"] == []
    for name in ("report.html", "report.md", "table.tex", "appendix.tex", "table.csv", "cells.csv"):
        assert reason in files[name], name
    (line,) = (line for line in files["table.tex"].splitlines() if line.startswith("BPR-MF"))
    assert line.count(r"\diamond") == 4


def test_many_quick_trials_are_no_small_budget(workspace):
    add_trials(store_final(workspace, "diffrec", STRONG), 9, seconds=1000)
    add_trials(store_final(workspace, "bpr-mf", WEAK), 9)
    assert " beats " in reported(workspace)[0]["verdict"]


def test_a_model_with_nothing_left_to_try_has_had_its_budget(workspace):
    add_trials(store_final(workspace, "diffrec", STRONG), 29)
    store_final(workspace, "popularity", WEAK[:1], metric="recall@20")
    add_trials(store_final(workspace, "ease", WEAK[1:2], axes={"l2": [10, 100, 500, 1000, 2000]}), 4)
    assert " beats " in reported(workspace)[0]["verdict"]


def test_a_leader_is_not_starred_in_the_metric_that_only_it_was_tuned_for(workspace):
    store_final(workspace, "diffrec", STRONG, metric="recall@20")
    store_final(workspace, "bpr-mf", WEAK)
    figures = reported(workspace)[1]["diffrec"]["test"]
    assert figures["ndcg@20"]["star"]
    assert not figures["recall@20"]["star"]


def test_a_winner_on_the_edge_of_its_range_is_named(workspace):
    axes = {"lr": Range(low=1e-5, high=1e-3, log=True), "hidden": [32, 64, 128], "batch_size": [512, 1024]}
    add_trials(store_final(workspace, "bpr-mf", WEAK, settings={"lr": 1e-3, "hidden": 64}, axes=axes), 3)
    _, rows, files = reported(workspace)
    assert rows["bpr-mf"]["edges"] == {"lr": "upper"}
    for name in ("report.html", "report.md", "details.tex", "appendix.tex"):
        assert "lr (upper)" in files[name], name


def test_a_pair_has_one_p_value_in_whichever_families_it_is(workspace):
    close = [seeds_by_users(level, seed_luck=0.004, rng_seed=n) for n, level in enumerate([0.2, 0.194, 0.193, 0.1])]
    store_final(workspace, "bpr-mf", close[0])
    store_final(workspace, "diffrec", close[1], row={"fixed": {}})
    control = {"row": {"name": "Control", "fixed": {"diffusion": False}}, "diffusion": False}
    store_final(workspace, "diffrec", close[2], settings={"diffusion": False}, **control)
    store_final(workspace, "lightgcn", close[3])
    split, rows, _ = reported(workspace, reference="diffrec")
    against = {one["name"]: one["p"] for one in split["reference"]["test"]["ndcg@20"]["against"]}
    assert 0.001 < against["bpr-mf"] < 1
    assert against["bpr-mf"] == rows["diffrec"]["test"]["ndcg@20"]["p"]
    assert against["Control"] == split["controls"][0]["p"]
    for verdict in (split["verdict"], split["reference"]["verdict"]):
        assert f"corrected p {against['bpr-mf']:.3f}" in verdict


def test_an_abandoned_sweep_is_charged_to_no_other_row(workspace):
    abandoned = store_final(workspace, "diffrec", STRONG, row={"fixed": {}}, axes={"steps": [2, 100]})
    add_trials(abandoned, 2)
    abandoned.final_record.unlink()
    control = {"row": {"name": "Control", "fixed": {"diffusion": False}}, "diffusion": False}
    store_final(workspace, "diffrec", WEAK, settings={"diffusion": False}, **control)
    _, rows, files = reported(workspace)
    assert rows["Control"]["trials"] == 1
    assert "2, 100" not in files["appendix.tex"]
    assert "DiffRec (no result) & 1 & 3 &" in files["details.tex"]
