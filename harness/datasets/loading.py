"""Opens the dataset that a command asks for: from the cache if the same files were prepared the same way."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from harness.datasets import demo, pipeline
from harness.datasets.cards import Card
from harness.datasets.dataset import Dataset, Provenance
from harness.datasets.raw import read_raw
from harness.datasets.readers.tables import is_table
from harness.datasets.scenarios import choose_scenario, possible_scenarios
from harness.datasets.sources import Files, Source, find_source, obtain_files
from harness.datasets.store import is_stored, note_inputs, reopen, store
from harness.requests import DataRequest
from harness.workspace.records import DataInfo, Protocol
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.scenarios import SCENARIOS, Scenario

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opened:
    dataset: Dataset
    card: Card
    folder: Path


def open_dataset(
    request: DataRequest, cache: Path, model: str = "the model", scenarios: Sequence[Scenario] = SCENARIOS
) -> Opened:
    """Prepare the dataset for a model that works in these scenarios."""
    source = find_source(request.dataset, request.data_dir, request.target)
    card = source.card
    protocol = cast(Protocol, match_name(request.protocol or card.protocol, get_args(Protocol), "protocol"))
    # A card that lists its scenarios lets a misfit be refused before any download.
    scenario = (
        choose_scenario(request.scenario, card.name, card.scenarios, model, scenarios) if card.scenarios else None
    )
    files = obtain_files(source, request.data_dir) if card.layouts else None
    files = _with_flags(files, request, source)
    if scenario is None:
        assert files is not None
        scenario = choose_scenario(request.scenario, card.name, possible_scenarios(files), model, scenarios)

    features = files.layout.features if files and scenario == "multimodal" else {}
    missing = [modality for modality, feature in features.items() if files and feature.file not in files.paths]
    info = DataInfo(
        name=card.name,
        scenario=scenario,
        protocol=protocol,
        fingerprint="",
        missing_modalities=missing,
        synthetic=card.synthetic,
    )
    folder = cache / _cache_key(info, card, files, request.split_seed)
    if is_stored(folder):
        dataset = reopen(folder)
    else:
        provenance = Provenance(files=[path.name for path in files.paths.values()] if files else [])
        raw = read_raw(files.layout, files.paths, scenario, provenance) if files else demo.generate(scenario)
        provenance.rows_read = provenance.rows_read or len(raw.events) + len(raw.source or ())
        dataset = pipeline.build(raw, info, card.min_rating, request.split_seed, provenance, card.accept_leaks)
        store(dataset, folder)
    note_inputs(folder, filter(None, [source.card_path, *(files.paths.values() if files else ())]))

    for notice in (*source.notices, *dataset.provenance.notices):
        log.info("Note: %s", notice)
    if missing:
        rest = f"Going on with {' and '.join(dataset.info.modalities)}." if dataset.info.modalities else "It has none."
        log.warning("This copy of %s lacks its %s features. %s", card.name, " and ".join(missing), rest)
    return Opened(dataset, card, folder)


def _with_flags(files: Files | None, request: DataRequest, source: Source) -> Files | None:
    """The layout as --columns and --date-format change it. A flag that could have no effect is refused."""
    card = source.card
    if request.target and (source.card_path or not (files and files.layout.source)):
        problem = f"{card.name} is not such a folder"
        raise InputError(f"--target chooses between the two tables of a folder without a card, and {problem}.")
    changes = {name: value for name in ("columns", "date_format") if (value := getattr(request, name))}
    if not changes:
        return files
    if files is None or not is_table(files.paths[files.layout.required[0]]):
        raise InputError(f"--columns and --date-format describe tables, and {card.name} is not read from one.")
    return Files(files.layout.model_copy(update=changes), files.paths)


def _cache_key(info: DataInfo, card: Card, files: Files | None, seed: int) -> str:
    """A hash of all that decides the prepared data. A new field, left at its default, changes no key."""
    options = [pipeline.VERSION, info.name, info.scenario, info.protocol, info.missing_modalities, info.synthetic]
    options += [card.min_rating, sorted(set(card.accept_leaks)), seed]
    options += [files and files.layout.model_dump(exclude_defaults=True)]
    digest = hashlib.sha256(json.dumps(options).encode())
    for name, path in files.paths.items() if files else ():
        with path.open("rb") as file:
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]
