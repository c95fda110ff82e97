"""Delimited text: finds the separator and the header, and refuses any row that does not fit them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import dropwhile, islice
from pathlib import Path

from harness.datasets.cards import Dialect
from harness.datasets.limits import LIMITS
from harness.datasets.readers.columns import SKIP, ColumnChoice
from harness.datasets.readers.opening import read_lines
from harness.datasets.readers.regular import read_regular
from harness.datasets.readers.sheets import Batch, Line, Sheet, batched
from harness.datasets.readers.values import NUMBER
from recommenders.errors import InputError

SEPARATORS = ("\t", "::", ";", "|", ",", " ")  # the comma comes late, since it also occurs inside numbers
SAMPLE_LINES = 200
SMALLEST_TIME = 1_000_000  # in a file without a header, a larger number is not a rating


def delimited_sheet(path: Path, dialect: Dialect, choice: ColumnChoice) -> Sheet:
    with closing(read_lines(path, dialect.encoding)) as source:
        head = list(islice(source, SAMPLE_LINES))
    if head and "\0" in head[0]:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8, or name its encoding in a card.")
    separators = [dialect.separator] if dialect.separator else SEPARATORS
    samples = {separator: _sample(head, separator, dialect, path) for separator in separators}
    separator, header_line, header, notices = _find_header(samples, choice, path) or _no_header(samples, choice, path)
    if header_line == 0 and not choice.positional:
        choice = ColumnChoice(positional=header)

    def lines() -> Iterator[Line]:
        rows = _split(read_lines(path, dialect.encoding), separator, dialect.quoted, path)
        return dropwhile(lambda row: row[0] <= header_line, rows)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        if choice.positional == ["user", "items"]:
            return batched(_sequences(lines()), positions)
        utf8 = dialect.encoding == Dialect().encoding
        whole = read_regular(path, separator, head[:header_line], header, positions) if utf8 else None
        return iter([whole]) if whole else batched(_fitting(lines(), header, path), positions)

    return Sheet(path, header, choice.roles(header, path), batches, notices=notices)


def _split(lines: Iterable[str], separator: str, quoted: bool, path: Path) -> Iterator[Line]:
    """The rows that are not empty, each with the number of its first line."""
    if separator == " " or len(separator) > 1 or not quoted:
        for number, line in enumerate(lines, 1):
            cells = line.rstrip("\r\n").split(None if separator == " " else separator)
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
        raise InputError(
            f"{path}, line {number}: a quotation mark is not closed properly ({error}). If this file does not quote "
            "its cells, say `quoted: false` in a card."
        ) from None


def _sample(head: list[str], separator: str, dialect: Dialect, path: Path) -> list[Line]:
    rows: list[Line] = []
    with suppress(InputError):  # under the wrong separator, or where the sample ends, quotes need not match
        rows.extend(_split(head, separator, dialect.quoted, path))
    return rows


def _trimmed(cells: Sequence[str]) -> list[str]:
    kept = [cell.strip() for cell in cells]
    while not kept[-1]:
        kept.pop()
    return kept


Found = tuple[str, int, list[str], list[str]]  # separator, the header's line (0 for none), column names, notices


def _likely_separator(samples: dict[str, list[Line]]) -> str | None:
    """The first separator that splits more than half of the rows."""
    splitting = (key for key, rows in samples.items() if 2 * sum(len(cells) > 1 for _, cells in rows) > len(rows))
    return next(splitting, None)


def _find_header(samples: dict[str, list[Line]], choice: ColumnChoice, path: Path) -> Found | None:
    for separator, rows in samples.items():
        if separator == " " and _likely_separator(samples) != " ":
            continue  # "user" and "item" can be words of a review
        for above, (number, cells) in enumerate(rows):
            if len(cells) > 1 and choice.is_header(cells):
                _refuse_data_above(rows, above, path)
                skipped = f"{path.name}: the header is on line {number}, and the {above} line(s) above it were skipped."
                return separator, number, _trimmed(cells), [skipped] if above else []
    return None


def _refuse_data_above(rows: list[Line], header: int, path: Path) -> None:
    """A title above the header is skipped, but a line that has the form of the first row below it would be lost."""

    def form(cells: Sequence[str]) -> list[tuple[bool, bool]]:
        return [(bool(re.search(r"\d", cell)), bool(re.fullmatch(NUMBER, cell))) for cell in _trimmed(cells)]

    # A header at the end of the sample has nothing below it to compare with, so its width has to do.
    below = [form(cells) for _, cells in rows[header + 1 : header + 2]]
    for number, cells in rows[:header]:
        if form(cells) in below or (not below and len(form(cells)) == len(form(rows[header][1]))):
            raise InputError(
                f"{path}, line {number} looks like a row of data, but the header is below it, on line "
                f"{rows[header][0]}. Move the header to the top, or delete the lines above it."
            )


def _no_header(samples: dict[str, list[Line]], choice: ColumnChoice, path: Path) -> Found:
    """Work out the columns of a file that has no header, or whose header has unusual names."""
    if not any(samples.values()):
        raise InputError(f"{path} has no rows of data.")
    separator = _likely_separator(samples)
    if separator is None:
        raise InputError(f"{path} has only one column. If its separator is an unusual one, name that in a card.")
    rows = [_trimmed(cells) for _, cells in samples[separator]]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    numeric = [any(re.search(r"\d", cell) for cell in cells) for cells in rows]

    if choice.positional:
        if not numeric[0] and len(rows) > 1 and all(numeric[1:]):
            return separator, samples[separator][0][0], rows[0], [f"{path.name}: the first row was taken for a header."]
        fits = choice.positional == ["user", "items"] or len(choice.positional) >= width
        return separator, 0, choice.positional if fits else [SKIP] * width, []
    widest = next(cells for cells in rows if len(cells) == width)
    words = [cells for cells, digits in zip(rows, numeric, strict=True) if not digits and len(cells) >= width]
    guessable = not (choice.named or choice.needs_header) and "user" in choice.required
    if not guessable or not numeric[0] or words or choice.candidates(widest):
        choice.roles(words[0] if words else widest, path)  # raises, naming the column that is missing

    if count < 0.9 * len(rows) and len({cells[0] for cells in rows}) == len(rows):
        names = ["user", "items"]
    elif width <= 4 and (guess := _usual_order(widest[2:])) is not None:
        names = ["user", "item", *guess]
    else:
        raise InputError(
            f"{path} has no header, and its {width} columns are not in a usual order. List their roles, as in "
            "--columns user,item,-,timestamp, or give --columns user,items if each line is a user's sequence."
        )
    notice = f"{path.name} has no header, and was read as --columns {','.join(names)}. Give that flag if it is wrong."
    return separator, 0, names, [notice]


def _usual_order(after_item: Sequence[str]) -> list[str] | None:
    ratings = [
        bool(re.fullmatch(r"-?\d+([.,]\d+)?", c)) and float(c.replace(",", ".")) < SMALLEST_TIME for c in after_item
    ]
    roles = ["rating" if small else "timestamp" for small in ratings]
    return roles if len(set(roles)) == len(roles) else None


def _fitting(rows: Iterable[Line], header: list[str], path: Path) -> Iterator[Line]:
    width, first = len(header), header[0]
    for row in rows:
        number, cells = row
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(f"{path}, line {number}: {len(cells)} cell(s), in a table of {width} columns.")
        if cells[0] == first and _trimmed(cells) == header:
            raise InputError(f"{path}, line {number}: the header appears again. Were two files joined here?")
        yield row


def _sequences(rows: Iterable[Line]) -> Iterator[Line]:
    """Turn each line of ``user item item ...`` into (user, item) rows."""
    for number, cells in rows:
        user, *items = _trimmed(cells)
        for item in items:
            yield number, (user, item)
