"""A dataset as its files give it: before any filter, split or numbering."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.datasets.cards import FeatureFile, ItemTable, Layout
from harness.datasets.dataset import Provenance
from harness.datasets.joins import ItemRows, proved_ids
from harness.datasets.readers.containers import as_id_list, read_arrays, read_vectors
from harness.datasets.readers.events import Events, as_ids, coordinates_in, read_events
from harness.datasets.readers.items import distinct_ids, item_columns, item_sheet, numeric_columns
from harness.datasets.readers.opening import plain_name
from harness.datasets.readers.tables import READERS, is_table
from harness.datasets.splits import CONTEXT, TEST, TRAIN, VALIDATION
from harness.datasets.texts import Encoder, text_features
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError


@dataclass(frozen=True)
class Raw:
    events: Events
    source: Events | None = None
    features: dict[str, ItemRows] = field(default_factory=dict)
    places: ItemRows | None = None


def read_raw(
    layout: Layout, paths: Mapping[str, Path], info: DataInfo, encoders: Mapping[str, Encoder], log: Provenance
) -> Raw:
    """Read the files that the scenario needs. ``paths`` says where each of the layout's names was found."""
    given = {CONTEXT: layout.context, TRAIN: layout.train, VALIDATION: layout.validation, TEST: layout.test}
    files: dict[Path, int | None] = {paths[name]: part for part, name in given.items() if name}
    files |= dict.fromkeys(paths[name] for name in layout.files)
    if len(files) < len(layout.files) + sum(map(bool, given.values())):
        raise InputError(f"The card of {info.name} names one file twice.")
    scenario, times = info.scenario, paths[layout.times] if layout.times else None
    min_rating = info.definition.min_rating if info.definition else None
    events = read_events(files, layout, log, scenario == "poi" and not layout.places, min_rating, times)
    events = replace(events, shape=layout.shape or events.shape)
    items = _ItemFiles(layout, paths, events, log)
    if scenario == "cross-domain" and layout.source:
        return Raw(events, source=read_events({paths[layout.source]: None}, layout, log))
    if scenario == "poi" and layout.places:
        return Raw(events, places=items.places(layout.places))
    if scenario == "multimodal":
        present = {name: feature for name, feature in layout.features.items() if feature.file in paths}
        return Raw(events, features={name: items.features(present[name], encoders.get(name)) for name in present})
    return Raw(events)


@dataclass
class _ItemFiles:
    """The files that describe the items of a log."""

    layout: Layout
    paths: Mapping[str, Path]
    events: Events
    log: Provenance

    @cached_property
    def raw_ids(self) -> pa.Array:
        return pc.unique(pa.concat_arrays([self.events.items, as_ids(np.arange(self.events.shape[1]))]))

    def places(self, table: ItemTable) -> ItemRows:
        sheet = item_sheet(self._path(table), table, self.layout, "places")
        roles = ("latitude", "longitude")
        names = [sheet.header[sheet.roles[role]] if role in sheet.roles else role for role in roles]
        ids, columns = item_columns(sheet, names, self.log.notices)
        degrees = coordinates_in(dict(zip(roles, columns, strict=True)))
        assert degrees is not None
        return ItemRows(str(sheet.path), ids, degrees)

    def features(self, feature: FeatureFile, encoder: Encoder | None) -> ItemRows:
        path, notices = self._path(feature), self.log.notices
        matrix: NDArray[Any]
        if encoder:
            ids, matrix = text_features(item_sheet(path, feature, self.layout), feature, encoder, self.raw_ids, notices)
        elif is_table(path):
            ids, matrix = numeric_columns(item_sheet(path, feature, self.layout), feature.chosen, notices)
        else:
            ids, matrix = read_vectors(path, feature.chosen, notices)
        if ids is None:
            ids = self._row_ids(feature, matrix)
        elif feature.ids or feature.first_id is not None:
            raise InputError(f"{path} has ids of its own, so its card takes neither `ids` nor `first_id`.")
        return ItemRows(str(path), ids, matrix, feature.missing, encoder.recipe if encoder else feature.recipe)

    def _row_ids(self, feature: FeatureFile, matrix: NDArray[Any]) -> pa.Array:
        path = self._path(feature)
        if feature.first_id is not None:
            return as_ids(feature.first_id + np.arange(len(matrix)))
        if feature.ids:
            ids = self._listed_ids(feature.ids)
            if len(ids) != len(matrix):
                raise InputError(f"{path} has {len(matrix):,} rows, and {feature.ids.file} has {len(ids):,} ids.")
            return ids
        logs = [self.paths[name] for name in self.layout.required]
        beside = [file for file in sorted(path.parent.iterdir()) if plain_name(file).suffix in (*READERS, ".item")]
        ids = proved_ids(path, matrix, self.raw_ids, [file for file in beside if file not in logs], self.layout)
        self.log.notices.append(f"{path.name} has no ids. Its rows are taken for the items {ids[0]} to {ids[-1]}.")
        return ids

    def _listed_ids(self, table: ItemTable) -> pa.Array:
        path = self._path(table)
        if not is_table(path):
            return as_id_list(read_arrays(path).get("", np.empty(0)), path)
        sheet = item_sheet(path, table, self.layout)
        return distinct_ids(sheet.read([sheet.roles["item"]])[0])

    def _path(self, table: ItemTable) -> Path:
        if table.file not in self.paths:
            raise InputError(f"The card names the file {table.file}, which is not there.")
        return self.paths[table.file]
