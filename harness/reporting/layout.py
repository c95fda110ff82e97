"""Lays results out as tables: Table 4's, the tests, the budgets and the configs."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from harness.durations import duration
from harness.metric_names import VISITS
from harness.reporting.comparisons import TEST_NAMES
from harness.reporting.report import Report, Split, model_order
from harness.reporting.results import Result
from harness.reporting.significance import LEVEL
from harness.reporting.summary import p_value
from harness.reporting.tables import (
    BASELINE,
    NOT_CONVERGED,
    STAR,
    Entry,
    Table,
    entries,
    mean_and_deviation,
    metric_title,
    number,
    seed_note,
    setting,
)
from harness.workspace.analyses import Analysis, Panel
from harness.workspace.records import EVALUATION_RULES, SeedStats

MOST_COLUMNS = 12  # of figures, as in Table 4
SCENARIO_TITLES = {
    "cf": "Collaborative filtering",
    "sequential": "Sequential",
    "multimodal": "Multimodal",
    "poi": "Point of interest",
    "cross-domain": "Cross-domain",
}
TESTS = {
    "both": "a t-test over both users and seeds",
    "users": "a paired t-test over users on seed-averaged values",
    "seeds": "a paired t-test over seeds",
}


def result_tables(report: Report, most_columns: int = MOST_COLUMNS) -> Iterator[Table]:
    for (scenario, protocol), group in groupby(report.splits, key=lambda split: split.task):
        splits = list(group)
        metrics = report.metrics(splits[0])
        title, count = f"{SCENARIO_TITLES[scenario]}, {protocol} protocol", max(1, most_columns // len(metrics))
        for start in range(0, len(splits), count):
            shown = splits[start : start + count]
            yield _result_table(report, shown, metrics, title)
            for kind in VISITS if scenario == "poi" else ():
                yield _result_table(
                    report, shown, [f"{kind}/{name}" for name in metrics], f"{title}: {kind.replace('-', ' ')}s"
                )


def _result_table(report: Report, splits: Sequence[Split], metrics: Sequence[str], title: str) -> Table:
    results = sorted((result for split in splits for result in split.results), key=model_order)
    rows, published = [], False
    for model, first in {result.model: result for result in results}.items():
        name = Entry(report.title(first), "" if first.final.diffusion else BASELINE)
        rows.append([name, *(_entry(report, split, model, metric) for split in splits for metric in metrics)])
        theirs = [split.published.get(model, {}).get(metric) for split in splits for metric in metrics]
        if any(theirs):
            rows.append(entries(["(published)", *("" if value is None else number(value) for value in theirs)]))
            published = True
    header = ["Model", *map(metric_title, list(metrics) * len(splits))]
    return Table(title, header, rows, _caption(report, results, published), [split.name for split in splits])


def _entry(report: Report, split: Split, model: str, metric: str) -> Entry:
    column = split.column(metric)
    result = next((result for result in column.spreads if result.model == model), None)
    if result is None:
        return Entry("n/a")
    starred = report.stars is not None and column.starred(result)
    place = column.place(result) if column.comparisons else None
    return Entry(
        mean_and_deviation(column.spreads[result]),
        marks=STAR * starred + NOT_CONVERGED * (not result.final.converged),
        note=seed_note(len(result.seeds), report.seeds_wanted(result)),
        bold=place == 1,
        underlined=place == 2,
        link=result.sweep.path.name,
    )


def _caption(report: Report, results: Sequence[Result], published: bool) -> str:
    seeds = max(map(report.seeds_wanted, results))
    parts = [
        f"Test results in percent: mean ± standard deviation over {seeds} seeds."
        if seeds > 1
        else "Test results in percent, from one run each."
    ]
    if seeds > 1 and any(result.deterministic for result in results):
        parts.append("A deterministic model ran once.")
    parts.append(f"The best is bold and the second underlined. {BASELINE} No diffusion.")
    if report.stars:
        parts.append(
            f"{STAR} Better than every other model in its column, by {TESTS[report.stars]} "
            f"(two-sided, p < {LEVEL} after Holm's correction)."
        )
    if not all(result.final.converged for result in results):
        parts.append(f"{NOT_CONVERGED} Not converged: a limit ended training before early stopping did.")
    if report.evaluation < EVALUATION_RULES:
        parts.append(f"Scored under version {report.evaluation} of the evaluation rules.")
    if published:
        parts.append("Published figures are from Table 4 of Eval4DiRec, whose split can only be inferred.")
    return " ".join(parts)


def test_tables(report: Report) -> Iterator[Table]:
    for split in report.splits:
        column = split.headline
        rows = [
            entries(
                [
                    report.title(comparison.other),
                    number(comparison.difference),
                    " to ".join(map(number, comparison.interval)) if comparison.interval else "n/a",
                    "n/a" if comparison.detectable is None else number(comparison.detectable),
                    *map(p_value, comparison.p.values()),
                ]
            )
            for comparison in column.comparisons
        ]
        if rows:
            best = report.title(column.ranked[0])
            yield Table(
                f"{best} against the others on {split.label}, in {metric_title(column.metric)}",
                ["Against", "Lead (points)", "95% interval", "Could show", "p", "p, users only", "p, seeds only"],
                rows,
                f"The p-values are Holm-corrected. The intervals are over {TEST_NAMES[split.test]}, and are not. Could "
                "show: the lead that the test would find four times in five. A smaller one may well go unnoticed.",
            )


def budget_table(report: Report) -> Table:
    rows = []
    for split in report.splits:
        for result in split.results:
            effort, count = result.effort, len(result.seeds)
            search = [effort.sweeps, effort.trials, effort.pruned, effort.failed, duration(effort.seconds)]
            seeds = seed_note(count, report.seeds_wanted(result)) or count
            rows.append(entries([split.label, report.title(result), *search, seeds, effort.looks]))
    header = ["Data", "Model", "Sweeps", "Trials", "Pruned", "Failed", "Time", "Seeds", "Looks at test"]
    caption = (
        "Every sweep of a model on a split counts. Time is the trials' training and validation. A look is one "
        "evaluation of one trained model on the test rows, by a final, a study or a single run."
    )
    return Table("Tuning budgets", header, rows, caption, text_columns=2)


def config_table(report: Report) -> Table:
    rows = []
    for split in report.splits:
        for result in split.results:
            final = result.final
            chosen = ", ".join(f"{axis}={setting(final.config[axis])}" for axis in result.sweep.record.spec.axes)
            precision = final.setup.rules.precision
            chosen += "" if precision == "float32" else f" (trained in {precision})"
            where = [
                f"{result.sweep.path.name}:{final.trial}",
                ", ".join(map(str, result.seeds)),
                final.setup.data.fingerprint,
            ]
            rows.append(entries([split.label, report.title(result), chosen, *where]))
    header = ["Data", "Model", "Chosen on validation", "Sweep and trial", "Seeds", "Data fingerprint"]
    caption = "The whole config is final-config.yaml in the sweep's folder, which harness.train --config replays."
    return Table("Chosen configs", header, rows, caption, text_columns=len(header))


def study_tables(study: Analysis) -> Iterator[Table]:
    for panel in study.panels:
        rows = [
            [Entry(series.label), *(_study_entry(panel, value, series.seeds) for value in series.values)]
            for series in panel.series
        ]
        units = [f"{panel.y_label}, by {panel.x_label}."] if panel.x_label else []
        notes = [f"{series.label} {series.note}." for series in panel.series if series.note]
        caption = " ".join([*units, *notes, *(study.notes if panel is study.panels[-1] else [])])
        yield Table(f"{panel.title} on {study.data}", ["Model", *panel.points], rows, caption)


def _study_entry(panel: Panel, value: SeedStats | None, seeds: int) -> Entry:
    if value is None:
        return Entry("n/a")
    if panel.digits:
        return Entry(f"{value.mean:.{panel.digits}g}")
    alone = len(value.values) == 1 and value.std == 0  # deterministic
    return Entry(mean_and_deviation(value, panel.percent), note="" if alone else seed_note(len(value.values), seeds))
