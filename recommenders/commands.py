"""A suite's entry with a ``command``, read as the source of a model. Reading it runs nothing, and needs no torch.

Such a model is called SUITE.yaml:NAME, as another is called FILE.py:CLASS. So a record holds only that name, and the
words that run always come from the user's own file.
"""

import hashlib
import os
import pprint
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Formatter
from typing import Any, ClassVar, Literal

import yaml
from pydantic import BaseModel, ConfigDict

from recommenders.errors import InputError
from recommenders.sources import Snapshot, Source

SUITE_ENDINGS = (".yaml", ".yml", ".json")
FILLED_IN = ("data", "part", "lists", "length", "seed")  # by the harness; any other placeholder is a setting
# A command also names outputs and data, so only scripts and configs count as its source.
SOURCE_ENDINGS = (".py", ".sh", ".r", ".jl", ".js", ".jar", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
MODULE = '''\
"""Stands for the command, and for those of its files that are not Python."""

from recommenders.programs import program_class

MODEL = program_class(__file__, {entry})
FILES = {files}
'''

ExportFormat = Literal["csv", "recbole"]


def is_command(model: str) -> bool:
    return model.rpartition(":")[0].endswith(SUITE_ENDINGS)


class Command(BaseModel):
    """Those keys of a suite's entry that say what runs. harness/suites/schema.py describes them."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    name: str
    command: list[str]
    format: ExportFormat = "csv"
    deterministic: bool = False
    diffusion: bool = False

    @property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(name for word in self.command for name in _placeholders(word)))

    @property
    def settings(self) -> list[str]:
        return [name for name in self.placeholders if name not in FILLED_IN]

    def words(self, values: Mapping[str, object]) -> list[str]:
        """With each placeholder filled in. A word stays one word, whatever the value holds."""
        return [word.format_map(values) for word in self.command]

    def snapshot(self, folder: Path) -> Snapshot:
        """A module that defines the model, with the files in ``folder`` that the command names and what they import."""
        module = "_command_" + hashlib.sha256(self.name.encode()).hexdigest()[:8]
        python: dict[str, Source] = {}
        others: dict[str, list[str]] = {}
        for word, path in self._files(folder):
            found = _python_sources(path, folder)
            python |= found
            if not found:
                others[word] = _lines(path)
        if self.command[1:2] == ["-m"]:
            python |= _module_sources("".join(self.command[2:3]), folder)
        text = MODULE.format(entry=pprint.pformat(self.model_dump()), files=pprint.pformat(others))
        # Under other names than their own, they are hashed and stored, but nothing can import them by accident.
        sources = {f"{module}_{name}": source for name, source in python.items()}
        return Snapshot(module, {module: Source(folder / "__command__.py", text), **sources})

    def _files(self, folder: Path) -> Iterator[tuple[str, Path]]:
        """Each source file that a word names, also as in --config=small.yaml."""
        for position, word in enumerate(self.command):
            if any(_placeholders(word)):
                continue
            named = word.format().rpartition("=")[2]
            path = folder / named
            if not os.path.isfile(path):  # noqa: PTH113  # Path.is_file raises for a word too long to be a name
                if position == 1 and word.endswith(".py"):
                    raise InputError(f"There is no file {path}.")
                continue
            is_own_program = position == 0 and path.resolve().is_relative_to(folder.resolve())
            if is_own_program or path.suffix.casefold() in SOURCE_ENDINGS:
                yield named, path


class _TextLoader(yaml.SafeLoader):
    """Leaves each value as it was typed, since YAML takes 010 for 8 and no for false."""

    yaml_implicit_resolvers: ClassVar = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # type: ignore[misc]


def read_command(suite: Path, name: str) -> Command:
    try:
        content = yaml.load(suite.read_bytes(), _TextLoader)
    except yaml.YAMLError:
        raise InputError(f"{suite} is not valid YAML.") from None
    entries = [entry for group in [content, *_mappings(content, "groups")] for entry in _mappings(group, "models")]
    named = [entry for entry in entries if "command" in entry and str(entry.get("name")).split() == name.split()]
    if not named:
        raise InputError(f"{suite} has no entry of that name with a `command`.")
    command, *others = map(Command.model_validate, named)
    if any(other != command for other in others):
        raise InputError("Two entries of that name have different commands. Give each a name of its own.")
    if missing := [one for one in ("data", "lists") if one not in command.placeholders]:
        raise InputError(f"Its command lacks {{{missing[0]}}}. The program must read {{data}}, and write to {{lists}}.")
    if any(_placeholders(command.command[0])):
        raise InputError("The first word of a command is the program, so it takes no placeholder.")
    return command


def _mappings(content: Any, key: str) -> list[dict[str, Any]]:
    """The mapping under ``key``, or those in the list there."""
    given = content.get(key) if isinstance(content, dict) else None
    return [one for one in (given if isinstance(given, list) else [given]) if isinstance(one, dict)]


def _placeholders(word: str) -> Iterator[str]:
    advice = "A placeholder is a plain name, as in {lr}. For a brace itself, write {{ or }}"
    try:
        pieces = list(Formatter().parse(word))
    except ValueError:
        raise InputError(f"The word {word} has a lone brace. {advice}.") from None
    for _, name, layout, conversion in pieces:
        if name is None:
            continue
        if layout or conversion or not re.fullmatch(r"[A-Za-z]\w*", name):
            raise InputError(f"The braces in the word {word} hold no placeholder. {advice}.")
        yield name


def _python_sources(path: Path, folder: Path) -> dict[str, Source]:
    """There are none if it is no Python that this version can read. The command may well run another version."""
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError, ImportError):
            found = Snapshot.of_file(path, folder).sources
            # Two scripts in different folders can have one name.
            place = re.sub(r"\W", "_", os.path.relpath(path.parent, folder))
            return {f"{place}_{name}": source for name, source in found.items()}
    return {}


def _module_sources(name: str, folder: Path) -> dict[str, Source]:
    """For ``python -m name``, if that is in the folder and not a library."""
    place = folder.joinpath(*name.split("."))
    if place.is_dir():
        return Snapshot.of_module(f"{name}.__main__", folder).sources
    return Snapshot.of_module(name, folder).sources if place.with_suffix(".py").is_file() else {}


def _lines(path: Path) -> list[str]:
    """Its lines, so that an edit can be shown, or else its hash."""
    content = path.read_bytes()
    if len(content) < 100_000:
        with suppress(UnicodeDecodeError):
            return content.decode().splitlines()
    return [hashlib.sha256(content).hexdigest()]
