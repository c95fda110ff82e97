"""The figures, the page and the terminal's report, on synthetic results."""

import csv
import io
import re
from itertools import pairwise

import pytest
from matplotlib.figure import Figure

from harness.console.reports import print_report
from harness.reporting.charts import ReportCharts
from harness.reporting.documents import report_files, write_report
from harness.reporting.drawing import rendered, use_log_x
from harness.reporting.figures import draw_sweep
from harness.reporting.gathering import gather
from harness.reporting.studies import study_name
from harness.workspace.analyses import Analysis, Panel, Series
from harness.workspace.layout import ANALYSIS_RECORD, Workspace
from harness.workspace.records.finals import SeedStats
from harness.workspace.suites import ReportStyle
from tests.core.stored_results import DATA, seeds_by_users, store_final

OURS, RIVAL = seeds_by_users(0.2, seeds=2, users=20), seeds_by_users(0.1, seeds=2, users=20, rng_seed=1)
LABEL = r"$\Ours$ <b>"


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    ours = store_final(workspace, "diffrec", OURS)
    store_final(workspace, "bpr-mf", RIVAL, converged=False)
    run = ours.seed(0, 1).load()
    run.curve.append(run.curve[0].model_copy(update={"number": 2}))
    ours.seed(0, 1).save(run)
    return workspace


def report_of(workspace, **style):
    return gather(workspace, workspace.sweeps(), style=ReportStyle(**style))


def study_of(workspace, models=("diffrec",), measure="Test NDCG@20 (%)", arguments=("--seeds=2",), trial=0):
    values = [SeedStats.of([0.1, 0.3], False), SeedStats.of([0.4], False), None]
    series = Series(label="DiffRec (T = 5)", values=values, seeds=2)
    panel = Panel(
        title="Steps", kind="lines", x_label="steps", y_label=measure, points=["1", "2", "5"], series=[series]
    )
    trials = {sweep.path.name: trial for sweep in workspace.sweeps() if sweep.record.setup.model in models}
    facts = {"data": DATA.label, "fingerprint": DATA.fingerprint, "notes": ["1 of DiffRec's 3 runs did not converge."]}
    return Analysis(study="steps", arguments=["steps", *arguments], trials=trials, panels=[panel], **facts)


def test_each_figure_fits_a_column_and_has_its_caption_its_labels_and_its_numbers(workspace):
    study_of(workspace).write(workspace.runs / "studies/earlier" / ANALYSIS_RECORD)
    report = report_of(workspace, labels={"diffrec": LABEL})
    files, charts = report_files(report), list(ReportCharts.of(report))
    assert [chart.name.partition("-")[0] for chart in charts] == ["ranking", "curves", "search", "steps"]
    page, numbers = files["report.html"].decode(), []
    for chart in charts:
        pdf, figure = files[f"figures/{chart.name}.pdf"], Figure()
        assert (b"/MediaBox [ 0 0 234 " in pdf, b"/CIDFontType2" in pdf, b"/Type3" in pdf) == (True, True, False)
        chart.draw(figure)
        assert not any([figure.texts, *(plot.get_title() or plot.get_legend() for plot in figure.axes)])
        assert f"{{figures/{chart.name}.pdf}}".encode() in files["figures.tex"]
        numbers.append(list(csv.DictReader(io.StringIO(files[f"figures/{chart.name}.csv"].decode("utf-8-sig")))))
    ranking, curves, _, steps = numbers
    assert [float(row["ndcg@20"]) for row in ranking] == pytest.approx([*OURS.mean(1), *RIVAL.mean(1)])
    assert [(row["row"], row["seed"], row["epoch"]) for row in curves] == [(LABEL, "1", "1"), (LABEL, "1", "2")]
    assert {row["row"] for row in steps} == {f"{LABEL} (T = 5)"}
    assert [(row["x"], row["seed"], row["value"]) for row in steps] == [
        ("1", "1", "0.1"),
        ("1", "2", "0.3"),
        ("2", "", "0.4"),
    ]
    assert f"1 of {LABEL}'s 3 runs" in charts[-1].caption

    linked = set(re.findall(r'href="(?!#|http)([^"]+)"', page))
    assert linked == {name for name in files if not name.endswith((".png", ".html"))}
    assert all(part in page for part in (r"\begin{tabular}", "Chosen configs on", "<code>python -m harness.final "))
    assert ("`" in page, LABEL in page) == (False, False)
    assert b"Run `python -m harness.final " in files["report.md"]


