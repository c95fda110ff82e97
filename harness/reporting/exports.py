"""Writes tables for other tools: top-K lists as they come, and the rows of a split."""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from harness.datasets.dataset import Dataset
from harness.datasets.protection import protect_inputs
from harness.reporting.formats import csv_rows
from harness.workspace.files import replacing
from harness.workspace.layout import Workspace


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: TextIO) -> int:
    file.write(csv_rows([schema.names]))
    count = 0
    for batch in batches:
        for start in range(0, len(batch), 100_000):  # as Python objects, rows are many times their size
            columns = (column.to_numpy(zero_copy_only=False) for column in batch.slice(start, 100_000).columns)
            file.write(csv_rows(zip(*columns, strict=True)))
        count += len(batch)
    return count


def write_split(dataset: Dataset, workspace: Workspace, folder: Path) -> list[Path]:
    """A CSV file for each part, in which each user's rows are oldest first."""
    files = {folder / f"{part}.csv": _with_whole_numbers(dataset.table(part)) for part in dataset.parts}
    protect_inputs(workspace, files, flag="--export")
    for path, table in files.items():
        write_lists(table.to_batches(), table.schema, path)
    return list(files)


def _with_whole_numbers(table: pa.Table) -> pa.Table:
    """So that a time is written as 881250949, and not as 881250949.0."""
    for position, name in enumerate(table.column_names):
        if name in ("rating", "timestamp") and not (table[name].to_numpy() % 1).any():
            table = table.set_column(position, name, table[name].cast(pa.int64()))
    return table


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
