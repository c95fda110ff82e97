"""Mean ranks, wins and the tests across datasets. The results are synthetic."""

import pytest
from scipy import stats

from harness.console.reports import print_report
from harness.reporting.documents import report_files, report_json
from harness.reporting.gathering import gather
from harness.workspace.layout import Workspace
from harness.workspace.suites import ReportStyle
from tests.core.stored_results import DATA, seeds_by_users, store_final

USERS = seeds_by_users(0, seeds=1, users=20)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def data(number, **changes):
    return DATA.model_copy(update={"name": f"set{number}", "fingerprint": str(number) * 16} | changes)


def store(workspace, model, means, first=0, **facts):
    """A deterministic row with these means, on one dataset after another. Any gap between two rows is significant."""
    for number, mean in enumerate(means, first):
        store_final(workspace, model, USERS - USERS.mean() + mean, data(number), **facts)


def report_of(workspace, reference="ease"):
    return gather(workspace, workspace.sweeps(), style=ReportStyle(reference=reference, metrics=["ndcg@20"]))


def across(workspace, reference="ease"):
    (found,) = report_json(report_of(workspace, reference))["across"]
    return found, {one["name"]: one for one in found["against"]}


def record(tally):
    return [tally[key] for key in ("wins", "ties", "losses", "unsettled")]


def test_the_ranks_and_the_tests_are_scipy_s_on_relative_leads_with_holm_s_correction(workspace):
    ours = [0.9, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07]
    # It loses most in points on the first dataset, but least as a share.
    close, far = [0.99, 0.01, 0.016, 0.022, 0.03, 0.04, 0.05], [0.1, 0.001, 0.002, 0.003, 0.004, 0.005, 0.006]
    for model, means in {"ease": ours, "itemknn": close, "popularity": far}.items():
        store(workspace, model, means)
    found, against = across(workspace)
    assert found["mean_ranks"] == pytest.approx({"ease": 8 / 7, "itemknn": 13 / 7, "popularity": 3})
    assert found["friedman_p"] == pytest.approx(stats.friedmanchisquare(ours, close, far).pvalue)
    assert (record(against["itemknn"]), record(against["popularity"])) == ([6, 0, 1, 0], [7, 0, 0, 0])
    # Of the 128 ways to sign seven ranks, 2 are as one-sided as none against, and 4 as the smallest against.
    assert (against["popularity"]["p"], against["itemknn"]["p"]) == pytest.approx((2 * 2 / 128, 4 / 128))
    assert "EASE beats ItemKNN and Popularity." in found["verdict"]


@pytest.mark.parametrize(
    ("reference", "facts", "claim"),
    [
        ("itemknn", {}, "ItemKNN loses to EASE."),
        ("ease", {"converged": False}, "EASE is ahead of ItemKNN, but that is unsettled."),
    ],
)
def test_the_verdict_has_a_side_and_one_unsettled_dataset_unsettles_it(workspace, reference, facts, claim):
    store(workspace, "ease", [0.3] * 6)
    store(workspace, "itemknn", [0.2, 0.21, 0.22, 0.23, 0.24])
    store(workspace, "itemknn", [0.25], first=5, **facts)
    found, against = across(workspace, reference)
    (tally,) = against.values()
    assert (tally["p"], record(tally)) == (2 / 64, [5, 0, 0, 1] if facts else [0, 0, 6, 0])
    assert found["verdict"].endswith(claim)


def test_a_row_that_lacks_a_dataset_has_no_rank_and_moves_nobody_s(workspace, capsys):
    store(workspace, "ease", [0.3, 0.3])
    store(workspace, "itemknn", [0.2, 0.3])
    store(workspace, "popularity", [0.4])
    found, against = across(workspace)
    assert (found["mean_ranks"], found["friedman_p"]) == ({"ease": 1.25, "itemknn": 1.75, "popularity": None}, None)
    assert (record(against["itemknn"]), against["itemknn"]["ahead"]) == ([1, 1, 0, 0], 1)
    assert [against["popularity"][key] for key in ("datasets", "losses", "p")] == [1, 1, None]
    assert found["verdict"].endswith("too few for a significant lead across them, which takes 7.")

    files = report_files(report_of(workspace))
    print_report(report_of(workspace))
    texts = [files[name].decode() for name in ("report.html", "report.md", "table.tex", "table.csv")]
    for text in [*texts, capsys.readouterr().out]:
        assert all(part in text for part in ("1.25", "1 / 1 / 0", "n/a (on 1 of 2)"))


@pytest.mark.parametrize("twin", [{"fingerprint": "f" * 16}, {"name": "a copy"}])
def test_a_dataset_counts_once_and_no_score_chooses_its_split(workspace, twin):
    store(workspace, "ease", [0.2, 0.2], row={"at": 1})
    store(workspace, "itemknn", [0.3, 0.3])
    store_final(workspace, "ease", USERS + 0.5, data(0, **twin))
    store_final(workspace, "itemknn", USERS, data(0, **twin))
    found, against = across(workspace)
    assert [one["fingerprint"][0] for one in found["datasets"]] == ["0", "1"]
    assert record(against["itemknn"]) == [0, 0, 2, 0]


def test_protocols_are_pooled_until_a_dataset_has_two_and_scenarios_never(workspace):
    def add(number, **changes):
        for model, level in {"ease": 0.2, "itemknn": 0.1}.items():
            store_final(workspace, model, USERS + level, data(number, **changes))
        found = report_json(report_of(workspace, reference=None))["across"]
        return [[(one["name"], one["protocol"]) for one in group["datasets"]] for group in found]

    assert add(0) == add(1, scenario="sequential") == []
    assert add(2, protocol="eval4direc") == [[("set2", "eval4direc"), ("set0", "standard")]]
    assert add(2, fingerprint="f") == [[("set0", "standard"), ("set2", "standard")]]