def test_a_figure_that_is_out_of_date_goes_but_not_from_the_user_s_folder(tmp_path):
    store_final(workspace := Workspace(tmp_path), "ease", OURS[:1])
    for folder, given in {workspace.report: None, tmp_path / "paper": tmp_path / "paper"}.items():
        (folder / "figures").mkdir(parents=True)
        (folder / "figures/old.pdf").touch()
        write_report(report_of(workspace), workspace, given)
        assert (folder / "figures/old.pdf").exists() == bool(given)


def test_only_the_same_question_gives_a_study_the_same_name(workspace):
    def name(**changes):
        return study_name(study_of(workspace, **changes), workspace.rows())

    assert name() == name(arguments=["--seeds=5"]) == name(trial=3)
    others = [{"models": ["diffrec", "bpr-mf"]}, {"measure": "Test HR@20 (%)"}, {"arguments": ["--values=1"]}]
    assert len({name(), name(measure="Validation NDCG@20 (%)"), *(name(**changes) for changes in others)}) == 5


@pytest.mark.parametrize("trial", [0, 7], ids=["standing", "of an earlier winner"])
def test_an_earlier_release_s_study_gives_way_to_the_same_one_made_since(workspace, trial):
    study_of(workspace, trial=trial).write(workspace.runs / "studies/z-earlier" / ANALYSIS_RECORD)
    assert any("study is left out" in note for note in report_of(workspace).notes) == bool(trial)
    again = study_of(workspace, arguments=["--seeds=5"])
    again.name = study_name(again, workspace.rows())
    again.write(workspace.runs / "studies" / again.name / ANALYSIS_RECORD)
    report = report_of(workspace)
    assert (report.notes, [study.arguments for study in report.shown_studies]) == ([], [again.arguments])


@pytest.mark.parametrize("span", [(0.03, 0.04), (0.02, 2.5), (2000, 150_000), (0.001, 1e6)])
def test_a_log_axis_has_plain_ticks_that_do_not_touch(span):
    def draw(figure):
        plot = figure.subplots()
        plot.plot(span, [10, 20])
        use_log_x(plot)
        figure.draw_without_rendering()
        low, high = plot.get_xlim()
        labels = [label for label in plot.get_xticklabels(which="both") if low <= label.get_position()[0] <= high]
        assert len(labels) > 1
        assert all(re.fullmatch(r"[\d.,]+", label.get_text()) for label in labels)
        assert not any(one.get_window_extent().overlaps(other.get_window_extent()) for one, other in pairwise(labels))

    rendered(draw, [])


def test_a_sweep_gets_no_picture_of_nothing(workspace, tmp_path):
    trials = workspace.sweeps()[0].trials()
    assert tmp_path / "importances.png" in draw_sweep(trials, {"lr": 0.7, "l2": 0.3}, tmp_path)
    drawn = draw_sweep(trials, {}, tmp_path)
    assert set(drawn) == set(tmp_path.glob("*.png")) == {tmp_path / "history.png", tmp_path / "front.png"}


def test_the_terminal_ends_on_the_table_and_one_verdict_and_keeps_the_warnings(workspace, capsys):
    print_report(report_of(workspace, reference="diffrec"))
    lines = [line for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert "‡ BPR-MF was cut short by a limit." in lines
    assert [line.split()[0] for line in lines[-4:]] == ["BPR-MF†", "DiffRec", "Improv.", "DiffRec"]
    assert f"is ahead of its best rival, BPR-MF: {100 * (OURS - RIVAL).mean():+.2f} in NDCG@20" in lines[-1]
    assert lines[-1].endswith("unsettled.")


@pytest.mark.parametrize(
    ("style", "order"),
    [
        ({}, ["bpr-mf", "diffrec", "Plain", "w/o"]),
        ({"groups": {"Ours": ["w/o", "diffrec"]}}, ["bpr-mf", "w/o", "diffrec", "Plain"]),
        ({"order": ["Plain"]}, ["Plain", "bpr-mf", "diffrec", "w/o"]),
    ],
)
def test_a_control_stands_below_its_model_unless_it_is_given_a_place(workspace, style, order):
    for name, fixed in {"Plain": {"diffusion": False}, "w/o": {"steps": 3}}.items():
        row = {"name": name, "fixed": fixed}
        store_final(workspace, "diffrec", RIVAL, row=row, settings=fixed, diffusion=name != "Plain")
    assert [result.row.name for result in report_of(workspace, **style).results] == order
