"""Proposes the columns of a table from its first rows: by its header, or else by the usual order."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path

from harness.datasets.readers.columns import LINES_OF_ITEMS, SKIP, ColumnChoice
from harness.datasets.readers.names import column_names
from harness.datasets.readers.sheets import INVISIBLE, Batch, Line, Sheet, batched, list_cell
from harness.datasets.readers.values import NUMBER
from recommenders.errors import InputError

SAMPLE_ROWS = 200
RATING = r"(-\d+|0*\d{1,6})([.,]\d+)?"  # in a file without a header, a number from a million up is a time
COMMENT_MARK = r"^\s*# *"  # numpy.savetxt puts it before the header
TREC_RUN = ["user", SKIP, "item", SKIP, "score", SKIP]  # as in trec_eval, its scores give the order

Samples = Mapping[str, Sequence[Line]]  # the first rows, as each separator that the file might have would split them


@dataclass(frozen=True)
class Proposal:
    separator: str
    names: list[str]  # of the columns, or their roles if there is no header
    header_line: int = 0  # 0 if there is none
    notices: list[str] = field(default_factory=list)
    guessed: bool = False


def proposed_sheet(path: Path, samples: Samples, choice: ColumnChoice, rows: Callable[[str], Iterator[Line]]) -> Sheet:
    """``rows`` reads the whole table anew, with the separator that it is given."""
    proposal = _by_header(samples, choice, path) or _without_header(samples, choice, path)
    if not proposal.header_line and not choice.positional:
        choice = replace(choice, positional=proposal.names)
    in_lines = choice.positional in LINES_OF_ITEMS
    header = choice.positional if in_lines else proposal.names

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        body = dropwhile(lambda row: row[0] <= proposal.header_line, rows(proposal.separator))
        return batched(_lines_of_items(body) if in_lines else _fitting(body, header, path), positions)

    return Sheet(path, header, choice.roles(header, path), batches, notices=proposal.notices, guessed=proposal.guessed)


def trimmed(cells: Sequence[str]) -> list[str]:
    kept = [cell.strip(INVISIBLE) for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _likely_separator(samples: Samples) -> str | None:
    """The first separator that splits more than half of the rows."""
    splitting = (key for key, rows in samples.items() if 2 * sum(len(cells) > 1 for _, cells in rows) > len(rows))
    return next(splitting, None)


def _by_header(samples: Samples, choice: ColumnChoice, path: Path) -> Proposal | None:
    if choice.positional and not choice.kind.flag:
        return None  # a card has said that there is none
    for separator, rows in samples.items():
        if separator == " " and _likely_separator(samples) != " ":
            continue  # "user" and "item" can be words of a review
        for above, (number, cells) in enumerate(rows):
            names = trimmed([re.sub(COMMENT_MARK, "", cells[0]), *cells[1:]])
            names = names[1:] if separator == " " and names and not names[0] else names
            if len(names) > 1 and choice.is_header(names):
                _refuse_data_above(rows, above, path)
                skipped = f"{path.name}: the header is on line {number}, and the {above} line(s) above it were skipped."
                return Proposal(separator, names, number, [skipped] if above else [])
    return None


def _refuse_data_above(rows: Sequence[Line], header: int, path: Path) -> None:
    """A title above the header is skipped, but a line that has the form of the first row below it would be lost."""

    def form(cells: Sequence[str]) -> list[tuple[bool, bool]]:
        return [(bool(re.search(r"\d", cell)), bool(re.fullmatch(NUMBER, cell))) for cell in trimmed(cells)]

    # A header at the end of the sample has nothing below it to compare with, so its width has to do.
    below = [form(cells) for _, cells in rows[header + 1 : header + 2]]
    for number, cells in rows[:header]:
        if form(cells) in below or (not below and len(form(cells)) == len(form(rows[header][1]))):
            raise InputError(
                f"{path}, line {number} looks like a row of data, but the header is below it, on line "
                f"{rows[header][0]}. Move the header to the top, or delete the lines above it."
            )


def _without_header(samples: Samples, choice: ColumnChoice, path: Path) -> Proposal:
    """Work out the columns of a file that has no header, or whose header has unusual names."""
    if not any(samples.values()):
        raise InputError(f"{path} has no rows of data.")
    separator, flag = _likely_separator(samples), choice.kind.flag
    if separator is None and flag:
        raise InputError(f"{path} has only one column. If its separator is an unusual one, name that in a card.")
    separator = next(iter(samples)) if separator is None else separator
    rows = [trimmed(cells) for _, cells in samples[separator]]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    numeric = [any(re.search(r"\d", cell) for cell in cells) for cells in rows]

    if choice.positional or (width == 1 and not flag):
        names = choice.positional or ["item"]
        if not numeric[0] and len(rows) > 1 and all(numeric[1:]):
            notice = f"{path.name}: the first row was taken for a header."
            return Proposal(separator, rows[0] if choice.positional else names, samples[separator][0][0], [notice])
        return Proposal(separator, names if names in LINES_OF_ITEMS or len(names) >= width else [SKIP] * width)
    widest = next(cells for cells in rows if len(cells) == width)
    words = [cells for cells, digits in zip(rows, numeric, strict=True) if not digits and len(cells) >= width]
    if choice.named or not flag or not numeric[0] or words or choice.candidates(widest):
        choice.roles(words[0] if words else widest, path)  # raises, naming the column that is missing

    counted = all(cells[0] == str(len(cells) - 1) for cells in rows)  # checks.py then asks which is meant
    one_line_each = len({cells[0] for cells in rows}) == len(rows)
    if separator == ":" or (count < 0.9 * len(rows) and (one_line_each or counted)):
        names = ["user", "items"]
    elif choice.table == "lists" and (width <= 3 or (width == 6 and widest[1] == "Q0")):
        names = TREC_RUN if width == 6 else ["user", "item", "score"][:width]
    elif choice.table == "log" and width <= 4 and (guess := _usual_order(widest[2:])) is not None:
        names = ["user", "item", *guess]
        _refuse_other_shapes(rows, names, path)
    else:
        advice = f"{choice.kind.advice} If each line is a user and their items, give {flag} user,items."
        raise InputError(f"{path} has no header, and its {width} columns are not in a usual order. {advice}")
    notice = f"{path.name} has no header, and was read as {flag} {','.join(names)}. Give that flag if it is wrong."
    return Proposal(separator, names, notices=[notice], guessed=True)


def _usual_order(after_item: Sequence[str]) -> list[str] | None:
    roles = ["rating" if re.fullmatch(RATING, cell) else "timestamp" for cell in after_item]
    return roles if len(set(roles)) == len(roles) else None


def _refuse_other_shapes(rows: Sequence[Sequence[str]], names: list[str], path: Path) -> None:
    for position, place in enumerate(["first", "second"]):
        for shape, problem in column_names().shapes[place].items():
            if 2 * sum(bool(re.search(shape, "".join(cells[position : position + 1]))) for cells in rows) > len(rows):
                advice = problem.format(exchanged=",".join(["item", "user", *names[2:]]))
                otherwise = f"Else give --columns {','.join(names)}."
                raise InputError(f"{path} has no header, and its {place} column {advice} {otherwise}")


def _fitting(rows: Iterable[Line], header: list[str], path: Path) -> Iterator[Line]:
    width, first = len(header), header[0]
    for row in rows:
        number, cells = row
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(f"{path}, line {number}: {len(cells)} cell(s), in a table of {width} columns.")
        if cells[0] == first and trimmed(cells) == header:
            raise InputError(f"{path}, line {number}: the header appears again. Were two files joined here?")
        yield row


def _lines_of_items(rows: Iterable[Line]) -> Iterator[Line]:
    """Turn each line of ``user item item ...`` into a user and a list."""
    for number, cells in rows:
        user, *items = trimmed(cells)
        yield number, (user, items[0] if len(items) == 1 and items[0].startswith("[") else list_cell(items))
