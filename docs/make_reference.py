"""Writes the pages of docs/reference from the code: python docs/make_reference.py [FOLDER]

To change a page, change the help, the description or the docstring that it comes from, and run `make reference`.
"""

import ast
import dataclasses
import inspect
import json
import runpy
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args, get_origin
from unittest.mock import patch

import typer
from pydantic import AliasChoices, BaseModel
from pydantic.fields import FieldInfo
from torch import nn

import harness.api
import recommenders.api
from harness.__main__ import COMMANDS
from harness.checks.findings import Finding
from harness.datasets import protocols
from harness.datasets.cards import Card, catalogue
from harness.experiments.tuned import TunedConfig
from harness.inspection.status import Progress, Running
from harness.search import space_files
from harness.search.spaces import space_file
from harness.suites.schema import SuiteFile
from harness.workspace.protocol import Protocol
from harness.workspace.records.setups import DataInfo
from recommenders.registry import MODELS, model_class, model_title

NOTICE = "<!-- Written by `make reference`. Edit the code, and not this page. -->"

# Members of public classes that the harness itself uses, and that later releases need not keep.
INTERNAL = {
    "attentions", "block_count", "copied", "distinct_pairs", "flags", "from_flags", "from_layers", "from_projections",
    "from_sorted", "from_stored", "listed_choice", "mix", "newest_first", "next_states", "nodes", "objective",
    "own_value", "pluggable",
}  # fmt: skip

Blocks = Iterator[str]  # the headings, paragraphs and tables of a page


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|").replace("``", "`")


def code(value: object) -> str:
    """A value as one would type it. An unset or empty one is left blank."""
    if value in (None, "", [], {}) or isinstance(value, BaseModel):
        return ""
    return f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"


def codes(values: Iterable[object]) -> str:
    return ", ".join(map(code, values))


def docstring(thing: object) -> str:
    """Its own, and neither an inherited one nor the signature that a dataclass has in place of one."""
    text = inspect.cleandoc(thing.__doc__ or "")
    if inspect.isclass(thing) and text.startswith(f"{thing.__name__}("):
        return ""
    return text.replace("``", "`")


# What the code says about a field


@cache
def own_notes(kind: type) -> dict[str, str]:
    """For each attribute that the class itself declares: the docstring below it, or else the comment beside it."""
    if not kind.__module__.startswith(("harness", "recommenders")):
        return {}
    try:
        source = textwrap.dedent(inspect.getsource(kind))
    except OSError:  # it was made at run time, as the keys that stand for flags are
        return {}
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.ClassDef)
    notes = {}
    for statement, following in pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign):
            comment = source.splitlines()[(statement.end_lineno or 0) - 1].partition("  # ")[2]
            note = f"{comment[0].upper()}{comment[1:]}." if comment else ""
            if isinstance(following, ast.Expr):
                note = ast.literal_eval(following.value)
            notes[ast.unparse(statement.target)] = note
    return notes


def meaning(kind: type, name: str) -> str:
    """The field's description, or else the note of the nearest class that has one."""
    if issubclass(kind, BaseModel) and name in kind.model_fields:
        description = kind.model_fields[name].description
        if description:
            return description
    notes = (own_notes(parent).get(name) for parent in kind.__mro__)
    return next(filter(None, notes), "")


