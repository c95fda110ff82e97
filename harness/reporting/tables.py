"""Tables as plain records, which every format renders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.workspace.records import SeedStats

BASELINE, NOT_CONVERGED, STAR = "†", "‡", "*"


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

    @property
    def span(self) -> int:
        return (len(self.header) - 1) // len(self.groups)

    @property
    def flat_header(self) -> list[str]:
        """For a format in which no heading can span columns."""
        if not self.groups:
            return list(self.header)
        return [self.header[0], *(f"{self.groups[n // self.span]} {name}" for n, name in enumerate(self.header[1:]))]


def entries(texts: Iterable[object]) -> list[Entry]:
    return [Entry(str(text)) for text in texts]


def number(value: float, percent: bool = True) -> str:
    return f"{100 * value:.2f}" if percent else f"{value:.3f}"


def mean_and_deviation(spread: SeedStats, percent: bool = True) -> str:
    deviation = f" ± {number(spread.std, percent)}" if spread.std is not None and len(spread.values) > 1 else ""
    return number(spread.mean, percent) + deviation


def seed_note(count: int, wanted: int) -> str:
    return f"{count} of {wanted}" if count < wanted else ""


def metric_title(metric: str) -> str:
    if ":" in metric:
        return metric.rpartition(":")[2]
    name = metric.rpartition("/")[2]
    return name.capitalize() if name.startswith("recall") else name.upper() if "@" in name else name


def setting(value: object) -> str:
    """A value drawn from a range has sixteen digits."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)
