"""Lays results out as tables: Table 4's, the tests, the budgets and the configs."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from harness.durations import duration
from harness.metric_names import VISITS
from harness.reporting.across import Across, across_datasets
from harness.reporting.comparisons import TEST_NAMES, Comparison
from harness.reporting.controls import Cost
from harness.reporting.effort import Effort
from harness.reporting.ranks import rank_tables
from harness.reporting.report import Report, Split
from harness.reporting.results import OutsideResult, Result, TunedResult
from harness.reporting.significance import LEVEL
from harness.reporting.studies import panel_caption, panel_title
from harness.reporting.summary import edge_list, footnotes, legend, p_value
from harness.reporting.tables import (
    BASELINE,
    NOT_CONVERGED,
    OUTSIDE_MARK,
    STAR,
    Entry,
    Table,
    assignments,
    entries,
    mean_and_deviation,
    metric_title,
    number,
    relative_gain,
    seed_note,
)
from harness.workspace.analyses import Analysis, Panel
from harness.workspace.records.finals import SeedStats
from harness.workspace.records.runs import EVALUATION_RULES
from harness.workspace.rows import Row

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


def result_tables(report: Report) -> Iterator[Table]:
    for _, group in groupby(report.splits, key=lambda split: split.task):
        splits = list(group)
        count = max(1, MOST_COLUMNS // len(report.metrics(splits[0])))
        for start in range(0, len(splits), count):
            yield from _task_tables(report, splits[start : start + count])


def split_tables(report: Report, split: Split) -> Iterator[Table]:
    """The results on that split alone."""
    return _task_tables(report, [split])


def _task_tables(report: Report, splits: Sequence[Split]) -> Iterator[Table]:
    (scenario, protocol), metrics = splits[0].task, report.metrics(splits[0])
    given = all(split.setup.data.given_split for split in splits)
    title = f"{SCENARIO_TITLES[scenario]}, {'as the data came split' if given else f'{protocol} protocol'}"
    label = f"results {scenario} {protocol}"
    yield _result_table(report, splits, metrics, title, label)
    for kind in VISITS if scenario == "poi" else ():
        apart, words = [f"{kind}/{name}" for name in metrics], f"{kind.replace('-', ' ')}s"
        yield _result_table(report, splits, apart, f"{title}: {words}", f"{label} {words}")


def _result_table(report: Report, splits: Sequence[Split], metrics: Sequence[str], title: str, label: str) -> Table:
    results = sorted((result for split in splits for result in split.results), key=report.position)
    columns = [(split, metric) for split in splits for metric in metrics]
    lines: list[list[Entry]] = []
    sections: dict[int, str] = {}
    published = False
    for row, result in {result.row: result for result in results}.items():
        if (heading := report.group(row)) and heading not in sections.values():
            sections[len(lines)] = heading
        mark = OUTSIDE_MARK if isinstance(result, OutsideResult) else "" if result.diffusion else BASELINE
        lines.append(
            [Entry(report.title(row), mark), *(_entry(report, split, row, metric) for split, metric in columns)]
        )
        theirs = [split.published.get(row.name, {}).get(metric) for split, metric in columns]
        if any(theirs) and row.name == row.model:
            lines.append(entries(["(published)", *("" if value is None else number(value) for value in theirs)]))
            published = True
    references = [reference for split in splits if (reference := split.reference)]
    if references:
        sections[len(lines)] = ""
        lines.append([Entry("Improv."), *(_improvement(report, split, metric) for split, metric in columns)])
    header = ["Model", *(metric_title(metric) for _, metric in columns)]
    caption = _caption(report, results, published, references[0].row if references else None)
    caption = " ".join([caption, *footnotes(report, splits)])
    return Table(title, header, lines, caption, [split.name for split in splits], label=label, sections=sections)


def _entry(report: Report, split: Split, row: Row, metric: str) -> Entry:
    column = split.column(metric)
    result = next((result for result in column.spreads if result.row == row), None)
    if result is None:
        return Entry("n/a")
    starred = report.stars is not None and column.starred(result)
    place = column.place(result) if column.comparisons else None
    return Entry(
        mean_and_deviation(column.spreads[result], digits=report.style.digits),
        marks=(STAR if starred else "") + split.marks(result),
        note=_seed_note(report, result),
        bold=place == 1,
        underlined=place == 2,
        link=result.folder.path.name,
    )


def _seed_note(report: Report, result: Result) -> str:
    count, wanted = len(result.seeds), report.seeds_wanted(result)
    unusual = isinstance(result, OutsideResult) and not result.deterministic and count != _most_seeds(report)
    return seed_note(count, wanted) or f"{count} seed{'s' * (count > 1)}" * unusual


def _most_seeds(report: Report) -> int:
    """Of the rows that were tuned here, if there are any with several."""
    tuned = [result.seeds_tried for split in report.splits for result in split.tuned if result.seeds_tried > 1]
    return max(tuned or (result.seeds_tried for result in report.results))


def _improvement(report: Report, split: Split, metric: str) -> Entry:
    reference = split.reference
    if (found := split.column(metric).improvement(reference) if reference else None) is None:
        return Entry("n/a")
    return Entry(relative_gain(found.over_best.relative), STAR * (report.stars is not None and found.starred))


def _caption(report: Report, results: Sequence[Result], published: bool, reference: Row | None) -> str:
    seeds = _most_seeds(report) if max(map(report.seeds_wanted, results)) > 1 else 1
    parts = [
        f"Test results in percent: mean ± standard deviation over {seeds} seeds."
        if seeds > 1
        else "Test results in percent, from one run each."
    ]
    if seeds > 1 and any(result.deterministic for result in results):
        parts.append("A deterministic model ran once.")
    parts.append(f"The best is bold and the second underlined. {BASELINE} No diffusion.")
    if any(isinstance(result, OutsideResult) for result in results):
        parts.append(f"{OUTSIDE_MARK} Lists from another tool, whose tuning effort is unknown.")
    if report.stars:
        parts.append(
            f"{STAR} Better than every other model in its column, by {TESTS[report.stars]} "
            f"(two-sided, p < {LEVEL} after Holm's correction)."
        )
    if reference:
        starred = " It has a star if it is better than all of them." if report.stars else ""
        parts.append(f"Improv.: the relative gain of {report.title(reference)} over the best of its rivals.{starred}")
    if any(result.converged is False for result in results):
        parts.append(f"{NOT_CONVERGED} Not converged: a limit ended training before early stopping did.")
    if report.evaluation < EVALUATION_RULES:
        parts.append(f"Scored under version {report.evaluation} of the evaluation rules.")
    if published:
        parts.append("Published figures are from Table 4 of Eval4DiRec, whose split can only be inferred.")
    return " ".join(parts)


def brief_caption(report: Report) -> str:
    """For the terminal: only what is needed to read the tables of results. The warnings explain the other marks."""
    seeds = _most_seeds(report)
    parts = [f"Test results in percent, over {seeds} seeds." if seeds > 1 else "Test results in percent."]
    if report.stars:
        parts.append(f"{STAR} Beats all rivals, by {TESTS[report.stars]}.")
    if not all(result.diffusion for result in report.results):
        parts.append(f"{BASELINE} No diffusion.")
    if any(isinstance(result, OutsideResult) for result in report.results):
        parts.append(f"{OUTSIDE_MARK} Another tool's lists, whose tuning effort is unknown.")
    if report.evaluation < EVALUATION_RULES:
        parts.append(f"Scored under version {report.evaluation} of the evaluation rules.")
    return " ".join(parts)


def main_tables(report: Report) -> list[Table]:
    return [*result_tables(report), *(across_table(report, across) for across in across_datasets(report))]


def across_table(report: Report, across: Across) -> Table:
    ranks, tallies, datasets = across.mean_ranks, across.tallies, len(across.splits)
    header = ["Model", "Mean rank"]
    if tallies:
        header += ["Ahead on", "Wins / ties / losses", "Median gain", "p"]
    results = sorted((result for split in across.splits for result in split.results), key=report.position)
    lines = []
    for row in dict.fromkeys(result.row for result in results):
        if row in ranks:
            rank = Entry(f"{ranks[row]:.2f}", bold=ranks[row] == min(ranks.values()))
        else:
            present = seed_note(len(across.means.get(row, [])), datasets)
            rank = Entry("n/a", note=present and f"on {present}")
        cells: list[object] = [Entry(report.title(row), across.marks(row)), rank]
        if tally := tallies.get(row):
            *counts, unsettled = tally.outcomes.values()
            record = Entry(" / ".join(map(str, counts)), note=f"{unsettled} unsettled" if unsettled else "")
            p = Entry(p_value(tally.p), note="unsettled" if tally.significant and not tally.settled else "")
            cells += [f"{tally.ahead} of {len(tally.comparisons)}", record, relative_gain(tally.median_gain), p]
        lines.append(entries(cells + [""] * (len(header) - len(cells))))
    title = f"Across {across.label}, in {metric_title(across.metric)}"
    if tallies and across.reference:
        title += f": {report.title(across.reference)} against each row"
    return Table(title, header, lines, _across_caption(across), label=f"across {' '.join(across.splits[0].task)}")


def _across_caption(across: Across) -> str:
    parts = [f"The datasets are {'; '.join(split.name for split in across.splits)}."]
    if across.passed_over:
        others = "; ".join(split.name for split in across.passed_over)
        parts.append(f"A dataset counts once, so these further splits are left out: {others}.")
    parts.append("Ranks are by the test means, among the rows that every dataset has.")
    if across.friedman_p is not None:
        parts.append(f"Friedman's test of whether those rows differ: p {p_value(across.friedman_p)}.")
    if across.tallies:
        parts.append(
            "Ahead, wins, losses and the relative gain are the reference's, on the datasets that have both rows. A win "
            f"or a loss is significant on its dataset and settled, by {TESTS[across.splits[0].test]}, and a tie is not "
            "significant. p is from Wilcoxon's two-sided signed-rank test on the relative leads, after Holm's "
            "correction for the rows."
        )
    if across.too_few:
        parts.append(f"No p can be below {LEVEL} on fewer than {across.datasets_needed} datasets.")
    return " ".join(parts) + legend(across.splits)


def detail_tables(report: Report) -> list[Table]:
    kinds = (rank_tables, test_tables, control_tables, budget_tables, config_tables)
    return [table for kind in kinds for table in kind(report)]


def test_tables(report: Report) -> Iterator[Table]:
    """The reference, or else the best row, against each of the others."""
    for split in report.splits:
        column = split.headline
        first = split.reference or column.ranked[0]
        rows = [_test_row(report, split, comparison) for comparison in column.against(first)]
        title = report.marked_title(split, first)
        if rows:
            yield Table(
                f"{title} against the others on {split.label}, in {metric_title(column.metric)}",
                ["Against", "Lead (points)", "95% interval", "Detectable lead", "p"],
                rows,
                f"The test is over {TEST_NAMES[split.test]}. The p-values are Holm-corrected, and the intervals "
                "are not corrected. The detectable lead is the smallest that the test would find four times in five. "
                f"A smaller one may well go unnoticed.{legend([split])}",
                label=f"tests {split.label}",
            )


def _test_row(report: Report, split: Split, comparison: Comparison) -> list[Entry]:
    title = report.marked_title(split, comparison.other)
    lead = report.number(comparison.difference)
    detectable = "n/a" if comparison.detectable is None else report.number(comparison.detectable)
    return entries([title, lead, _interval(report, comparison), detectable, p_value(comparison.deciding_p)])


def _interval(report: Report, comparison: Comparison) -> str:
    return " to ".join(map(report.number, comparison.interval)) if comparison.interval else "n/a"


def control_tables(report: Report) -> Iterator[Table]:
    for split in report.splits:
        rows = []
        for gain in split.gains:
            pair, comparison = (gain.model, gain.control), gain.comparison
            costs = [Cost.of(result) for result in pair]
            cells = [
                *(report.marked_title(split, result) for result in pair),
                report.number(comparison.difference),
                _interval(report, comparison),
                p_value(comparison.deciding_p),
                " / ".join(str(result.effort.trials) for result in pair),
                " / ".join(duration(cost.training_seconds) for cost in costs),
                " / ".join(duration(cost.inference_seconds) for cost in costs),
            ]
            rows.append(entries(cells))
        if rows:
            yield Table(
                f"What diffusion adds on {split.label}, in {metric_title(split.headline.metric)}",
                ["Model", "Control", "Gain (points)", "95% interval", "p", "Trials", "Training", "Inference"],
                rows,
                f"The test is over {TEST_NAMES[split.test]}, and the p-values are Holm-corrected. The last three "
                "columns give the model's figure and then the control's. The times are wall times for one seed, and "
                f"inference is for all validation queries.{legend([split])}",
                text_columns=2,
                label=f"controls {split.label}",
            )


def budget_tables(report: Report) -> Iterator[Table]:
    for split in report.splits:
        rows, remarks = [], []
        for result in split.results:
            title, count = report.title(result.row), len(result.seeds)
            if isinstance(result, TunedResult):
                effort = result.effort
                search = _search_cells(effort)
                remarks += [f"{title} has the tuned config of {report.origin(result)}."] if result.parent else []
                if shipped := effort.shipped:
                    found = f"{shipped.trials} trials and {duration(shipped.seconds)}"
                    remarks.append(f"{title} includes the {found} that found the config which ships with the harness.")
            else:
                search = ["unknown"] * 5
            seeds = seed_note(count, report.seeds_wanted(result)) or count
            rows.append(entries([report.marked_title(split, result), *search, seeds, result.looks]))
        for one in split.abandoned:
            rows.append(
                entries([Entry(report.title(one.row), note="no result"), *_search_cells(one.effort), 0, one.looks])
            )
        header = ["Model", "Sweeps", "Trials", "Pruned", "Failed", "Time", "Seeds", "Looks at test"]
        caption = (
            "Every sweep of a row counts, even one that was dropped or is stale. Time is the trials' training and "
            f"validation. A look is one evaluation of one trained model on the test rows.{legend([split])}"
        )
        title = f"Tuning budgets on {split.label}"
        yield Table(title, header, rows, " ".join([caption, *remarks]), label=f"budgets {split.label}")


def _search_cells(effort: Effort) -> list[object]:
    return [len(effort.sweeps), effort.trials, effort.pruned, effort.failed, duration(effort.seconds)]


def config_tables(report: Report) -> Iterator[Table]:
    for split in report.splits:
        rows = []
        for result in split.tuned:
            final = result.final
            chosen = assignments({axis: final.config[axis] for axis in result.folder.record.spec.axes})
            if result.parent:
                chosen = f"as {report.origin(result)}"
            elif result.shipped:
                chosen = f"the shipped config, tuned for {metric_title(final.setup.rules.metric)}"
            precision = final.setup.rules.precision
            chosen += "" if precision == "float32" else f" (trained in {precision})"
            rows.append(
                entries([report.marked_title(split, result), chosen, edge_list(result), assignments(result.fixed)])
            )
        if rows:
            yield Table(
                f"Chosen configs on {split.label}",
                ["Model", "Chosen on validation", "At the edge of its range", "Fixed beforehand"],
                rows,
                f"The data's fingerprint is {split.setup.data.fingerprint}. The appendix lists every setting."
                + legend([split]),
                text_columns=4,
                label=f"configs {split.label}",
            )


def study_tables(study: Analysis) -> Iterator[Table]:
    for panel in study.panels:
        rows = [
            [Entry(series.label), *(_study_entry(panel, value, series.seeds) for value in series.values)]
            for series in panel.series
        ]
        header, label = ["Model", *panel.points], f"{study.name} {panel.title}"
        yield Table(panel_title(study, panel), header, rows, panel_caption(study, panel), label=label)


def _study_entry(panel: Panel, value: SeedStats | None, seeds: int) -> Entry:
    if value is None:
        return Entry("n/a")
    if panel.digits:
        return Entry(f"{value.mean:.{panel.digits}g}")
    alone = len(value.values) == 1 and value.std == 0  # deterministic
    return Entry(mean_and_deviation(value, panel.percent), note="" if alone else seed_note(len(value.values), seeds))
