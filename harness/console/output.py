"""Results go to standard output and progress to standard error. Nothing printed is read as markup."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

PIPE_WIDTH = 200  # a log file has no right edge, and a figure must never be cut to fit one
GAP = 2  # between two columns
SHORT_CELL = 24  # a cell of up to so many characters, such as a name or a figure, stays on one line


@contextmanager
def unless_closed(stream: IO[str]) -> Iterator[None]:
    """If the terminal or the pipe behind ``stream`` is gone, the work goes on, and its further output is dropped."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would end the process."""
        with unless_closed(self.file):
            raise BrokenPipeError(errno.EPIPE, "the reader has gone")

    def print(self, *objects: Any, **options: Any) -> None:
        with unless_closed(self.file):
            super().print(*objects, **options)


def console(stderr: bool = False) -> Console:
    has_width = (sys.stderr if stderr else sys.stdout).isatty() or "COLUMNS" in os.environ
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if has_width else PIPE_WIDTH)


def say(text: str, stderr: bool = False) -> None:
    """The terminal wraps the lines, so that a command in them can be copied whole."""
    console(stderr).print(text, soft_wrap=True)


def print_json(content: object) -> None:
    print(json.dumps(content, allow_nan=False))


@dataclass(frozen=True)
class FittedTable:
    """A table that breaks no word. The columns that do not fit go on below, beside the first column again.

    Rich alone would narrow the columns until it breaks a figure, or cuts its end off.
    """

    title: str | None
    header: Sequence[str]
    rows: Sequence[Sequence[Text]]
    caption: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self.title:
            yield Text(f"{self.title}\n")
        for widths in self._parts(options.max_width):
            drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, GAP - 1, 0, 0))
            for column, width in widths.items():
                drawn.add_column(Text(self.header[column]), width=width, overflow="fold")
            for row in self.rows:
                drawn.add_row(*(row[column] for column in widths))
            yield from (drawn, Text())
        if self.caption:
            yield Text(f"{self.caption}\n")

    def _parts(self, room: int) -> Iterator[dict[int, int]]:
        """The width of each column, for each part of the table."""
        least, most = [], []
        for column, name in enumerate(self.header):
            cells = [row[column].plain for row in self.rows]
            pieces = [piece for cell in cells for piece in ([cell] if len(cell) <= SHORT_CELL else cell.split())]
            most.append(max(map(cell_len, ["-", *name.splitlines(), *cells])))
            least.append(
                max([1, *map(cell_len, [*name.split(), *pieces]), *(min(len(cell), SHORT_CELL) for cell in cells)])
            )
        parts = [[0]]
        for column in range(1, len(self.header)):
            if len(parts[-1]) > 1 and sum(least[one] + GAP for one in parts[-1]) + least[column] > room:
                parts.append([0])
            parts[-1].append(column)
        for part in parts:
            widths = {column: least[column] for column in part}
            for column in sorted(part, key=lambda column: most[column] - least[column]):
                spare = room - sum(widths.values()) - GAP * (len(part) - 1)
                widths[column] += max(0, min(spare, most[column] - least[column]))
            yield widths


def table(title: str | None, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> FittedTable:
    """A row may lack its last cells."""
    cells = [[cell if isinstance(cell, Text) else Text(str(cell)) for cell in row] for row in rows]
    return FittedTable(title, header, [[*row, *[Text()] * (len(header) - len(row))] for row in cells], caption)


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"
