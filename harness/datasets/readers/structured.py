"""Loads JSON and Parquet, as the same text cells that a CSV file would give."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness.datasets.cards import Dialect
from harness.datasets.limits import LIMITS, require_within
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.opening import OPENERS, open_bytes, open_text, read_lines, unpacked_size
from harness.datasets.readers.sheets import TEXT, Batch, Sheet, batched, list_cell
from recommenders.errors import InputError

SAMPLE_RECORDS = 1000
NUMBERS_AS_WRITTEN: dict[str, Any] = dict.fromkeys(["parse_int", "parse_float", "parse_constant"], str)
EXAMPLE = '{"user": 1, "item": 101}'

Record = tuple[int, dict[str, Any]]  # with the number of its line or entry


def json_sheet(path: Path, dialect: Dialect, choice: ColumnChoice) -> Sheet:
    """JSON Lines if an object fills the first line and another follows, and otherwise one document."""
    with open_text(path, dialect.encoding) as text:
        lines = iter(partial(text.readline, LIMITS["characters on one line"]), "")
        first, second = islice(chain(filter(None, map(str.strip, lines)), ["", ""]), 2)
    if first.startswith("{") and first.endswith("}") and second.startswith("{"):
        return _records_sheet(path, choice, partial(_json_lines, path, dialect), "line")
    require_within(path, unpacked_size(path), "bytes of one JSON document")
    with open_text(path, dialect.encoding) as text:
        try:
            hook = _without_repeats if first.startswith("{") else None
            records = _records(json.load(text, object_pairs_hook=hook, **NUMBERS_AS_WRITTEN), choice)
        except (json.JSONDecodeError, RecursionError, KeyError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None
    if stray := [number for number, record in enumerate(records, 1) if not isinstance(record, dict)]:
        raise InputError(f"{path}, entry {stray[0]}: an array must hold objects, such as {EXAMPLE}.")
    return _records_sheet(path, choice, lambda: enumerate(records, 1), "entry")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise KeyError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]} is given twice")
    return content


def _records(document: Any, choice: ColumnChoice) -> list[Any]:
    """Of an array of objects, a list for each column, a list for each id, or ranx's scores for each user."""
    if not isinstance(document, dict) or not all(isinstance(value, list | dict) for value in document.values()):
        return document if isinstance(document, list) else [document]
    if choice.is_header(list(document)) and len({len(values) for values in document.values()}) == 1:
        columns = [values.values() if isinstance(values, dict) else values for values in document.values()]
        return [dict(zip(document, values, strict=True)) for values in zip(*columns, strict=True)]
    key_name, list_name = ("item", "vector") if choice.table == "items" else ("user", "items")
    scores = {key: {"score": [*items.values()]} for key, items in document.items() if isinstance(items, dict)}
    return [{key_name: key, list_name: items} | scores.get(key, {}) for key, items in document.items()]


def _json_lines(path: Path, dialect: Dialect) -> Iterator[Record]:
    decoder = json.JSONDecoder(**NUMBERS_AS_WRITTEN)
    for number, line in enumerate(read_lines(path, dialect.encoding), 1):
        if line.strip():
            try:
                record = decoder.decode(line)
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
            yield pq.ParquetFile(io.BytesIO(file.read()) if path.suffix.casefold() in OPENERS else file)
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
