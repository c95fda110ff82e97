"""Tables as plain records, which every format renders."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from harness.workspace.records.finals import SeedStats
from harness.workspace.records.sweeps import Axis, Range

BASELINE, NOT_CONVERGED, OUTSIDE_MARK, STAR = "†", "‡", "§", "*"
STALE, WEAKENED = "¶", "◊"
COMMAND = re.compile(r"`(python -m harness\.[^`]+)`")  # as a sentence holds it
LONGEST_SLUG = 90  # two of them fit into the name of a file


@dataclass(frozen=True)
class Entry:
    text: str
    marks: str = ""  # raised, after the text
    note: str = ""  # in brackets, after those
    bold: bool = False
    underlined: bool = False
    link: str | None = None  # the id of the place in the HTML page that explains it

    def __str__(self) -> str:
        return self.text + self.marks + (f" ({self.note})" if self.note else "")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    caption: str = ""
    groups: Sequence[str] = ()  # headings that share out the columns after the first equally
    text_columns: int = 1  # the leading ones; the others hold numbers
    label: str = ""  # the words of its LaTeX label
    sections: Mapping[int, str] = field(default_factory=dict)  # a rule above these rows, and a heading if there is one

    @property
    def span(self) -> int:
        return (len(self.header) - 1) // len(self.groups)

    @property
    def flat_header(self) -> list[str]:
        """For a format in which no heading can span columns."""
        if not self.groups:
            return list(self.header)
        return [self.header[0], *(f"{self.groups[n // self.span]} {name}" for n, name in enumerate(self.header[1:]))]

    @property
    def flat_rows(self) -> Iterator[Sequence[Entry]]:
        """With each section's heading as a row, for the same formats."""
        for position, row in enumerate(self.rows):
            if heading := self.sections.get(position):
                yield [Entry(heading, bold=True), *[Entry("")] * (len(row) - 1)]
            yield row


def entries(texts: Iterable[object]) -> list[Entry]:
    return [text if isinstance(text, Entry) else Entry(str(text)) for text in texts]


def number(value: float, percent: bool = True, digits: int = 2) -> str:
    return f"{100 * value:.{digits}f}" if percent else f"{value:.3f}"


def mean_and_deviation(spread: SeedStats, percent: bool = True, digits: int = 2) -> str:
    shown = [spread.mean, *([spread.std] if spread.std is not None and len(spread.values) > 1 else [])]
    return " ± ".join(number(value, percent, digits) for value in shown)


def relative_gain(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share + 0:+.2f}%"


def seed_note(count: int, wanted: int) -> str:
    return f"{count} of {wanted}" if count < wanted else ""


def metric_title(metric: str) -> str:
    if ":" in metric:
        return metric.rpartition(":")[2]
    name = metric.rpartition("/")[2]
    return name.capitalize() if name.startswith("recall") else name.upper() if "@" in name else name


def slug(text: str) -> str:
    """For a file's name or a LaTeX label: "ML-100K [cf, standard]" gives ml-100k-cf-standard."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:LONGEST_SLUG]


def setting(value: object) -> str:
    """A value drawn from a range has sixteen digits."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in values.items())


def axis_values(axis: Axis) -> str:
    if isinstance(axis, Range):
        kind = ", ".join(["log" if axis.log else "linear", *(["whole numbers"] if axis.integer else [])])
        return f"{axis.low:g} to {axis.high:g} ({kind})"
    return ", ".join(map(setting, axis))
