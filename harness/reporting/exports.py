"""Writes top-K lists as they come, to CSV or Parquet."""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from harness.reporting.formats import csv_rows
from harness.workspace.files import replacing


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: TextIO) -> int:
    file.write(csv_rows([schema.names]))
    count = 0
    for batch in batches:
        for start in range(0, len(batch), 100_000):  # as Python objects, rows are many times their size
            columns = (column.to_numpy(zero_copy_only=False) for column in batch.slice(start, 100_000).columns)
            file.write(csv_rows(zip(*columns, strict=True)))
        count += len(batch)
    return count


def write_lists(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> int:
    """The number of rows."""
    with replacing(path) as partial:
        if path.suffix.casefold() == ".csv":
            with partial.open("w", encoding="utf-8", newline="") as file:
                return write_csv(batches, schema, file)
        count = 0
        with pq.ParquetWriter(partial, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                count += len(batch)
        return count
