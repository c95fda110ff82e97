"""A dataset as its files give it: before any filter, split or numbering."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.cards import Layout
from harness.datasets.dataset import Provenance
from harness.datasets.readers.events import Events, joined, read_events
from harness.datasets.readers.features import Features, read_features
from recommenders.scenarios import Scenario


@dataclass(frozen=True)
class Raw:
    events: Events
    split_sizes: tuple[int, int, int] | None = None  # of a given split, whose parts follow each other in events
    source: Events | None = None
    features: dict[str, Features] = field(default_factory=dict)


def read_raw(layout: Layout, paths: Mapping[str, Path], scenario: Scenario, log: Provenance) -> Raw:
    """Read the files that the scenario needs. ``paths`` says where each of the layout's names was found."""
    names = layout.files or [name for name in (layout.train, layout.validation, layout.test) if name]
    times = paths[layout.times] if layout.times else None
    parts = [read_events(paths[name], layout, log, scenario == "poi", times) for name in names]
    events = joined(parts, [paths[name] for name in names])
    sizes = None if layout.files else (len(parts[0]), len(parts[1]) if layout.validation else 0, len(parts[-1]))
    source, features = None, {}
    if scenario == "cross-domain" and layout.source:
        source = read_events(paths[layout.source], layout, log, places=False)
    if scenario == "multimodal":
        present = {modality: feature for modality, feature in layout.features.items() if feature.file in paths}
        features = {
            name: read_features(paths[feature.file], feature.column, layout) for name, feature in present.items()
        }
    return Raw(events, sizes, source, features)
