"""A dataset as its files give it: before any filter, split or numbering."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.cards import Layout
from harness.datasets.dataset import Provenance
from harness.datasets.readers.events import Events, read_events
from harness.datasets.readers.features import Features, read_features
from harness.datasets.splits import TEST, TRAIN, VALIDATION
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError


@dataclass(frozen=True)
class Raw:
    events: Events
    source: Events | None = None
    features: dict[str, Features] = field(default_factory=dict)


def read_raw(layout: Layout, paths: Mapping[str, Path], info: DataInfo, log: Provenance) -> Raw:
    """Read the files that the scenario needs. ``paths`` says where each of the layout's names was found."""
    given = {TRAIN: layout.train, VALIDATION: layout.validation, TEST: layout.test}
    files: dict[Path, int | None] = {paths[name]: part for part, name in given.items() if name}
    files |= dict.fromkeys(paths[name] for name in layout.files)
    if len(files) < len(layout.files) + sum(map(bool, given.values())):
        raise InputError(f"The card of {info.name} names one file twice.")
    scenario, times = info.scenario, paths[layout.times] if layout.times else None
    min_rating = info.definition.min_rating if info.definition else None
    events = read_events(files, layout, log, scenario == "poi", min_rating, times)
    source, features = None, {}
    if scenario == "cross-domain" and layout.source:
        source = read_events({paths[layout.source]: None}, layout, log)
    if scenario == "multimodal":
        present = {modality: feature for modality, feature in layout.features.items() if feature.file in paths}
        features = {
            name: read_features(paths[feature.file], feature.column, layout) for name, feature in present.items()
        }
    return Raw(events, source, features)
