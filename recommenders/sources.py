"""A copy of a user's Python source, taken once. What is hashed is then exactly what runs, here and on every worker."""

import ast
import hashlib
import importlib
import importlib.abc
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

NEVER_OWN = {"harness", "recommenders", *sys.stdlib_module_names}
FILE_PREFIX = "_own_"  # of a module that was named by its file, whose stem may be another module's name


@dataclass(frozen=True)
class Source(importlib.abc.InspectLoader):
    path: Path  # for a package, its __init__.py, which need not exist
    text: str

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls(path, importlib.util.decode_source(path.read_bytes()))

    def get_source(self, fullname: str) -> str:
        return self.text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)

    def is_package(self, fullname: str) -> bool:
        return self.path.name == "__init__.py"


@dataclass(frozen=True)
class Snapshot:
    """A module, and the user's other modules that it imports, directly or not."""

    module: str
    sources: dict[str, Source]

    @classmethod
    def of_file(cls, path: Path, start: Path) -> "Snapshot":
        name = FILE_PREFIX + path.stem.replace(".", "_")
        return cls(name, _gather({name: Source.read(path)}, [path.parent, start], None))

    @classmethod
    def of_module(cls, name: str, start: Path) -> "Snapshot":
        top = name.partition(".")[0]
        roots = [start] if _find(top, [start]) or _find(name, [start]) else _installed_in(top)
        library = any(root.is_relative_to(sysconfig.get_path("purelib")) for root in roots)
        own = {part: source for part in _lineage(name) if (source := _find(part, roots))}
        return cls(name, _gather(own, roots, top if library else None))

    @cached_property
    def digest(self) -> str:
        """Comments and layout do not count."""
        programs = sorted(ast.unparse(ast.parse(source.text)) for source in self.sources.values())
        return hashlib.sha256(repr(programs).encode()).hexdigest()[:12]

    @cached_property
    def program(self) -> str:
        """Like ``digest``, but docstrings do not count either."""
        trees = (_WithoutDocstrings().visit(ast.parse(source.text)) for source in self.sources.values())
        return hashlib.sha256(repr(sorted(map(ast.unparse, trees))).encode()).hexdigest()[:12]

    @property
    def files(self) -> dict[str, str]:
        """The text of each module, by its path from the folder that it is imported from."""
        paths = {
            name: source.path.parts[-1 - name.count(".") - source.is_package(name) :]
            for name, source in self.sources.items()
        }
        return {"/".join(parts): self.sources[name].text for name, parts in paths.items()}

    def imported(self) -> ModuleType:
        if any(_FINDER.sources.get(name) != source for name, source in self.sources.items()):
            for name in self.sources:  # they were imported before an edit, or are another folder's of the same name
                sys.modules.pop(name, None)
            _FINDER.sources |= self.sources
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        return importlib.import_module(self.module)


class _WithoutDocstrings(ast.NodeTransformer):
    """Removes each statement that is nothing but a string, and each ``pass``, whose place a docstring can take."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def find_spec(self, name: str, path: object = None, target: ModuleType | None = None) -> ModuleSpec | None:
        source = self.sources.get(name)
        if source is None or target is not None:  # importlib.reload means the file as it is now
            return None
        return importlib.util.spec_from_file_location(name, source.path, loader=source)


_FINDER = _Finder()


def _installed_in(top: str) -> list[Path]:
    spec = importlib.util.find_spec(top)
    if spec is None or not (spec.origin or spec.submodule_search_locations):
        return []
    return [Path(place).parent for place in spec.submodule_search_locations or [str(spec.origin)]]


def _find(name: str, roots: Sequence[Path]) -> Source | None:
    if name.partition(".")[0] in NEVER_OWN:
        return None
    for place in (root.joinpath(*name.split(".")) for root in roots):
        for path in (place / "__init__.py", place.with_suffix(".py")):
            if path.is_file():
                return Source.read(path)
    return None


def _gather(found: dict[str, Source], roots: Sequence[Path], only_package: str | None) -> dict[str, Source]:
    waiting = list(found)
    while waiting:
        importer = waiting.pop()
        for name in imported_names(importer, found[importer]):
            if name not in found and only_package in (None, name.partition(".")[0]) and (source := _find(name, roots)):
                found[name] = source
                waiting.append(name)
    for name, source in list(found.items()):  # folders without an __init__.py
        for depth, package in enumerate(reversed(_lineage(name)[:-1]), source.is_package(name)):
            found.setdefault(package, Source(source.path.parents[depth] / "__init__.py", ""))
    return found


def imported_names(name: str, source: Source) -> Iterator[str]:
    """Every name that an import statement of the module might load."""
    package = name if source.is_package(name) else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(source.text, source.path)):
        if isinstance(node, ast.Import):
            yield from (part for alias in node.names for part in _lineage(alias.name))
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (part for alias in node.names for part in _lineage(f"{base}.{alias.name}"))


def _lineage(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]
