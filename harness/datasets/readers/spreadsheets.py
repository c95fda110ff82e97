"""Loads a workbook, as the same text cells that a CSV file would give."""

import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from harness.datasets.cards import Dialect
from harness.datasets.limits import require_archive_within
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.headers import SAMPLE_ROWS, proposed_sheet
from harness.datasets.readers.sheets import Line, Sheet
from recommenders.errors import InputError

EXACT_DIGITS = 15  # a spreadsheet keeps no more of a number


def workbook_sheet(path: Path, dialect: Dialect, choice: ColumnChoice) -> Sheet:
    """Its only sheet with rows, or else the only one with a header of users and items."""
    with _workbook(path) as book:
        samples = {sheet.title: list(islice(_rows(sheet), SAMPLE_ROWS)) for sheet in book.worksheets}
    filled = [title for title, rows in samples.items() if rows]
    titles = [title for title in filled if any(choice.is_header(cells) for _, cells in samples[title])] or filled
    if len(titles) > 1:
        raise InputError(f"{path} has several sheets that could be meant: {', '.join(titles)}. Save one by itself.")

    def rows(_: str) -> Iterator[Line]:
        with _workbook(path) as book:
            width = max(len(cells) for _, cells in samples[titles[0]])
            yield from ((number, [*cells, *[""] * (width - len(cells))]) for number, cells in _rows(book[titles[0]]))

    return proposed_sheet(path, {"": samples[titles[0]] if titles else []}, choice, rows)


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl  # only now, since it is slow to import

    try:
        require_archive_within(path)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield book
    except (zipfile.BadZipFile, KeyError, SyntaxError, openpyxl.utils.exceptions.InvalidFileException) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None


def _rows(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if "".join(cells := [_text(value) for value in values]).strip():
            yield number, cells


def _text(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 10**EXACT_DIGITS:
        return f"{value:.5E}"  # as the spreadsheet shows it, so that the checks see that it was rounded
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
