"""Rows as CSV, in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet would run these as formulas. A negative number is harmless.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?(e-?\d+)?$)\s*[=+\-@]|[\t\r]")


def inert(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def csv_rows(rows: Iterable[Iterable[object]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return file.getvalue()
