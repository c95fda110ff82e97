"""Prints the tables of reports and studies."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from rich.text import Text

from harness.console.output import console, say, table
from harness.reporting import layout
from harness.reporting.across import across_datasets
from harness.reporting.documents import report_json
from harness.reporting.report import Report
from harness.reporting.summary import across_verdict, brief_warnings, verdicts
from harness.reporting.tables import Entry, Table


def print_report(report: Report, stderr: bool = False) -> None:
    """The warnings, the results and the verdicts, in that order for each split. The files have the rest."""
    _print_sentences([*report.notes, layout.brief_caption(report)], stderr)
    for split in report.splits:
        _print_sentences(["", *brief_warnings(report, split), ""], stderr)
        print_tables((replace(one, caption="") for one in layout.split_tables(report, split)), stderr)
        _print_sentences([verdict.brief for verdict in verdicts(report, split)], stderr)
    for across in across_datasets(report):
        _print_sentences([""], stderr)
        print_tables([replace(layout.across_table(report, across), caption="")], stderr)
        _print_sentences([across_verdict(report, across)], stderr)


def _print_sentences(sentences: Iterable[str], stderr: bool) -> None:
    for sentence, _ in groupby(sentences):  # so that there are no two empty lines in a row
        console(stderr).print(sentence, soft_wrap="`" in sentence)  # a command must stay on one line


def files_json(report: Report, files: Mapping[str, Path]) -> dict[str, object]:
    return report_json(report) | {"files": {name: str(path) for name, path in files.items()}}


def print_files(files: Mapping[str, Path], stderr: bool) -> None:
    say(f"The whole report, with intervals, remedies, figures and LaTeX: {files['report.html']}", stderr)


def print_tables(tables: Iterable[Table], stderr: bool = False) -> None:
    for one in tables:
        title, header = (
            (f"{one.title}: {one.groups[0]}", one.header) if len(one.groups) == 1 else (one.title, one.flat_header)
        )
        console(stderr).print(table(title, header, ([*map(_styled, row)] for row in one.flat_rows), one.caption))


def _styled(entry: Entry) -> Text:
    return Text(str(entry), style="bold" if entry.bold else "underline" if entry.underlined else "")
