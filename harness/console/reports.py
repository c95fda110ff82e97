"""Prints the tables of reports and studies."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from rich.text import Text

from harness.console.output import console, say, table
from harness.reporting import layout
from harness.reporting.documents import report_json
from harness.reporting.report import Report
from harness.reporting.summary import sentences
from harness.reporting.tables import Entry, Table


def print_report(report: Report, stderr: bool = False) -> None:
    one_split_each = layout.result_tables(report, most_columns=1)
    print_tables([*one_split_each, *layout.detail_tables(report)], stderr)
    for sentence in sentences(report):
        console(stderr).print(sentence, soft_wrap="`" in sentence)  # a command must stay on one line


def files_json(report: Report, files: Mapping[str, Path]) -> dict[str, object]:
    return report_json(report) | {"files": {name: str(path) for name, path in files.items()}}


def print_files(files: Mapping[str, Path], stderr: bool) -> None:
    say(f"The report is {files['report.html']}, beside its Markdown, CSV and LaTeX.", stderr)


def print_tables(tables: Iterable[Table], stderr: bool = False) -> None:
    for one in tables:
        title, header = (
            (f"{one.title}: {one.groups[0]}", one.header) if len(one.groups) == 1 else (one.title, one.flat_header)
        )
        console(stderr).print(table(title, header, ([*map(_styled, row)] for row in one.flat_rows), one.caption))


def _styled(entry: Entry) -> Text:
    return Text(str(entry), style="bold" if entry.bold else "underline" if entry.underlined else "")
