"""Reads YAML: dataset cards, search spaces, suites and config files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from recommenders.config import describe
from recommenders.errors import InputError

MAX_BYTES = 100_000
MAX_VALUES = 100_000  # with each alias written out, since a few lines of them can stand for billions
NO_BREAK_SPACE = "\u00a0".encode()


class Declaration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    example: ClassVar[str | None] = None  # a line of YAML, for the message about an unknown key


DeclarationT = TypeVar("DeclarationT", bound=Declaration)


class _NoKeysError(InputError):
    """The YAML is no mapping."""


def shipped(folder: Literal["data", "search_spaces"]) -> Path:
    """A wheel holds these folders inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    installed = package / "_declarations" / folder
    return installed if installed.is_dir() else package.parent / folder


@contextmanager
def about(place: object, kind: type[BaseModel] | None = None) -> Iterator[None]:
    """Puts the file or the key in front of a complaint. ``kind`` is what the block validates."""
    try:
        yield
    except _NoKeysError:
        example = getattr(kind, "example", None) or "key: value"
        raise InputError(f"{place}: it must hold keys and their values, as in `{example}`.") from None
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{place}: {describe(error, kind)}.") from None


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        @cache
        def values(node: yaml.Node) -> int:
            if isinstance(node, yaml.MappingNode):
                return 1 + sum(values(key) + values(value) for key, value in node.value)
            return 1 + (sum(map(values, node.value)) if isinstance(node, yaml.SequenceNode) else 0)

        if values(node) > MAX_VALUES:
            raise InputError(f"with its aliases written out, it has more than {MAX_VALUES:,} values.")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]


def read_yaml(path: Path, as_text: bool = False) -> dict[str, Any]:
    """The mapping in a file. ``as_text`` leaves each value as text, since YAML takes 1e-5 for a word and 010 for 8."""
    try:
        with path.expanduser().open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), as_text)
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def parse_yaml(content: bytes, as_text: bool = False) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise InputError(f"such a file can have {MAX_BYTES:,} bytes, and this one has more.")
    try:
        parsed = yaml.load(content, _TextLoader if as_text else _Loader)
    except yaml.reader.ReaderError as error:
        raise InputError(f"this is not UTF-8 text ({error.reason}, at position {error.position}).") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " It has a no-break space, which YAML does not take for a space." if NO_BREAK_SPACE in content else ""
        raise InputError(f"{line}this is not valid YAML ({error.problem}).{hint}") from None
    except RecursionError:
        raise InputError("it is nested too deeply.") from None
    if not isinstance(parsed, dict):
        raise _NoKeysError("it must hold keys and their values.")
    return parsed


def read_declaration(path: Path, kind: type[DeclarationT]) -> DeclarationT:
    with about(path, kind):
        return kind.model_validate(read_yaml(path))