def types_within(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from types_within(argument)


def with_choices(text: str, field: FieldInfo) -> str:
    """The text, and then the values that the field takes, unless the text names them all."""
    literals = [kind for kind in types_within(field.annotation) if get_origin(kind) is Literal]
    values = [value for literal in literals for value in get_args(literal)]
    named = all(str(value) in text for value in values)
    if len(values) < 2 or named or get_origin(field.annotation) is dict:
        return text
    return f"{text} Choices: {codes(values)}."


def default(field: FieldInfo) -> str:
    return "required" if field.is_required() else code(field.get_default(call_default_factory=True))


# Commands


@cache
def commands() -> dict[str, Any]:
    """Each command's parser, by what one types for it. A command's module is run only until it would start parsing."""
    found: dict[str, Any] = {}
    for name in COMMANDS:
        with patch.object(typer.Typer, "__call__", autospec=True) as start:
            runpy.run_module(f"harness.{name}", run_name="__main__")
        parser = typer.main.get_command(start.call_args.args[0])
        actions = getattr(parser, "commands", {"": parser})
        found |= {f"{name} {action}".strip(): one for action, one in actions.items()}
    return found


def flag_row(flag: Any) -> list[str]:
    spelling = ", ".join(flag.opts) if flag.param_type_name == "option" else ""
    typed = f"{spelling} {flag.metavar or ''}".strip()
    shown = flag.show_default if isinstance(flag.show_default, str) else code(flag.default)
    if flag.required:
        shown = "required"
    elif flag.envvar:
        shown = f"`${flag.envvar}`"
    elif flag.default is False:
        shown = ""
    return [code(typed), flag.rich_help_panel or "", shown, flag.help or ""]


def commands_page() -> Blocks:
    yield "# Commands and flags"
    yield "Run a command as `python -m harness.NAME`. The [reference](../reference.md) has the rules that all share."
    for name, parser in commands().items():
        rows = [flag_row(flag) for flag in parser.params if not flag.hidden]
        yield f"## {name}"
        yield inspect.cleandoc(parser.help)
        yield table(["Flag", "Group", "Default", "Meaning"], sorted(rows, key=lambda row: row[1]))


# Keys of files


def key_names(name: str, field: FieldInfo) -> list[str]:
    if isinstance(field.validation_alias, AliasChoices):
        return [str(choice) for choice in field.validation_alias.choices]
    return [field.alias or name]


def flags_of(command: str) -> dict[str, str]:
    """The meaning of each flag, for a key of the same name that has no description of its own."""
    return {flag.name: f"As `{flag.opts[0]}`: {flag.help}" for flag in commands()[command].params}


def key_tables(kinds: Sequence[type[BaseModel]], flags: Mapping[str, str] | None = None) -> Blocks:
    """The keys of these classes in one table, and then a table for each kind of mapping within them."""
    waiting, seen = [("", kinds)], set(kinds)
    while waiting:
        place, owners = waiting.pop(0)
        rows: dict[str, list[str]] = {}
        for kind in owners:
            for name, field in kind.model_fields.items():
                keys = key_names(name, field)
                text = meaning(kind, name) or (flags or {}).get(name, "")
                rows.setdefault(name, [codes(keys), default(field), with_choices(text, field)])
                for inner in types_within(field.annotation):
                    if inspect.isclass(inner) and issubclass(inner, BaseModel) and inner not in seen:
                        seen.add(inner)
                        waiting.append((f"{place}.{keys[0]}".lstrip("."), [inner]))
        if place:
            yield f"Within `{place}`:"
        yield table(["Key", "Default", "Meaning"], rows.values())


def keys_page() -> Blocks:
    yield "# Keys of the YAML files"
    yield "All of these files follow the [same rules](../reference.md#yaml-files)."
    yield "## Cards"
    yield "A card describes [a dataset's files](../data.md#your-own-data)."
    yield from key_tables([Card])
    yield "## Protocols"
    yield (
        "A key that a [protocol](../data.md#protocols) leaves out has its value in the one that it extends. The "
        "defaults below hold only where [`standard`](../../data/protocols/standard.yaml) sets nothing either."
    )
    yield from key_tables([protocols.ProtocolFile, Protocol])
    yield "## Suites"
    yield "A [suite](../evaluation.md#your-own-suite) lists models, datasets and one budget."
    yield "A key that has the name of a [flag](commands.md#tune) means the same for every row, with the same default."
    yield from key_tables([SuiteFile], flags_of("tune"))
    yield "## Spaces"
    yield "A [space](../search.md#your-own-space) says which configs a sweep may try."
    yield from key_tables([space_files._File])
    yield "Within an axis that is written as a mapping:"
    yield from key_tables([space_files._Entry])
    yield "## Config files"
    yield "Sweeps and finals write these. The keys from `model_version` on are those of a shipped, tuned config."
    yield from key_tables([TunedConfig])


# Datasets and models


def source_of(card: Card) -> str:
    if not card.layouts:
        return "The data is generated."
    if not card.downloads:
        return card.manual or ""
    pinned = [one.sha256 or checksum for one in card.downloads for checksum in one.members.values() or [None]]
    checksums = "All" if all(pinned) else "Some" if any(pinned) else "None"
    second = " There is a second source." if card.fallback_downloads else ""
    return f"They are downloaded. {checksums} of them have pinned checksums.{second}"


def datasets_page() -> Blocks:
    yield "# The catalogue of datasets"
    yield "These come from the cards in [`data/`](../../data). [Data](../data.md) says how to use them."
    for name, card in catalogue().items():
        facts = {
            "Scenarios, the default first": codes(card.scenarios),
            "Default protocol": code(card.protocol),
            "Files": "; or ".join(codes(dict.fromkeys(layout.names)) for layout in card.layouts),
            "How you get them": source_of(card),
            "Credit": card.credit,
            "Terms": card.terms,
        }
        yield f"## {name}"
        yield card.description
        yield "\n".join(f"- **{title}:** {text}" for title, text in facts.items() if text)


def setting_row(config: type[BaseModel], name: str, searched: bool) -> list[str]:
    field = config.model_fields[name]
    text = with_choices(meaning(config, name), field)
    return [code(name), default(field) or "unset", "yes" if searched else "", text]


def models_page() -> Blocks:
    yield "# Each model and its settings"
    yield (
        "Each section is the docstring of a model's file, with its departures from its authors' code, and then its "
        "settings. [Models](../models.md) has what they share, with the schedules, noises and samplers."
    )
    for name in MODELS:
        model, space = model_class(name), space_file(name)
        config = model.config_class
        yield f"## {model_title(name)}"
        yield f"`--model {name}` runs in {codes(model.scenarios)}."
        yield docstring(inspect.getmodule(model))
        if space.presets:
            yield f"Its [presets](../../search_spaces/{name}.yaml) are {codes(space.presets)}."
        if config.model_fields:
            rows = [setting_row(config, setting, setting in space.axes) for setting in config.model_fields]
            yield docstring(config)
            yield table(["Setting", "Default", "Default axis", "Meaning"], rows)


# Python


def call(name: str, function: Any) -> str:
    """Its name and parameters, without their types."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]
    plain = [one.replace(annotation=one.empty) for one in parameters]
    return code(f"{name}{inspect.Signature(plain)}")


def members(kind: type) -> Iterator[list[str]]:
    """Those of the class's fields, attributes and own methods of which the code says something."""
    fields = list(kind.model_fields) if issubclass(kind, BaseModel) else getattr(kind, "__dataclass_fields__", [])
    flags = flags_of("tune") if kind.__module__ == "harness.requests" else {}
    for name in dict.fromkeys([*fields, *own_notes(kind)]):
        text = meaning(kind, name) or flags.get(name)
        if text and name not in INTERNAL:
            yield [code(name), text]
    for name, member in vars(kind).items():
        if name.startswith("_") or name in INTERNAL:
            continue
        if isinstance(member, property | cached_property) and member.__doc__:
            yield [code(name), docstring(member)]
        elif inspect.isfunction(member) or isinstance(member, classmethod):
            method = getattr(kind, name)
            if method.__doc__:
                yield [call(name, method), docstring(method)]


def public_names(module: ModuleType) -> Blocks:
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            yield from (f"## {name}", call(name, thing), docstring(thing))
        elif inspect.isclass(thing):
            yield f"## {name}"
            if dataclasses.is_dataclass(thing) or issubclass(thing, nn.Module):
                yield call(name, thing.__init__)
            yield docstring(thing)
            rows = list(members(thing))
            if rows:
                yield table(["Member", "Meaning"], rows)


def interface_page() -> Blocks:
    yield "# The model interface"
    yield "These are the classes and functions of `recommenders.api`. [Adding a model](../own-models.md) uses them."
    yield from public_names(recommenders.api)


def python_page() -> Blocks:
    yield "# The Python API"
    yield docstring(harness.api)
    yield from public_names(harness.api)


def json_page() -> Blocks:
    yield "# Objects in the JSON output"
    yield "The [reference](../reference.md#json) says which command prints which keys."
    objects = {
        "The object `data`": DataInfo,
        "A row of `status`": Progress,
        "A running trial of `status`": Running,
        "A step of `check`": Finding,
    }
    for title, kind in objects.items():
        yield f"## {title}"
        yield table(["Key", "Meaning"], ([code(name), meaning(kind, name)] for name in own_notes(kind)))


PAGES = {
    "commands": commands_page,
    "keys": keys_page,
    "datasets": datasets_page,
    "models": models_page,
    "interface": interface_page,
    "python": python_page,
    "json": json_page,
}


def write_pages(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, page in PAGES.items():
        blocks = [NOTICE, *filter(None, page())]
        (folder / f"{name}.md").write_text("\n\n".join(blocks) + "\n", "utf-8")


if __name__ == "__main__":
    write_pages(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("reference"))
