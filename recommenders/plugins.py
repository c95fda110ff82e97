"""Users' own models, schedules, noises, samplers and metrics: FILE.py:NAME, MODULE:NAME, or an entry point's name.

A model can also be SUITE.yaml:NAME, which is that suite's entry with a command.
"""

import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from recommenders.commands import SUITE_ENDINGS, read_command
from recommenders.errors import InputError
from recommenders.names import find_name, match_name
from recommenders.sources import Snapshot

Kind = Literal["model", "schedule", "noise", "sampler", "metric", "encoder"]
FILE_ENDINGS = (".py", *SUITE_ENDINGS)


@dataclass(frozen=True)
class Plugin:
    snapshot: Snapshot
    attribute: str


Plugins = Mapping[tuple[Kind, str], Plugin]

_read: dict[tuple[Kind, str], Plugin] = {}
_loaded: dict[tuple[Kind, str], Any] = {}
_earlier_digests: dict[str, str] = {}  # by the hash of the program without its docstrings


def own_name(kind: Kind, typed: str) -> str | None:
    """The one spelling of a name, or None if it is no plugin's. This runs none of the user's code."""
    if (kind, typed) in _read:
        return typed
    place, colon, attribute = typed.strip().rpartition(":")
    if not colon:
        if typed.endswith(FILE_ENDINGS):
            raise InputError(f"Say which {kind} of that file, as in {typed}:NAME.")
        return find_name(typed, installed(kind))
    if place.endswith(FILE_ENDINGS):
        path = Path(place).expanduser().resolve()
        place = (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
    return f"{place}:{attribute}"


@cache
def installed(kind: Kind) -> dict[str, str]:
    return {point.name: point.value for point in metadata.entry_points(group=f"direc_harness.{kind}s")}


def load(kind: Kind, name: str, home: Path | None = None) -> Any:
    """The class or function. It is looked for from the current folder, and then from ``home``."""
    key = (kind, name)
    if key not in _loaded:
        try:
            plugin = _read.get(key) or _plugin(installed(kind).get(name, name), home)
            module = plugin.snapshot.imported()
        except Exception as error:
            raise InputError(f"Cannot load the {kind} {name}. {_explained(error)}") from error
        names = [known for known, value in vars(module).items() if callable(value)]
        if plugin.attribute not in names:
            own = [known for known in names if getattr(vars(module)[known], "__module__", "") == module.__name__]
            meant = match_name(plugin.attribute, own, f"{kind} in {name.rpartition(':')[0] or name}:")
            raise InputError(f"Cannot load the {kind} {name}. It is spelt {meant}.")
        _read[key], _loaded[key] = plugin, vars(module)[plugin.attribute]
    return _loaded[key]


def present_source(kind: Kind, name: str, home: Path) -> Snapshot:
    """The source that ``load`` would run. This runs none of it."""
    plugin = _read.get((kind, name)) or _plugin(installed(kind).get(name, name), home)
    return plugin.snapshot


def digests(values: Iterable[object]) -> dict[str, str]:
    """The hash of the source behind each of the values that is a loaded plugin's name, keyed as ``KIND NAME``."""
    names = {value for value in values if isinstance(value, str)}
    return {
        f"{kind} {name}": _earlier_digests.get(plugin.snapshot.program, plugin.snapshot.digest)
        for (kind, name), plugin in sorted(_read.items())
        if name in names
    }


def recognise(earlier: Mapping[str, str]) -> None:
    """From now on, source whose ``Snapshot.program`` is a key of ``earlier`` has that key's value as its hash."""
    _earlier_digests.clear()
    _earlier_digests.update(earlier)


def in_use() -> Plugins:
    return dict(_read)


def adopt(plugins: Plugins) -> None:
    """Take another process's copies, instead of reading files that may differ or not be here."""
    _read.update(plugins)


def forget() -> None:
    """Read the source again when it is next needed."""
    _read.clear()
    _loaded.clear()
    _earlier_digests.clear()


def _plugin(reference: str, home: Path | None) -> Plugin:
    place, colon, attribute = reference.rpartition(":")
    if not colon:
        raise InputError("No installed package provides it.")
    file = place if place.endswith(FILE_ENDINGS) else place.partition(".")[0]
    starts = [Path.cwd(), *([home] if home else [])]
    start = next((one for one in starts if (one / file).exists() or (one / f"{file}.py").exists()), starts[0])
    if not place.endswith(FILE_ENDINGS):
        return Plugin(Snapshot.of_module(place, start), attribute)
    if not (start / place).is_file():
        raise InputError(f"There is no file {start / place}.")
    if place.endswith(SUITE_ENDINGS):
        return Plugin(read_command(start / place, attribute).snapshot((start / place).parent), "MODEL")
    return Plugin(Snapshot.of_file(start / place, start), attribute)


def _explained(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"
