"""Prints the tables of reports and studies."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from harness.console.output import console, say
from harness.reporting import layout
from harness.reporting.documents import report_json
from harness.reporting.report import Report
from harness.reporting.summary import sentences
from harness.reporting.tables import Entry, Table

FIGURE_WIDTH = 17  # of a mean, its deviation, its marks and the gap


def print_report(report: Report, stderr: bool = False) -> None:
    columns = min(layout.MOST_COLUMNS, console(stderr).width // FIGURE_WIDTH - 1)
    details = [*layout.test_tables(report), layout.budget_table(report), layout.config_table(report)]
    print_tables([*layout.result_tables(report, columns), *details], stderr)
    for sentence in sentences(report):
        say(sentence, stderr)


def files_json(report: Report, files: Mapping[str, Path]) -> dict[str, object]:
    return report_json(report) | {"files": {name: str(path) for name, path in files.items()}}


def print_files(files: Mapping[str, Path], stderr: bool) -> None:
    say(f"The report is {files['report.html']}, beside its Markdown, CSV and LaTeX.", stderr)


def print_tables(tables: Iterable[Table], stderr: bool = False) -> None:
    for table in tables:
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for position, name in enumerate(table.header):
            starts_group = table.groups and position and (position - 1) % table.span == 0
            above = table.groups[(position - 1) // table.span] if starts_group else ""
            drawn.add_column(Text(f"{above}\n{name}" if table.groups else name), overflow="fold")
        for row in table.rows:
            drawn.add_row(*map(_styled, row))
        say(f"{table.title}\n", stderr)
        console(stderr).print(drawn)
        say(f"\n{table.caption}\n" if table.caption else "", stderr)


def _styled(entry: Entry) -> Text:
    return Text(str(entry), style="bold" if entry.bold else "underline" if entry.underlined else "")
