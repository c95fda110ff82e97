"""The pictures of a report and of a study."""

import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.reporting.report import Report, Split
from harness.reporting.tables import metric_title
from harness.workspace.analyses import Analysis, Panel, Series
from harness.workspace.records.finals import SeedStats

# Okabe and Ito's, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX*<>"
PLOTS_A_ROW = 3


def rendered(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=130)
    return file.getvalue()


def ranking_chart(report: Report, split: Split) -> Figure:
    column = split.headline
    figure = Figure(figsize=(6.4, 1.5 + 0.3 * len(column.ranked)), layout="constrained")
    plot = figure.subplots()
    for style, (label, diffusion) in enumerate({"diffusion": True, "baseline": False}.items()):
        rows = {
            row: column.spreads[result] for row, result in enumerate(column.ranked) if result.diffusion == diffusion
        }
        if rows:
            means, deviations = _scaled(list(rows.values()), 100)
            plot.errorbar(
                means, list(rows), xerr=deviations, fmt=MARKERS[style], color=COLOURS[style], capsize=3, label=label
            )
    plot.set_yticks(range(len(column.ranked)), [_plain(str(report.marked_title(split, one))) for one in column.ranked])
    plot.set(ylim=(len(column.ranked) - 0.5, -0.5), title=_plain(split.label))
    plot.set_xlabel(_plain(f"test {metric_title(column.metric)} (%), with one standard deviation over seeds"))
    plot.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def search_chart(report: Report, split: Split) -> Figure:
    """Each model's best score against the time of its search. A line ends where that search ended."""
    metric, figure = split.headline.metric, Figure(figsize=(6.4, 3.8), layout="constrained")
    plot, lines = figure.subplots(), {}
    for style, result in enumerate(split.tuned):
        if rises := result.effort.progress(metric):
            seconds, scores = zip(*rises, (result.effort.seconds, rises[-1][1]), strict=True)
            (lines[_plain(report.title(result.row))],) = plot.plot(
                seconds, 100 * np.array(scores), drawstyle="steps-post", color=COLOURS[style % len(COLOURS)],
                marker=MARKERS[style % len(MARKERS)], markevery=[-1],
            )  # fmt: skip
    plot.set(xscale="log", xlabel="seconds of training and validation", title=_plain(split.label))
    plot.set_ylabel(_plain(f"best validation {metric_title(metric)} (%)"))
    plot.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    return figure


def study_chart(study: Analysis) -> Figure:
    """A series without values is not drawn. The text below the plots says why."""
    places = [
        (panel, point)
        for panel in study.panels
        for point in (range(len(panel.points)) if panel.kind == "measures" else [None])
    ]
    columns = min(len(places), PLOTS_A_ROW)
    rows, width = math.ceil(len(places) / columns), max(6.4, 4.2 * columns)
    notes = dict.fromkeys(f"{one.label} {one.note}." for panel in study.panels for one in panel.series if one.note)
    footer = textwrap.wrap(" ".join([*notes, *study.notes]), int(15 * width))
    figure = Figure(figsize=(width, 3.6 * rows + 0.3 + 0.15 * len(footer)), layout="constrained")
    labels = list(
        dict.fromkeys(series.label for panel in study.panels for series in panel.series if any(series.values))
    )
    for position, (panel, point) in enumerate(places, 1):
        plot = figure.add_subplot(rows, columns, position)
        drawn = {labels.index(series.label): series for series in panel.series if any(series.values)}
        if point is None:
            _curves(plot, panel, drawn)
        else:
            _bars(plot, panel.points[point], point, drawn)
    figure.suptitle(_plain(study.data), fontsize="medium")
    figure.supxlabel(_plain("\n".join(footer)), fontsize="small")
    return figure


def _curves(plot: Axes, panel: Panel, drawn: dict[int, Series]) -> None:
    places, joined = np.arange(len(panel.points)), panel.kind == "lines"
    lines = [
        plot.errorbar(
            places + (0 if joined else 0.5 * ((order + 0.5) / len(drawn) - 0.5)),
            *_scaled(series.values, 100 if panel.percent else 1),
            fmt=MARKERS[style % len(MARKERS)] + "-" * joined,
            color=COLOURS[style % len(COLOURS)],
            capsize=3,
        )
        for order, (style, series) in enumerate(drawn.items())
    ]
    plot.set_xticks(places, [_plain(point.rpartition(":")[2]).replace(" (", "\n(") for point in panel.points])
    plot.set(xlim=(-0.5, len(places) - 0.5), title=panel.title, xlabel=panel.x_label, ylabel=_plain(panel.y_label))
    plot.grid(alpha=0.3)
    if lines:
        plot.legend(lines, [_plain(series.label) for series in drawn.values()], fontsize="small")
    else:
        plot.set_yticks([])
        plot.text(0.5, 0.5, "Nothing to draw.", ha="center", transform=plot.transAxes)


def _bars(plot: Axes, title: str, point: int, drawn: dict[int, Series]) -> None:
    values = [series.values[point] for series in drawn.values()]
    means, deviations = _scaled(values, 1)
    colours = [COLOURS[style % len(COLOURS)] for style in drawn]
    bars = plot.barh(range(len(drawn)), np.nan_to_num(means), xerr=np.nan_to_num(deviations), color=colours, height=0.6)
    plot.bar_label(bars, ["n/a" if value is None else f"{value.mean:.3g}" for value in values], padding=3)
    plot.set_yticks(range(len(drawn)), [_plain(series.label) for series in drawn.values()])
    plot.margins(x=0.3)
    plot.invert_yaxis()
    plot.set_title(title)


def _scaled(values: Sequence[SeedStats | None], factor: float) -> tuple[list[float], list[float]]:
    means = [math.nan if value is None else factor * value.mean for value in values]
    return means, [factor * value.std if value and value.std else math.nan for value in values]


def _plain(text: str) -> str:
    """Matplotlib reads what lies between two dollars as mathematics."""
    return text.replace("$", r"\$")
