"""The figures of a report and of a study, each with its caption and its numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.reporting.drawing import Chart, add_legend, look, looks, name_rows, use_log_x
from harness.reporting.report import Report, Split
from harness.reporting.results import TunedResult
from harness.reporting.studies import panel_caption, panel_title
from harness.reporting.summary import legend
from harness.reporting.tables import metric_title, slug
from harness.workspace.analyses import Analysis, Panel, Series
from harness.workspace.records.finals import SeedStats

TICK_CHARACTERS = 46  # that fit along the x axis

Points = list[tuple[float, float]]
StyledSeries = tuple[Series, dict[str, Any]]


@dataclass(frozen=True)
class ReportCharts:
    rankings: list[Chart]
    curves: list[Chart]
    searches: list[Chart]
    studies: list[dict[str, Chart]]  # as ``study_charts`` gives them, for each study that the report shows

    @classmethod
    def of(cls, report: Report) -> "ReportCharts":
        """A chart that would be empty is left out."""
        compared = [split for split in report.splits if len(split.results) > 1]
        return cls(
            rankings=[ranking_chart(report, split) for split in compared],
            curves=[chart for split in report.splits if (chart := curve_chart(report, split)).rows],
            searches=[chart for split in compared if (chart := search_chart(report, split)).rows],
            studies=[study_charts(study, _titles(report)) for study in report.shown_studies],
        )

    def __iter__(self) -> Iterator[Chart]:
        yield from (*self.rankings, *self.curves, *self.searches)
        yield from (chart for study in self.studies for chart in study.values())


def ranking_chart(report: Report, split: Split) -> Chart:
    column, metric = split.headline, metric_title(split.headline.metric)

    def draw(figure: Figure) -> None:
        plot, handles = figure.subplots(), {}
        for style, (label, diffusion) in enumerate({"diffusion": True, "no diffusion": False}.items()):
            places = [place for place, result in enumerate(column.ranked) if result.diffusion == diffusion]
            if places:
                means, deviations = _scaled([column.spreads[column.ranked[place]] for place in places], 100)
                handles[label] = plot.errorbar(means, places, xerr=deviations, linestyle="none", **look(style))
        figure.set_figheight(name_rows(plot, [str(report.marked_title(split, result)) for result in column.ranked]))
        plot.set_xlabel(f"Test {metric} (%)")
        plot.grid()
        add_legend(figure, handles)

    rows = [
        {"row": report.title(result.row), "seed": seed, column.metric: value}
        for result in column.ranked
        for seed, value in result.by_seed(column.metric).items()
    ]
    caption = f"Mean ± standard deviation over seeds, best first.{legend([split])}"
    return Chart(_name("ranking", report, split), f"Test {metric} on {split.label}", caption, rows, draw)


def curve_chart(report: Report, split: Split) -> Chart:
    metric = split.headline.metric
    curves = {result: found for result in split.tuned if (found := _learning_curves(result, metric))}

    def draw(figure: Figure) -> None:
        plot, handles = figure.subplots(), {}
        styles = looks((report.title(result.row) for result in curves), _titles(report))
        for result, seeds in curves.items():
            for points in seeds.values():
                epochs, scores = np.transpose(points)
                style: dict[str, Any] = styles[report.title(result.row)] | {
                    "markevery": [scores.argmax()],
                    "linewidth": 0.7,
                }
                (handles[str(report.marked_title(split, result))],) = plot.plot(epochs, 100 * scores, **style)
        plot.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        plot.set(xlabel="Epoch of the last stage", ylabel=f"Validation {metric_title(metric)} (%)")
        plot.grid()
        add_legend(figure, handles)

    rows = [
        {"row": report.title(result.row), "seed": seed, "epoch": epoch, metric: score}
        for result, seeds in curves.items()
        for seed, points in seeds.items()
        for epoch, score in points
    ]
    caption = f"A line for each seed of a row's chosen config, with a marker at its best check.{legend([split])}"
    return Chart(_name("curves", report, split), f"Learning curves on {split.label}", caption, rows, draw)


def _learning_curves(result: TunedResult, metric: str) -> dict[int, Points]:
    """By seed. One check makes no curve."""
    curves = {}
    for seed, folder in result.runs.items():
        run = folder.before_refit.load()
        checks = [(epoch.number, epoch.validation or {}) for epoch in (run.curve if run else []) if epoch.final_stage]
        points: Points = [(number, scores[metric]) for number, scores in checks if metric in scores]
        if len(points) > 1:
            curves[seed] = points
    return curves


def search_chart(report: Report, split: Split) -> Chart:
    metric = split.headline.metric
    rises = {result: found for result in split.tuned if (found := result.effort.progress(metric))}
    steps = {result: [*found, (result.effort.seconds, found[-1][1])] for result, found in rises.items()}

    def draw(figure: Figure) -> None:
        plot, handles = figure.subplots(), {}
        styles = looks((report.title(result.row) for result in steps), _titles(report))
        for result, points in steps.items():
            seconds, scores = np.transpose(points)
            style: dict[str, Any] = styles[report.title(result.row)] | {"markevery": [-1], "drawstyle": "steps-post"}
            (handles[str(report.marked_title(split, result))],) = plot.plot(seconds, 100 * scores, **style)
        use_log_x(plot)
        plot.set(xlabel="Seconds of training and validation", ylabel=f"Validation {metric_title(metric)} (%)")
        plot.grid()
        add_legend(figure, handles)

    rows = [
        {"row": report.title(result.row), "seconds": seconds, metric: score}
        for result, points in steps.items()
        for seconds, score in points
    ]
    title = f"Best validation score against time on {split.label}"
    caption = f"A line ends where that row's search ended.{legend([split])}"
    return Chart(_name("search", report, split), title, caption, rows, draw)


def _titles(report: Report) -> list[str]:
    return [report.title(result.row) for result in sorted(report.results, key=report.position)]


def _name(kind: str, report: Report, split: Split) -> str:
    """Such as ranking-ml-100k-cf-standard. Splits whose labels have the same words are numbered."""
    alike = [other for other in report.splits if slug(other.label) == slug(split.label)]
    number = f"-{alike.index(split) + 1}" if len(alike) > 1 else ""
    return f"{kind}-{slug(split.label)}{number}"


def study_charts(study: Analysis, titles: Sequence[str] = ()) -> dict[str, Chart]:
    """One for each panel that has values, by the panel's title. The first panel's has the study's own name.

    ``titles`` are those of a report's rows, whose looks and order the series take.
    """
    labels = [series.label for panel in study.panels for series in panel.series if any(series.values)]
    styles = looks(labels, titles)
    charts = {}
    for panel in study.panels:
        name = study.name if panel is study.panels[0] else f"{study.name}-{slug(panel.title)}"
        drawn = [
            (one, styles[label]) for label in styles for one in panel.series if one.label == label and any(one.values)
        ]
        if drawn:
            draw = partial(_bars if panel.kind == "measures" else _lines, panel, drawn)
            rows = list(panel.rows())
            charts[panel.title] = Chart(name, panel_title(study, panel), panel_caption(study, panel), rows, draw)
    return charts


def _lines(panel: Panel, drawn: Sequence[StyledSeries], figure: Figure) -> None:
    plot, handles = figure.subplots(), {}
    places, joined = np.arange(len(panel.points)), panel.kind == "lines"
    for order, (series, style) in enumerate(drawn):
        aside = 0 if joined else 0.5 * ((order + 0.5) / len(drawn) - 0.5)
        means, deviations = _scaled(series.values, 100 if panel.percent else 1)
        line = "solid" if joined else "none"
        handles[series.label] = plot.errorbar(places + aside, means, deviations, linestyle=line, **style)
    ticks = [point.rpartition(":")[2].replace(" (", "\n(").replace(" to ", "\N{EN DASH}") for point in panel.points]
    plot.set_xticks(places, ticks)
    if len(ticks) * max(len(line) + 1 for tick in ticks for line in tick.split("\n")) > TICK_CHARACTERS:
        plot.set_xticks(places, ticks, rotation=40, ha="right", rotation_mode="anchor")
        figure.set_figheight(1.15 * figure.get_figheight())
    plot.set(xlim=(-0.5, len(places) - 0.5), xlabel=panel.x_label, ylabel=panel.y_label)
    plot.grid()
    add_legend(figure, handles)


def _bars(panel: Panel, drawn: Sequence[StyledSeries], figure: Figure) -> None:
    """A plot for each measure, one below the other."""
    height = 0.0
    for point, plot in enumerate(figure.subplots(len(panel.points), squeeze=False).flat):
        values = [series.values[point] for series, _ in drawn]
        means, deviations = np.nan_to_num(_scaled(values, 1))
        colours = [style["color"] for _, style in drawn]
        bars = plot.barh(range(len(drawn)), means, xerr=deviations, color=colours, height=0.6, capsize=0)
        texts = ["n/a" if value is None else f"{value.mean:.3g}" for value in values]
        plot.bar_label(bars, texts, padding=3, fontsize="small")
        plot.margins(x=0.3)
        plot.set_xlabel(panel.points[point])
        height += name_rows(plot, [series.label for series, _ in drawn])
    figure.set_figheight(height)


def _scaled(values: Sequence[SeedStats | None], factor: float) -> tuple[list[float], list[float]]:
    means = [math.nan if value is None else factor * value.mean for value in values]
    return means, [factor * value.std if value and value.std else math.nan for value in values]
