"""Lays results out as tables: Table 4's, the tests, the budgets and the configs."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from harness.durations import duration
from harness.evaluation.names import VISITS
from harness.reporting.cells import Cell
from harness.reporting.comparisons import TEST_NAMES
from harness.reporting.results import Results, Split, model_order
from harness.reporting.significance import LEVEL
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
from harness.reporting.verdicts import p_value
from harness.workspace.analyses import Analysis, Panel
from harness.workspace.records import EVALUATION_RULES, Spread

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


def result_tables(results: Results, most_columns: int = MOST_COLUMNS) -> Iterator[Table]:
    for (scenario, protocol), group in groupby(results.splits, key=lambda split: split.task):
        splits = list(group)
        metrics = results.metrics(splits[0])
        title, count = f"{SCENARIO_TITLES[scenario]}, {protocol} protocol", max(1, most_columns // len(metrics))
        for start in range(0, len(splits), count):
            shown = splits[start : start + count]
            yield _result_table(results, shown, metrics, title)
            for kind in VISITS if scenario == "poi" else ():
                yield _result_table(
                    results, shown, [f"{kind}/{name}" for name in metrics], f"{title}: {kind.replace('-', ' ')}s"
                )


def _result_table(results: Results, splits: Sequence[Split], metrics: Sequence[str], title: str) -> Table:
    cells = sorted((cell for split in splits for cell in split.cells), key=model_order)
    rows, published = [], False
    for model, first in {cell.model: cell for cell in cells}.items():
        name = Entry(results.title(first), "" if first.final.diffusion else BASELINE)
        rows.append([name, *(_entry(results, split, model, metric) for split in splits for metric in metrics)])
        theirs = [split.published.get(model, {}).get(metric) for split in splits for metric in metrics]
        if any(theirs):
            rows.append(entries(["(published)", *("" if value is None else number(value) for value in theirs)]))
            published = True
    header = ["Model", *map(metric_title, list(metrics) * len(splits))]
    return Table(title, header, rows, _caption(results, cells, published), [split.name for split in splits])


def _entry(results: Results, split: Split, model: str, metric: str) -> Entry:
    column = split.column(metric)
    cell = next((cell for cell in column.spreads if cell.model == model), None)
    if cell is None:
        return Entry("n/a")
    starred = results.stars is not None and column.starred(cell)
    place = column.place(cell) if column.comparisons else None
    return Entry(
        mean_and_deviation(column.spreads[cell]),
        marks=STAR * starred + NOT_CONVERGED * (not cell.final.converged),
        note=seed_note(len(cell.seeds), results.seeds_wanted(cell)),
        bold=place == 1,
        underlined=place == 2,
        link=cell.sweep.path.name,
    )


def _caption(results: Results, cells: Sequence[Cell], published: bool) -> str:
    seeds = max(map(results.seeds_wanted, cells))
    parts = [
        f"Test results in percent: mean ± standard deviation over {seeds} seeds."
        if seeds > 1
        else "Test results in percent, from one run each."
    ]
    if seeds > 1 and any(cell.deterministic for cell in cells):
        parts.append("A deterministic model ran once.")
    parts.append(f"The best is bold and the second underlined. {BASELINE} No diffusion.")
    if results.stars:
        parts.append(
            f"{STAR} Better than every other model in its column, by {TESTS[results.stars]} "
            f"(two-sided, p < {LEVEL} after Holm's correction)."
        )
    if not all(cell.final.converged for cell in cells):
        parts.append(f"{NOT_CONVERGED} Not converged: a limit ended training before early stopping did.")
    if results.evaluation < EVALUATION_RULES:
        parts.append(f"Scored under version {results.evaluation} of the evaluation rules.")
    if published:
        parts.append("Published figures are from Table 4 of Eval4DiRec, whose split can only be inferred.")
    return " ".join(parts)


def test_tables(results: Results) -> Iterator[Table]:
    for split in results.splits:
        column = split.headline
        rows = [
            entries(
                [
                    results.title(comparison.other),
                    number(comparison.difference),
                    " to ".join(map(number, comparison.interval)) if comparison.interval else "n/a",
                    "n/a" if comparison.detectable is None else number(comparison.detectable),
                    *map(p_value, comparison.p.values()),
                ]
            )
            for comparison in column.comparisons
        ]
        if rows:
            best = results.title(column.ranked[0])
            yield Table(
                f"{best} against the others on {split.label}, in {metric_title(column.metric)}",
                ["Against", "Lead (points)", "95% interval", "Could show", "p", "p, users only", "p, seeds only"],
                rows,
                f"The p-values are Holm-corrected. The intervals are over {TEST_NAMES[split.test]}, and are not. Could "
                "show: the lead that the test would find four times in five. A smaller one may well go unnoticed.",
            )


def budget_table(results: Results) -> Table:
    rows = []
    for split in results.splits:
        for cell in split.cells:
            budget, count = cell.budget, len(cell.seeds)
            search = [budget.sweeps, budget.trials, budget.pruned, budget.failed, duration(budget.seconds)]
            seeds = seed_note(count, results.seeds_wanted(cell)) or count
            rows.append(entries([split.label, results.title(cell), *search, seeds, budget.looks]))
    header = ["Data", "Model", "Sweeps", "Trials", "Pruned", "Failed", "Time", "Seeds", "Looks at test"]
    caption = (
        "Every sweep of a model on a split counts. Time is the trials' training and validation. A look is one "
        "evaluation of one trained model on the test rows, by a final, a study or a single run."
    )
    return Table("Tuning budgets", header, rows, caption, text_columns=2)


def config_table(results: Results) -> Table:
    rows = []
    for split in results.splits:
        for cell in split.cells:
            final = cell.final
            chosen = ", ".join(f"{axis}={setting(final.config[axis])}" for axis in cell.sweep.record.spec.axes)
            precision = final.setup.rules.precision
            chosen += "" if precision == "float32" else f" (trained in {precision})"
            where = [
                f"{cell.sweep.path.name}:{final.trial}",
                ", ".join(map(str, cell.seeds)),
                final.setup.data.fingerprint,
            ]
            rows.append(entries([split.label, results.title(cell), chosen, *where]))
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


def _study_entry(panel: Panel, value: Spread | None, seeds: int) -> Entry:
    if value is None:
        return Entry("n/a")
    if panel.digits:
        return Entry(f"{value.mean:.{panel.digits}g}")
    alone = len(value.values) == 1 and value.std == 0  # deterministic
    return Entry(mean_and_deviation(value, panel.percent), note="" if alone else seed_note(len(value.values), seeds))
