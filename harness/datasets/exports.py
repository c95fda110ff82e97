"""Writes tables for other tools: top-K lists as they come, and the rows of a split."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TextIO, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from harness.datasets import atomic
from harness.datasets.cards import Check
from harness.datasets.dataset import Dataset, Rows, SearchData
from harness.datasets.protection import protect_inputs
from harness.datasets.protocols import BASE, read_protocol
from harness.datasets.readers.events import as_ids
from harness.workspace.cells import csv_rows, inert
from harness.workspace.files import replacing
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import DataInfo
from recommenders.commands import ExportFormat

CARD, FEATURES = "exported.yaml", "exported-features.npz"
ASKING = ("keep_repeats", "queries", "hide_seen", "refit", "cutoffs")  # of a protocol's keys


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: TextIO) -> int:
    file.write(csv_rows([schema.names]))
    count = 0
    for batch in batches:
        for start in range(0, len(batch), 100_000):  # as Python objects, rows are many times their size
            columns = (column.to_numpy(zero_copy_only=False) for column in batch.slice(start, 100_000).columns)
            file.write(csv_rows(zip(*columns, strict=True)))
        count += len(batch)
    return count


def write_split(dataset: Dataset, workspace: Workspace, folder: Path, kind: ExportFormat = "csv") -> list[Path]:
    """All of the split, and a card with which it reads back."""
    files = [*_files(dataset.visible, dataset.parts, folder, kind), folder / CARD]
    protect_inputs(workspace, files, flag="--export")
    write_parts(dataset.visible, dataset.parts, folder, kind)
    with replacing(folder / CARD) as draft:
        card = _card(dataset, folder.resolve().name)
        draft.write_text(yaml.safe_dump(card, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return files


def write_parts(data: SearchData, parts: Mapping[str, Rows], folder: Path, kind: ExportFormat) -> None:
    """A CSV file for each of the ``parts``, in which each user's rows are oldest first, and any features.

    RecBole's files go beside those, and have the folder's name.
    """
    for path, write in _files(data, parts, folder, kind).items():
        with replacing(path) as draft:
            write(draft)


def _files(
    data: SearchData, parts: Mapping[str, Rows], folder: Path, kind: ExportFormat
) -> dict[Path, Callable[[Path], None]]:
    """Each file of an export, with what writes it."""
    tables = {part: _with_whole_numbers(data.table(part, rows)) for part, rows in parts.items()}
    files = {f"{part}.csv": partial(_write_table, table) for part, table in tables.items()}
    if data.features:
        files[FEATURES] = partial(_write_features, data)
    if kind == "recbole":
        name = folder.resolve().name
        for part, table in tables.items():
            files[atomic.file_name(name, part)] = partial(atomic.write, atomic.interactions(data, part, table, parts))
        files[f"{name}.item"] = partial(atomic.write, atomic.items(data))
    return {folder / name: write for name, write in files.items()}


def _write_table(table: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(table.to_batches(), table.schema, file)


def _write_features(data: SearchData, path: Path) -> None:
    arrays = {f"{modality}_feat": matrix for modality, matrix in data.features.items()}
    with path.open("wb") as file:
        np.savez(file, ids=np.array(data.ids.items.to_pylist()), allow_pickle=False, **arrays)


def _card(dataset: Dataset, name: str) -> dict[str, object]:
    """With it, the folder reads back as the same data."""
    info = dataset.info
    others = [] if info.scenario == "cross-domain" else ["cf", "sequential"]
    keys = {
        "name": name or info.name,
        "synthetic": info.synthetic,
        "scenarios": list(dict.fromkeys([info.scenario, *others])),
        "protocol": _protocol(info),
        "accept_leaks": info.leaks,
        "layouts": [_layout(dataset)],
    }
    return {key: value for key, value in keys.items() if value}


def _protocol(info: DataInfo) -> dict[str, object]:
    """The keys that apply to a given split, where they are not the standard ones."""
    assert info.definition is not None
    own, usual = info.definition.model_dump(), read_protocol(BASE, info.scenario).model_dump()
    asking = {key: own[key] for key in ASKING if own[key] != usual[key]}
    keys = {"split": info.definition.cold_start, "scenarios": asking and {info.scenario: asking}}
    return {key: value for key, value in keys.items() if value}


def _layout(dataset: Dataset) -> dict[str, object]:
    data, ids = dataset.visible, dataset.ids
    layout: dict[str, object] = {part: f"{part}.csv" for part in dataset.parts}
    layout |= {"date_format": "s", "as_is": list(get_args(Check))}  # the rows have been through the checks
    if any(inert(text) != text for column in (ids.users, ids.items, ids.source_items) for text in column.to_pylist()):
        layout["guarded_ids"] = True
    if all(column.equals(as_ids(np.arange(len(column)))) for column in (ids.users, ids.items)):
        layout["shape"] = [data.user_count, data.item_count]
    if data.features:
        recipes = {modality: {"recipe": recipe} for modality, recipe in data.recipes.items()}
        layout["features"] = {
            name: {"file": FEATURES, "column": f"{name}_feat"} | recipes.get(name, {}) for name in data.features
        }
    return layout


def _with_whole_numbers(table: pa.Table) -> pa.Table:
    """So that a time is written as 881250949, and not as 881250949.0."""
    for position, name in enumerate(table.column_names):
        if name in ("rating", "timestamp") and not (table[name].to_numpy() % 1).any():
            table = table.set_column(position, name, table[name].cast(pa.int64()))
    return table


def write_lists(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> int:
    """The number of rows."""
    with replacing(path) as draft:
        if path.suffix.casefold() == ".csv":
            with draft.open("w", encoding="utf-8", newline="") as file:
                return write_csv(batches, schema, file)
        count = 0
        with pq.ParquetWriter(draft, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                count += len(batch)
        return count
