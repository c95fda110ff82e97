"""Opens the dataset that a command asks for: from the cache if the same files were prepared the same way."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from harness.datasets import demo, pipeline
from harness.datasets.cards import Card, Check
from harness.datasets.dataset import Dataset, Provenance
from harness.datasets.protocols import read_protocol, spelt_out
from harness.datasets.raw import read_raw
from harness.datasets.readers.containers import array_files
from harness.datasets.readers.tables import is_table
from harness.datasets.scenarios import choose_scenario, possible_scenarios
from harness.datasets.sources import Files, Source, find_source, obtain_files
from harness.datasets.store import is_stored, note_inputs, reopen, store
from harness.datasets.texts import Encoder, encoder_for
from harness.requests import DataRequest
from harness.workspace.protocol import Protocol
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.scenarios import SCENARIOS, Scenario

log = logging.getLogger(__name__)

TABLE_FLAGS = ("columns", "date_format", "encoding", "ignore_users", "ignore_items", "as_is")
ENCODED = "encoded"  # the folder of encoded texts, beside those of the prepared datasets

Encoders = dict[str, Encoder]  # by modality


@dataclass(frozen=True)
class Opened:
    dataset: Dataset
    card: Card
    folder: Path
    flags: list[str]  # they ask for this dataset again, whatever the defaults or the protocol's file then say


def open_dataset(
    request: DataRequest, cache: Path, model: str = "the model", scenarios: Sequence[Scenario] = SCENARIOS
) -> Opened:
    """Prepare the dataset for a model that works in these scenarios."""
    source = find_source(request.dataset, request.data_dir, request.target)
    card = source.card

    def protocol_for(scenario: Scenario) -> Protocol:
        beside_card = Path() if request.protocol else source.home or Path()
        return read_protocol(request.protocol or card.protocol, scenario, beside_card)

    if card.scenarios:  # a misfit can then be refused before any download
        scenario = choose_scenario(request.scenario, card.name, card.scenarios, model, scenarios)
        protocol_for(scenario)
        if scenario != "multimodal":  # nor is a file of text fetched or waited for
            layouts = [layout.without_text() for layout in card.layouts]
            source = replace(source, card=card.model_copy(update={"layouts": layouts}))
    files = _with_flags(obtain_files(source, request.data_dir) if card.layouts else None, request, source)
    offered = card.scenarios or (possible_scenarios(files, source.card_path is not None) if files else [])
    scenario = choose_scenario(request.scenario, card.name, offered, model, scenarios)
    protocol = protocol_for(scenario)
    flags = replace(request, scenario=scenario, protocol=spelt_out(protocol, scenario)).flags()
    if protocol.min_rating is None and scenario not in ("poi", "cross-domain"):
        protocol.min_rating = card.min_rating

    features = files.layout.features if files and scenario == "multimodal" else {}
    missing = [modality for modality, feature in features.items() if files and feature.file not in files.paths]
    encoders = {
        modality: encoder_for(feature, source.home or Path(), cache / ENCODED, source.may_run_code)
        for modality, feature in features.items()
        if feature.encoder
    }
    info = DataInfo(
        name=card.name,
        scenario=scenario,
        protocol=protocol.name,
        definition=protocol,
        fingerprint="",
        missing_modalities=missing,
        synthetic=card.synthetic,
    )
    folder = cache / _cache_key(info, protocol, card, files, encoders, request.split_seed)
    if is_stored(folder):
        dataset = reopen(folder)
    else:
        dataset = _prepared(source, files, info, encoders, request.split_seed)
        store(dataset, folder)
    note_inputs(folder, filter(None, [source.card_path, *(files.paths.values() if files else ())]))

    for notice in (*source.notices, *dataset.provenance.notices):
        log.info("Note: %s", notice)
    if missing:
        rest = f"Going on with {' and '.join(dataset.info.modalities)}." if dataset.info.modalities else "It has none."
        log.warning("This copy of %s lacks its %s features. %s", card.name, " and ".join(missing), rest)
    return Opened(dataset, card, folder, flags)


def _prepared(source: Source, files: Files | None, info: DataInfo, encoders: Encoders, seed: int) -> Dataset:
    """An error repeats what had been assumed, since a wrong guess is often its real cause."""
    provenance = Provenance(files=[path.name for path in files.paths.values()] if files else [])
    try:
        raw = read_raw(files.layout, files.paths, info, encoders, provenance) if files else demo.generate(info.scenario)
        provenance.rows_read = provenance.rows_read or len(raw.events) + len(raw.source or ())
        return pipeline.build(raw, info, seed, provenance, source.card.accept_leaks)
    except InputError as error:
        assumed = "".join(f"\nNote: {notice}" for notice in (*source.notices, *provenance.notices))
        raise type(error)(f"{error}{assumed}") from None


def _with_flags(files: Files | None, request: DataRequest, source: Source) -> Files | None:
    """The layout as the flags change it. A flag that could have no effect is refused."""
    card = source.card
    if request.target and (source.card_path or not (files and files.layout.source)):
        problem = f"{card.name} is not such a folder"
        raise InputError(f"--target chooses between the two tables of a folder without a card, and {problem}.")
    if not (changes := {name: value for name in TABLE_FLAGS if (value := getattr(request, name))}):
        return files
    if files is None or not is_table(files.paths[files.layout.required[0]]):
        flag = next(iter(changes)).replace("_", "-")
        raise InputError(f"--{flag} describes a table, and {card.name} is not read from one.")
    for name in changes.keys() & {"ignore_users", "ignore_items", "as_is"}:
        listed = [entry.strip() for entry in changes[name].split(",")]
        listed = [match_name(entry, get_args(Check), "check") for entry in listed] if name == "as_is" else listed
        changes[name] = [*getattr(files.layout, name), *listed]
    return Files(files.layout.model_copy(update=changes), files.paths)


def _cache_key(
    info: DataInfo, protocol: Protocol, card: Card, files: Files | None, encoders: Encoders, seed: int
) -> str:
    """A hash of all that decides the prepared data. A new field, left at its default, changes no key."""
    options: list[object] = [pipeline.VERSION, info.name, info.scenario, info.missing_modalities, info.synthetic]
    options += [protocol.model_dump(exclude_defaults=True), sorted(set(card.accept_leaks)), seed]
    options += [files and files.layout.model_dump(exclude_defaults=True)]
    options += [encoder.recipe for encoder in encoders.values()]
    digest = hashlib.sha256(json.dumps(options).encode())
    for name, path in files.paths.items() if files else ():
        members = {f"{name}/{file.name}": file for file in array_files(path)} if path.is_dir() else {name: path}
        for label, member in members.items():
            with member.open("rb") as file:
                digest.update(label.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]
