"""Reads delimited text quickly with pyarrow, if it has no quotes, no empty rows, and rows of equal width."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from harness.datasets.readers.opening import open_bytes
from harness.datasets.readers.sheets import TEXT, Batch


def read_regular(
    path: Path, separator: str, preamble: Sequence[str], header: Sequence[str], positions: Sequence[int]
) -> Batch | None:
    """The columns at ``positions`` of a UTF-8 table. ``preamble`` holds its lines up to and including the header.

    Returns None if the table is irregular. The row-by-row reader then reads it, or says what is wrong.
    """
    if len(separator.encode()) > 1 or separator == " ":
        return None
    with open_bytes(path) as file:
        quotes = sum(block.count(b'"') for block in iter(partial(file.read, 2**22), b""))
    if quotes > "".join(preamble).count('"'):
        return None
    names = [str(position) for position in range(len(header))]
    wanted = [names[position] for position in positions]
    try:
        with open_bytes(path) as file:
            table = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(use_threads=False, skip_rows=len(preamble), column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, TEXT)),
            )
    except pa.ArrowInvalid:
        return None
    empty_or_header = pa.array(["", header[positions[0]]], TEXT)
    if not len(table) or pc.any(pc.is_in(pc.utf8_trim_whitespace(table[0]), empty_or_header)).as_py():
        return None
    return np.arange(len(table)) + len(preamble) + 1, [column.combine_chunks() for column in table.columns]
