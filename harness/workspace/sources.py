"""The copies of users' source that a workspace keeps, each under the hash by which the records name it.

A hash covers the docstrings too. So that an edited docstring orphans nothing, source that is the same program as a
stored copy goes by that copy's hash.
"""

import difflib
import time
from collections.abc import Iterator
from typing import cast

from harness.workspace.files import Record
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from recommenders import plugins
from recommenders.sources import Snapshot


class StoredSource(Record):
    program: str  # a hash that leaves the docstrings out
    files: dict[str, str]  # the text of each module, by its path from the folder that it is imported from
    at: float  # Unix seconds
    stands_for: str | None = None  # the hash of earlier source, if the user has said that the edit changes no result
    reason: str | None = None  # what they said


def stored_sources(workspace: Workspace) -> dict[str, StoredSource]:
    """By their hashes, oldest first."""
    found = {path.stem: StoredSource.read(path) for path in workspace.sources.glob("*.json")}
    return dict(sorted(found.items(), key=lambda pair: pair[1].at))


def recognise_sources(workspace: Workspace) -> dict[str, str]:
    """Have ``plugins.digests`` give the stored hashes from now on. Returns the hash that each stored one goes by."""
    stored = stored_sources(workspace)
    by_program = {source.program: digest for digest, source in reversed(stored.items())}
    by_program |= {source.program: source.stands_for for source in stored.values() if source.stands_for}
    plugins.recognise(by_program)
    return {digest: by_program[source.program] for digest, source in stored.items()}


def keep_sources(workspace: Workspace, setup: Setup) -> None:
    """Store the source behind ``setup``, unless the workspace has it already."""
    for _, digest, snapshot in loaded_sources(setup):
        path = workspace.sources / f"{digest}.json"
        if snapshot.digest == digest and not path.exists():
            StoredSource(program=snapshot.program, files=snapshot.files, at=time.time()).write(path)


def accept_edit(workspace: Workspace, snapshot: Snapshot, earlier: str, reason: str) -> None:
    """Let ``snapshot`` stand for the source whose hash is ``earlier``."""
    source = StoredSource(
        program=snapshot.program, files=snapshot.files, at=time.time(), stands_for=earlier, reason=reason
    )
    source.write(workspace.sources / f"{snapshot.digest}.json")


def loaded_sources(setup: Setup) -> Iterator[tuple[str, str, Snapshot]]:
    """For each loaded plugin of ``setup``: its name, its hash in the record, and its source as it is now."""
    loaded = plugins.in_use()
    for key, digest in setup.code.items():
        kind, _, name = key.partition(" ")
        if plugin := loaded.get((cast(plugins.Kind, kind), name)):
            yield name, digest, plugin.snapshot


def source_diff(workspace: Workspace, earlier: str, snapshot: Snapshot) -> list[str]:
    """The lines of a unified diff. There are none if the workspace has no copy of the ``earlier`` source."""
    if (stored := stored_sources(workspace).get(earlier)) is None:
        return []
    lines: list[str] = []
    for name in sorted(stored.files | snapshot.files):
        before, after = (files.get(name, "").splitlines() for files in (stored.files, snapshot.files))
        lines += difflib.unified_diff(before, after, f"{name} as it was tuned", f"{name} now", n=1, lineterm="")
    return lines
