"""Reads protocols: the presets in data/protocols/, a user's file, or a mapping written in place of a name."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from harness.declarations import Declaration, about, parse_yaml, read_yaml, shipped
from harness.workspace.protocol import Protocol
from recommenders.errors import InputError
from recommenders.names import find_name, match_name
from recommenders.scenarios import Scenario

BASE = "standard"
LONGEST_CHAIN = 10
Keys = dict[str, Any]


class ProtocolFile(Declaration):
    """Its other keys are those of a Protocol."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    format: Literal[1] = Field(1, description="The version of the file's format.")
    name: str | None = Field(None, description="Its name in tables, which by default is its file's.")
    description: str | None = Field(None, description="What it is for, in free text.")
    extends: str = Field(BASE, description="The preset or the file whose keys these replace.")
    scenarios: dict[Scenario, Keys] = Field(default_factory=dict, description="Keys that hold in one scenario alone.")


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped("data") / "protocols").glob("*.yaml"))}


def read_protocol(typed: str, scenario: Scenario, folder: Path = Path()) -> Protocol:
    """The protocol that ``--protocol typed`` means. A path in it starts from ``folder``."""
    name, layers = _layers(typed, folder)
    keys: Keys = {}
    for file in layers:
        for layer in (file.model_extra or {}, file.scenarios.get(scenario, {})):
            keys = _laid_over(keys, layer)
    with about(f"The protocol {name}", Protocol):
        protocol = Protocol.model_validate(keys | {"name": name})
        _require_fit(protocol, scenario)
    return protocol


def is_definition(typed: str) -> bool:
    """Whether it is a mapping or the path of a file, and not a name."""
    return typed.lstrip().startswith("{") or Path(typed).suffix.casefold() in (".yaml", ".yml", ".json")


def protocol_name(typed: str, folder: Path = Path()) -> str:
    return _layers(typed, folder)[0]


def spelt_out(protocol: Protocol, scenario: Scenario) -> str:
    """Text for --protocol that means this protocol, even once its file is edited or gone."""
    if protocol.name in presets():
        return protocol.name
    own, usual = protocol.model_dump(), read_protocol(BASE, scenario).model_dump()
    return json.dumps({key: value for key, value in own.items() if value != usual[key]}, ensure_ascii=False)


def _layers(typed: str, folder: Path, depth: int = 0) -> tuple[str, list[ProtocolFile]]:
    """The protocol's name, and its files from the base down."""
    preset = find_name(typed, presets())
    if not (preset or is_definition(typed)):
        match_name(typed, presets(), "protocol")
    path = (
        presets()[preset] if preset else None if typed.lstrip().startswith("{") else folder / Path(typed).expanduser()
    )
    with about(path or "--protocol"):
        if depth > LONGEST_CHAIN:
            raise InputError("it extends itself.")
        file = ProtocolFile.model_validate(read_yaml(path) if path else parse_yaml(typed.encode()))
        name = preset or file.name or (path.stem if path else "custom")
        if not preset and find_name(name, presets()):
            raise InputError(f"'{name}' is a built-in protocol. Give yours another, with the key `name`.")
    earlier = [] if preset == BASE else _layers(file.extends, path.parent if path else folder, depth + 1)[1]
    return name, [*earlier, file]


def _laid_over(keys: Keys, layer: Keys) -> Keys:
    """``core`` and ``split`` keep the keys that the layer leaves out. ``core: 10`` is for users and items alike."""
    merged = keys | layer
    for key, value in layer.items():
        if key == "core" and isinstance(value, int):
            value = {"users": value, "items": value}
        if key == "split" and isinstance(value, str):
            value = {"by": value}
        if key in ("core", "split") and isinstance(value, dict):
            merged[key] = keys.get(key, {}) | value
    return merged


def _require_fit(protocol: Protocol, scenario: Scenario) -> None:
    by = protocol.split.by
    if scenario in ("sequential", "poi") and by == "user-random":
        raise InputError(f"a random split would train a {scenario} model on its own future.")
    if scenario == "cross-domain" and by not in ("user-time", "user-random"):
        raise InputError(f"the cross-domain scenario holds out whole users its own way, and cannot be split by {by}.")
    if scenario in ("sequential", "poi") and by == "items":
        raise InputError(f"holding out items would cut holes in every {scenario} history. Use --scenario multimodal.")
    if scenario == "poi" and protocol.queries == "together":
        raise InputError("each check-in has a time of its own, so they cannot be one query together.")
    if protocol.keep_repeats and scenario not in ("sequential", "poi"):
        raise InputError(f"keep_repeats is for the sequential and poi scenarios. In {scenario}, a history is a set.")
    if protocol.keep_repeats and scenario == "sequential" and protocol.queries == "together":
        raise InputError("with keep_repeats, one query could have the same answer twice. Choose other `queries`.")
