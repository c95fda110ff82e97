"""What all pictures share: the size and the type of a paper's column, legends that cover nothing, and plain ticks."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

# Okabe and Ito's, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX*<>"
PAPER: dict[Any, Any] = {
    "figure.figsize": (3.25, 2.1),  # in inches; the columns of ACM's, IEEE's and ICML's papers are at least as wide
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # matplotlib's own; the first is like Times, and quick to embed
    "font.size": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "errorbar.capsize": 2,
    "grid.alpha": 0.3,
    "savefig.dpi": 240,
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "text.parse_math": False,  # a name stays text, even between two dollars
}
LINE = 0.15  # inches, for a line of a legend or of a list of names
CHARACTERS = 52  # that fit across a figure, in the type of a legend


@dataclass(frozen=True)
class Chart:
    """A figure for a paper. It has no title drawn in, since its caption carries that."""

    name: str  # of its files
    title: str
    caption: str
    rows: Sequence[Mapping[str, object]]  # the numbers that it shows
    draw: Callable[[Figure], None]

    @cached_property
    def pictures(self) -> dict[str, bytes]:
        return rendered(self.draw, ["pdf", "png"])


def rendered(draw: Callable[[Figure], None], kinds: Sequence[str]) -> dict[str, bytes]:
    """The same figure always gives the same bytes. What a user's matplotlibrc sets stands."""
    unset = {key: value for key, value in PAPER.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
    files = {kind: io.BytesIO() for kind in kinds}
    with mpl.rc_context(unset):
        figure = Figure(layout="constrained")
        draw(figure)
        for kind, file in files.items():
            figure.savefig(file, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
            figure.set_layout_engine("none")  # laying it out takes most of the time, and once is enough
    return {kind: file.getvalue() for kind, file in files.items()}


def look(series: int) -> dict[str, Any]:
    """The markers tell the series apart in black and white too."""
    return {"color": COLOURS[series % len(COLOURS)], "marker": MARKERS[series % len(MARKERS)]}


def looks(labels: Iterable[str], known: Sequence[str] = ()) -> dict[str, dict[str, Any]]:
    """A ``known`` label has the same look in every figure, unless that would repeat a colour while others are free."""
    wanted = dict.fromkeys(labels)
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*known, *wanted])) if label in wanted}
    if len({number % len(COLOURS) for number in numbers.values()}) < min(len(numbers), len(COLOURS)):
        numbers = {label: number for number, label in enumerate(numbers)}
    return {label: look(number) for label, number in numbers.items()}


def add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Above the plot, in as many columns as fit. The figure grows by its height."""
    labels = [textwrap.fill(label, CHARACTERS - 6) for label in handles]
    columns = max(1, min(len(labels), CHARACTERS // (max(map(len, labels)) + 6)))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + LINE * lines)
    spacing: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.5, "handletextpad": 0.5, "labelspacing": 0.3}
    figure.legend(handles.values(), labels, loc="outside upper center", ncols=columns, frameon=False, **spacing)


def name_rows(plot: Axes, names: Sequence[str]) -> float:
    """Put the names on the y axis, from the top down. Returns the height in inches that the plot then needs."""
    labels = [textwrap.fill(name, CHARACTERS // 2) for name in names]
    plot.set_yticks(range(len(labels)), labels)
    plot.set_ylim(len(labels) - 0.5, -0.5)
    return 0.5 + len(labels) * LINE * (0.3 + 0.8 * max(label.count("\n") + 1 for label in labels))


def use_log_x(plot: Axes) -> None:
    """With ticks such as 0.02, 0.05 and 0.1, and too few of them to overprint. Call it after drawing."""
    plot.set_xscale("log")
    low, high = plot.get_xlim()
    if high < 10 * low:  # so that at least two ticks are in view
        middle = math.sqrt(low * high)
        plot.set_xlim(middle / math.sqrt(10), middle * math.sqrt(10))
    plot.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 150 * low else (1,), numticks=8))
    plot.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    plot.xaxis.set_minor_locator(NullLocator())
