"""The built-in source behind a model's results: its modules of `recommenders`, and what trains and scores it."""

import hashlib
from functools import cache
from pathlib import Path

from recommenders.registry import MODELS
from recommenders.sources import Snapshot, Source, imported_names

ROOT = Path(__file__).parent.parent.parent
FOLDERS = ("recommenders", "harness/training", "harness/evaluation")


def read_sources() -> dict[str, Source]:
    """Each module of those folders as it is on disk now, by its name."""
    sources = {}
    for folder in FOLDERS:
        for path in sorted((ROOT / folder).rglob("*.py")):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            sources[name] = Source.read(path)
    return sources


# A process keeps running the modules that it has imported, whatever happens to their files.
_sources_in_use = cache(read_sources)


@cache
def built_in_source(model: str) -> Snapshot:
    """A user's model may build on any built-in one, so all of them count for it."""
    sources = _sources_in_use()
    if model not in MODELS:
        return Snapshot("recommenders", sources)
    module = MODELS[model].partition(":")[0]
    used = {name: source for name, source in sources.items() if name.startswith("harness.")}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in sources and name not in used:
            used[name] = sources[name]
            waiting += _imports_of(name)
    return Snapshot(module, used)


@cache
def built_in_digest(model: str) -> str:
    """A hash of the text. Even an edited comment changes it, which is harmless: a replay then finds no difference."""
    texts = sorted(built_in_source(model).files.items())
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:12]


def is_on_disk(snapshot: Snapshot) -> bool:
    """Whether importing its modules now would give the same program."""
    present = {name: source for name, source in read_sources().items() if name in snapshot.sources}
    now = Snapshot(snapshot.module, present)
    return now.files == snapshot.files or now.program == snapshot.program


@cache
def _imports_of(name: str) -> list[str]:
    return list(imported_names(name, _sources_in_use()[name]))
