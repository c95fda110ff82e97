"""Text cells to ids and numbers. A value that cannot be read stops everything, with its file, line and column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.datasets.dataset import Mask
from harness.datasets.readers.sheets import Column

NUMBER = r"^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"
THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
GROUPED = r"^[+-]?[1-9]\d{0,2}(([. \x{a0}\x{202f}]\d{3})+,\d+|(,\d{3})+\.\d+)$"  # 1.012,50 or 1,012.50

Floats = NDArray[np.float64]


def ids(column: Column) -> pa.Array:
    column.require(column.matching(r"^[^\x00\r\n]+$"), "is not an id")
    return column.cells


def unguarded(cells: pa.Array) -> pa.Array:
    """The harness's own CSV puts an apostrophe before an id that a spreadsheet would run as a formula."""
    return pc.replace_substring_regex(cells, r"^'(\s*[-=+@])", r"\1")


def numbers(column: Column, may_be_large: bool = True) -> Floats:
    """Finite numbers, with a decimal point or a decimal comma."""
    column.require(column.matching(NUMBER), "is not a number")
    if may_be_large:
        problem = "may have a decimal comma or a thousands separator. Write it with a point, or with neither"
        column.require(~column.matching(THOUSANDS), problem)
    values: Floats = pc.replace_substring(column.cells, ",", ".").cast(pa.float64()).to_numpy()
    column.require(np.isfinite(values), "is too large")
    return values


def ratings(column: Column) -> Floats:
    distinct, places = column.distinct()
    distinct.require(distinct.matching(NUMBER), "is not a number. --columns rating=- leaves the ratings out")
    return numbers(distinct)[places]


def labels(column: Column) -> Mask:
    """Which rows are interactions. A column of other words, such as the names of record labels, marks none as not."""
    distinct, places = column.distinct()
    no = distinct.matching(r"(?i)^(false|no|-1([.,]0*)?|0([.,]0*)?)$")
    yes = distinct.matching(r"(?i)^(true|yes|1([.,]0*)?)$")
    if no.any() or (yes.any() and (yes | distinct.matching("^$")).all()):  # an empty cell might mean either
        distinct.require(no | yes, "is neither 1 nor 0, as a label must be. --columns label=- leaves the column out")
    return ~no[places]


def degrees(column: Column, limit: int) -> Floats:
    values = numbers(column, may_be_large=False)
    column.require(np.abs(values) <= limit, f"is not between -{limit} and {limit} degrees")
    return values


def pieces(column: Column, separator: str, what: str) -> tuple[Column, Column]:
    """The two halves of cells such as 16:49."""
    column.require(column.matching(f"^[^{separator}]+{separator}[^{separator}]+$"), f"is not {what}")
    halves = pc.split_pattern(column.cells, separator)
    first, second = (column.holding(pc.utf8_trim_whitespace(pc.list_element(halves, n))) for n in (0, 1))
    return first, second


def vectors(column: Column) -> Floats:
    """(rows, width), from cells that each hold one number, or a list such as ``0.1 0.2`` or ``[0.1, 0.2]``."""
    if column.matching(NUMBER).all():  # one cell such as 0,5 shows that the commas are decimal
        return numbers(column, may_be_large=(column.matching(THOUSANDS) == column.matching(",")).all())[:, None]
    column.require(~column.matching(GROUPED), "has a thousands separator. Leave it out, or write a list in brackets")
    column.require(~column.matching(r"\s\.\.\.,?\s"), "was shortened when it was saved, so numbers are lost")
    advice = "A card's `columns` chooses the features, and its `encoder` makes them from text"
    column.require(~column.matching(r"^[^\[]*\d,\d[^\]]*\s|\pL{4}"), f"is neither a number nor a list. {advice}")
    lists = pc.split_pattern_regex(pc.utf8_trim(column.cells, "[] \n"), r"[,\s]+")
    lengths = np.asarray(pc.list_value_length(lists))
    entries = Column(column.sheet, column.name, column.lines.repeat(lengths), lists.flatten())
    values = numbers(entries)
    column.require(lengths == lengths[0], f"does not have {lengths[0]} numbers, as the first row has")
    return values.reshape(len(lengths), -1)
