"""Loads JSON and Parquet, as the same text cells that a CSV file would give."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness.datasets.cards import Dialect
from harness.datasets.limits import require_within
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.opening import COMPRESSIONS, open_bytes, open_text, read_lines, unpacked_size
from harness.datasets.readers.sheets import TEXT, Batch, Sheet, batched, list_cell
from recommenders.errors import InputError

SAMPLE_RECORDS = 1000
NUMBERS_AS_WRITTEN = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
PEEK = 2**16  # characters, which tell one document from JSON Lines
EXAMPLE = '{"user": 1, "item": 101}'

Record = tuple[int, dict[str, Any]]  # with the number of its line or entry


def json_sheet(path: Path, dialect: Dialect, choice: ColumnChoice) -> Sheet:
    """JSON Lines, or one document: an array of objects, a list for each column, or a list of items for each user."""
    with open_text(path, dialect.encoding) as text:
        start = text.read(PEEK).lstrip()
    keys = re.findall(r'"((?:[^"\\]|\\.)*)"\s*:\s*(\S)', start)
    of_lists = start.startswith("{") and len(dict(keys)) == len(keys) > 0 and {first for _, first in keys} == {"["}
    if not (start.startswith("[") or of_lists):
        return _records_sheet(path, choice, partial(_json_lines, path, dialect), "line")
    require_within(path, unpacked_size(path), "bytes of one JSON document")
    with open_text(path, dialect.encoding) as text:
        try:
            document = NUMBERS_AS_WRITTEN.decode(text.read())
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(document, list):
        records = document
    elif choice.is_header(list(document)) and len({len(values) for values in document.values()}) == 1:
        records = [dict(zip(document, values, strict=True)) for values in zip(*document.values(), strict=True)]
    else:
        records = [{"user": user, "items": items} for user, items in document.items()]
    if stray := [number for number, record in enumerate(records, 1) if not isinstance(record, dict)]:
        raise InputError(f"{path}, entry {stray[0]}: an array must hold objects, such as {EXAMPLE}.")
    return _records_sheet(path, choice, lambda: enumerate(records, 1), "entry")


def _json_lines(path: Path, dialect: Dialect) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, dialect.encoding), 1):
        if line.strip():
            try:
                record = NUMBERS_AS_WRITTEN.decode(line)
            except (json.JSONDecodeError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {number}: JSON Lines needs one whole JSON object on each line.")
            yield number, record


def _records_sheet(path: Path, choice: ColumnChoice, records: Callable[[], Iterator[Record]], unit: str) -> Sheet:
    header = list(dict.fromkeys(key for _, record in islice(records(), SAMPLE_RECORDS) for key in record))
    if not header:
        raise InputError(f"{path} has no rows of data.")

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        keys = [header[position] for position in positions]
        rows = ((number, [_text(record.get(key)) for key in keys]) for number, record in records())
        return batched(rows, range(len(keys)))

    return Sheet(path, header, choice.roles(header, path), batches, unit)


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return list_cell(map(str, value))
    return "" if value is None else str(value)


def parquet_sheet(path: Path, dialect: Dialect, choice: ColumnChoice) -> Sheet:
    with _parquet(path) as file:
        require_within(path, file.metadata.num_rows, "rows")
        header = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        names, first = [header[position] for position in positions], 1
        with _parquet(path) as file:
            for batch in file.iter_batches(columns=names):
                yield np.arange(first, first + len(batch)), [_as_text(batch[name]).fill_null("") for name in names]
                first += len(batch)

    return Sheet(path, header, choice.roles(header, path), batches, unit="row")


@contextmanager
def _parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with open_bytes(path) as file:
            yield pq.ParquetFile(io.BytesIO(file.read()) if path.suffix.casefold() in COMPRESSIONS else file)
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {path} as a Parquet table of ids, numbers and times: {error}") from None


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type) or pa.types.is_fixed_size_list(cells.type):
        entries = pc.binary_join(cells.cast(pa.large_list(TEXT)), pa.scalar("\n", TEXT))
        return pc.binary_join_element_wise(pa.scalar("[\n", TEXT), entries, pa.scalar("]", TEXT), pa.scalar("", TEXT))
    if pa.types.is_floating(cells.type):
        # pandas stores whole numbers as floats once a column has held a gap; 1.2e+12 would be a different id.
        cells = cells.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
        return pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(TEXT), cells.cast(TEXT))
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # the same instants, in UTC
    return cells.cast(TEXT)
