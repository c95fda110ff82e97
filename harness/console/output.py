"""Results go to standard output and progress to standard error. Nothing printed is read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

PIPE_WIDTH = 200  # a log file has no right edge, and a figure must never be cut to fit one


def console(stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if terminal else PIPE_WIDTH)


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(text, soft_wrap=True)


def print_json(content: object) -> None:
    print(json.dumps(content, allow_nan=False))


def table(title: str | None, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> Table:
    result = Table(title=title, caption=caption, box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left")
    for name in header:
        result.add_column(name, overflow="fold")
    for row in rows:
        result.add_row(*map(str, row))
    return result


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"
