"""Loads delimited text."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from harness.datasets.cards import Dialect
from harness.datasets.limits import LIMITS
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.headers import SAMPLE_ROWS, proposed_sheet
from harness.datasets.readers.opening import read_lines
from harness.datasets.readers.sheets import Line, Sheet
from recommenders.errors import InputError

SEPARATORS = ("\t", "::", ";", "|", ",", " ")  # the comma comes late, since it also occurs inside numbers
SEPARATOR_PATTERNS = {" ": r"\s+", ":": r"[\s:,;]+"}  # after a colon, anything may part the items
USER_AND_COLON = r"\s*([^\s,;:\"]+)\s*:[^:]*"  # as in "7:101,102,103"


def delimited_sheet(path: Path, dialect: Dialect, choice: ColumnChoice) -> Sheet:
    with closing(read_lines(path, dialect.encoding)) as source:
        head = list(islice(source, SAMPLE_ROWS))
    if head and "\0" in head[0]:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8, or name its encoding with --encoding.")
    separators = [dialect.separator] if dialect.separator else [":"] if _is_colon_list(head) else SEPARATORS
    samples = {separator: _sample(head, separator, dialect, path) for separator in separators}

    def rows(separator: str) -> Iterator[Line]:
        return _split(read_lines(path, dialect.encoding), separator, dialect.quoted, path)

    return proposed_sheet(path, samples, choice, rows)


def _is_colon_list(head: list[str]) -> bool:
    """Whether each line has another user before its only colon. Ids such as u:7 all have the same word there."""
    matches = [re.fullmatch(USER_AND_COLON, line) for line in head if line.strip()]
    return len(matches) > 1 and len({match[1] for match in matches if match}) == len(matches)


def _split(lines: Iterable[str], separator: str, quoted: bool, path: Path) -> Iterator[Line]:
    """The rows that are not empty, each with the number of its first line."""
    if separator in SEPARATOR_PATTERNS or len(separator) > 1 or not quoted:
        pattern = re.compile(SEPARATOR_PATTERNS.get(separator, re.escape(separator)))
        for number, line in enumerate(lines, 1):
            cells = pattern.split(line.strip() if separator in SEPARATOR_PATTERNS else line.rstrip("\r\n"))
            if "".join(cells).strip():
                yield number, cells
        return
    csv.field_size_limit(LIMITS["characters on one line"])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        advice = "If this file does not quote its cells, say `quoted: false` in a card."
        problem = f"a quotation mark is not closed properly ({error})"
        raise InputError(f"{path}, line {number}: {problem}. {advice}") from None


def _sample(head: list[str], separator: str, dialect: Dialect, path: Path) -> list[Line]:
    rows: list[Line] = []
    with suppress(InputError):  # under the wrong separator, or where the sample ends, quotes need not match
        rows.extend(_split(head, separator, dialect.quoted, path))
    return rows
