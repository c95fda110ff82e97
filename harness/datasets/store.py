"""Prepared data on disk: safetensors for the arrays, Parquet for the ids, and a JSON record written last."""

import os
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import ClassVar
from urllib.parse import unquote_to_bytes

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from harness.datasets.dataset import Dataset, Ids, Provenance, Rows, SearchData, fingerprint
from harness.datasets.leaks import find_leaks
from harness.workspace.files import Record, replacing
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError

INPUTS = "inputs.json"  # names folders of this machine, so leave it out when prepared data is shared


class Prepared(Record):
    remedy: ClassVar = "Delete its folder. The next command prepares the data again."

    info: DataInfo
    provenance: Provenance


class Inputs(Record):
    """The card and the files that a prepared dataset was read from, in every place where they were found."""

    files: list[str]  # as file: URIs, which can hold any name, even one that is not UTF-8


def is_stored(folder: Path) -> bool:
    return all(path.exists() for path in shareable_files(folder))


def store(dataset: Dataset, folder: Path) -> None:
    with replacing(folder / "arrays.safetensors") as partial:
        ratings = {f"{part}.ratings": rows.ratings for part, rows in dataset.parts.items() if rows.ratings is not None}
        save_file(dataset.visible.arrays() | dataset.test.arrays("test") | ratings, partial)
    for kind in fields(Ids):
        with replacing(folder / f"{kind.name}.parquet") as partial:
            pq.write_table(pa.table({"id": getattr(dataset.ids, kind.name)}), partial)
    Prepared(info=dataset.info, provenance=dataset.provenance).write(folder / "dataset.json")


def reopen(folder: Path) -> Dataset:
    if not is_stored(folder):
        raise InputError(f"The prepared data in {folder} is gone. harness.prepare makes it again from the raw files.")
    record = Prepared.read(folder / "dataset.json")
    damaged = InputError(f"The prepared data in {folder} is damaged. Delete that folder, and prepare it again.")
    try:
        arrays = load_file(folder / "arrays.safetensors")
        tables = [pq.ParquetFile(folder / f"{kind.name}.parquet").read() for kind in fields(Ids)]
    except (OSError, SafetensorError, pa.ArrowException):
        raise damaged from None
    ids = Ids(*(table["id"].combine_chunks() for table in tables))

    def rows(part: str) -> Rows:
        return Rows(
            arrays[f"{part}.users"], arrays[f"{part}.items"], arrays.get(f"{part}.times"), arrays.get(f"{part}.ratings")
        )

    visible = SearchData(
        scenario=record.info.scenario,
        user_count=len(ids.users),
        item_count=len(ids.items),
        train=rows("train"),
        validation=rows("validation"),
        ids=ids,
        features={name: arrays[f"features.{name}"] for name in record.info.modalities},
        recipes=record.info.recipes,
        coordinates=arrays.get("coordinates"),
        source=rows("source") if "source.users" in arrays else None,
        source_item_count=len(ids.source_items),
        context=rows("context") if "context.users" in arrays else None,
    )
    test = rows("test")
    if record.info.definition:
        visible = visible.asked_as(record.info.definition, test)
    if fingerprint(visible, test) != record.info.fingerprint:
        raise damaged
    if record.info.leaks is None:  # release f9e358a did not look for them
        record.info.leaks = find_leaks(visible, test, ids)
    return Dataset(record.info, visible, test, record.provenance)


def shareable_files(folder: Path) -> list[Path]:
    """All that ``reopen`` needs, and nothing that tells where the raw files were."""
    names = ["arrays.safetensors", *(f"{kind.name}.parquet" for kind in fields(Ids)), "dataset.json"]
    return [folder / name for name in names]


def find_stored(cache: Path, wanted: str) -> Path | None:
    """The folder, among those in ``cache``, of the prepared dataset that has the ``wanted`` fingerprint."""
    records = sorted(cache.glob("*/dataset.json"))
    return next((path.parent for path in records if Prepared.read(path).info.fingerprint == wanted), None)


def note_inputs(folder: Path, paths: Iterable[Path]) -> None:
    """Add ``paths`` to the inputs of the prepared dataset in ``folder``. Earlier ones stay: they are inputs too."""
    known = set(_inputs(folder))
    if (files := known | {path.resolve() for path in paths}) != known:
        Inputs(files=sorted(path.as_uri() for path in files)).write(folder / INPUTS)


def input_files(prepared_root: Path) -> list[Path]:
    """The resolved path of every card and file that a dataset in ``prepared_root`` (a workspace's) was read from."""
    return sorted({path for record in prepared_root.glob(f"*/{INPUTS}") for path in _inputs(record.parent)})


def input_names(prepared_root: Path) -> list[str]:
    """The bare names of the files that the datasets in ``prepared_root`` were read from."""
    records = prepared_root.glob("*/dataset.json")
    return sorted({name for path in records for name in Prepared.read(path).provenance.files})


def _inputs(folder: Path) -> list[Path]:
    uris = Inputs.read(folder / INPUTS).files if (folder / INPUTS).exists() else []
    return [Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://")))) for uri in uris]
