"""Times as people write them, to Unix seconds. A date that can be read two ways is never guessed.

pandas is imported where dates need it, so that reopening prepared data does not wait for it.
"""

import re
import warnings

import numpy as np
import pyarrow.compute as pc

from harness.datasets.readers.sheets import Column
from harness.datasets.readers.values import NUMBER, Floats, numbers
from recommenders.errors import InputError

UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
EARLIEST = 1e8  # March 1973 in Unix seconds. Times from 1e11 are taken for ms, from 1e14 for us, and from 1e17 for ns.
COMPACT_DATES = {
    "%Y%m%d": r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$",
    "%Y%m%d%H": r"^(19[7-9]\d|20[0-3]\d)(0[1-9]|1[0-2])[0-3]\d[0-2]\d$",
    "%Y%m%d%H%M": r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d$",
    "%Y%m%d%H%M%S": r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d[0-5]\d$",
}
# As a number, such a date has lost any zero in front, and sorts in the wrong order.
YEAR_LAST = {
    "%d%m%Y": r"^(0?[1-9]|[12]\d|3[01])(0[1-9]|1[0-2])(19|20)\d\d$",
    "%m%d%Y": r"^(0?[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(19|20)\d\d$",
}
ZONE = r":\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$"
ADVICE = "If it is right, say how to read it with --date-format"


def read_times(column: Column, date_format: str | None) -> tuple[Floats, bool]:
    """The values, and whether they are real times. Numbers too small to be Unix times give only an order."""
    distinct, places = column.distinct()
    values, timed = _convert(distinct, date_format)
    return values[places], timed


def _convert(column: Column, date_format: str | None) -> tuple[Floats, bool]:
    if date_format in UNITS:
        return numbers(column) / UNITS[date_format], True
    if date_format is None and column.matching(NUMBER).mean() > 0.5:
        date_format = next((form for form, shape in COMPACT_DATES.items() if column.matching(shape).all()), None)
        if date_format is None:
            if forms := [form for form, shape in YEAR_LAST.items() if column.matching(shape).all()]:
                flags = " or ".join(f"--date-format '{form}'" for form in forms)
                column.refuse(0, f"looks like a date with the year last. Give {flags}, or --date-format s for seconds")
            return _unix_times(column)
    if date_format in YEAR_LAST:
        column = column.holding(pc.utf8_lpad(column.cells, 8, "0"))
    return _dates(column, date_format), True


def _unix_times(column: Column) -> tuple[Floats, bool]:
    values = numbers(column)
    rounded = column.matching(r"^\d([.,]\d{1,5})?E\+\d\d$")
    if rounded.mean() > 0.5:
        column.require(~rounded, f"looks rounded by a spreadsheet, which loses the order of events. {ADVICE}")
    if np.abs(values).max() < EARLIEST:
        return values, False
    sizes = np.digitize(np.abs(values), [EARLIEST * per_second for per_second in list(UNITS.values())[1:]])
    size = int(np.bincount(sizes).argmax())
    unit = list(UNITS)[size]
    column.require(sizes == size, f"is out of scale with the other times, which are in {unit}. {ADVICE} {unit}")
    return values / UNITS[unit], True


def _dates(column: Column, date_format: str | None) -> Floats:
    column.require(column.matching(r"\d"), "is not a time")
    zoned = column.matching(ZONE)
    column.require(zoned == zoned[0], "differs from the first row in having a time zone, so their order is unknown")
    text = column.cells.to_pylist()
    readings = {form: _parse(text, form) for form in ([date_format] if date_format else _likely_formats(text[0]))}
    complete = [(form, values) for form, values in readings.items() if not np.isnan(values).any()]
    if not complete:
        closest = min(readings.values(), key=lambda values: np.isnan(values).sum())
        fault = f"does not fit --date-format {date_format}" if date_format else f"is not a time like the rest. {ADVICE}"
        column.refuse(int(np.isnan(closest).argmax()), fault)
    form, values = complete[0]
    for other_form, others in complete[1:]:
        choose = f"could have the day or the month first. Give --date-format '{form}' or --date-format '{other_form}'"
        column.require(values == others, choose)
    return values


def _likely_formats(example: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    if re.match(r"\d{4}-\d\d-\d\d($|[T ][\d:.]+ ?(Z|[+-][\d:]+)?$)", example):
        return ["ISO8601"]
    # pandas recognises a clock of twelve hours only at some times of the morning.
    example = re.sub(r"(?i)\b\d\d?((?::\d\d)+ ?)[AP]M\b", r"09\1AM", example)
    with warnings.catch_warnings(action="ignore"):  # pandas warns when the example overrules dayfirst
        guesses = [guess_datetime_format(example, dayfirst=dayfirst) or "ISO8601" for dayfirst in (False, True)]
    guesses = [guess for guess in guesses if not re.match(r"%Y.?%d", guess)]
    # "May" is both a month's name and its abbreviation.
    return list(dict.fromkeys([*guesses, *(guess.replace("%B", "%b") for guess in guesses)])) or ["ISO8601"]


def _parse(text: list[str], date_format: str) -> Floats:
    """Unix seconds for each text, or NaN where it does not fit the format."""
    import pandas as pd

    if date_format != "ISO8601" and "%" not in date_format:
        raise InputError(f"--date-format {date_format} is not a pattern such as %d/%m/%Y, nor s, ms, us or ns.")
    try:
        moments = pd.to_datetime(text, format=date_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {date_format} cannot be used: {error}") from None
    microseconds = moments.tz_localize(None).to_numpy("datetime64[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 1e6)
