"""The copies of users' source that a workspace keeps, each under the hash by which the records name it.

A hash covers the docstrings too. So that an edited docstring orphans nothing, source that is the same program as a
stored copy goes by that copy's hash.
"""

import difflib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, cast

from harness.workspace.built_in import built_in_digest, built_in_source
from harness.workspace.files import Record
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import SourceCheck
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.sources import Snapshot


class StoredSource(Record):
    program: str  # a hash that leaves the docstrings out
    files: dict[str, str]  # the text of each module, by its path from the folder that it is imported from
    at: float  # Unix seconds
    stands_for: str | None = None  # the hash of earlier source, if the user has said that the edit changes no result
    reason: str | None = None  # what they said


class Edit(NamedTuple):
    name: str  # of the plugin
    earlier: str  # the hash of its source before
    snapshot: Snapshot  # its source now


def stored_sources(workspace: Workspace) -> dict[str, StoredSource]:
    """By their hashes, oldest first."""
    found = {path.stem: StoredSource.read(path) for path in workspace.sources.glob("*.json")}
    return dict(sorted(found.items(), key=lambda pair: pair[1].at))


def recognise_sources(workspace: Workspace) -> None:
    """Have ``plugins.digests`` give the stored hashes from now on."""
    plugins.recognise(_hashes_by_program(stored_sources(workspace)))


def own_edits(workspace: Workspace, setup: Setup) -> list[Edit] | None:
    """The edits to the user's source since ``setup`` was recorded. None if some of it cannot be read from here."""
    stored = stored_sources(workspace) if setup.code else {}
    by_program = _hashes_by_program(stored)
    edits = []
    for key, digest in setup.code.items():
        kind, _, name = key.partition(" ")
        try:
            snapshot = plugins.present_source(cast(plugins.Kind, kind), name, workspace.root)
        except (InputError, OSError, ImportError, ValueError):
            return None
        if not snapshot.sources:  # a module that is not installed here
            return None
        then = by_program[stored[digest].program] if digest in stored else digest
        if digest != snapshot.digest and then != by_program.get(snapshot.program):
            edits.append(Edit(name, digest, snapshot))
    return edits


def _hashes_by_program(stored: Mapping[str, StoredSource]) -> dict[str, str]:
    """The hash that each program goes by: that of its oldest copy, or of the source that it was accepted for."""
    by_program = {source.program: digest for digest, source in reversed(list(stored.items()))}
    return by_program | {source.program: source.stands_for for source in stored.values() if source.stands_for}


def keep_sources(workspace: Workspace, setup: Setup) -> None:
    """Store the source behind ``setup``, unless the workspace has it already."""
    for (kind, name), plugin in plugins.in_use().items():
        snapshot = plugin.snapshot
        path = workspace.sources / f"{snapshot.digest}.json"
        if setup.code.get(f"{kind} {name}") == snapshot.digest and not path.exists():
            StoredSource(program=snapshot.program, files=snapshot.files, at=time.time()).write(path)
    digest = built_in_digest(setup.model)
    path = _built_in_copy(workspace, digest)
    if not path.exists():
        StoredSource(program=digest, files=built_in_source(setup.model).files, at=time.time()).write(path)


def accept_edit(workspace: Workspace, snapshot: Snapshot, earlier: str, reason: str) -> None:
    """Let ``snapshot`` stand for the source whose hash is ``earlier``."""
    source = StoredSource(
        program=snapshot.program, files=snapshot.files, at=time.time(), stands_for=earlier, reason=reason
    )
    source.write(workspace.sources / f"{snapshot.digest}.json")


def accept_built_in_edit(workspace: Workspace, sweep: SweepFolder, reason: str) -> bool:
    """Let today's built-in source stand for that of ``sweep``, in all its model's sweeps. Says whether it differs."""
    model, earlier = sweep.record.setup.model, sweep.source.holds_under
    digest = built_in_digest(model)
    if digest in earlier:
        return False
    for other in workspace.sweeps():
        known = other.source.holds_under
        if other.record.setup.model == model and known & earlier and digest not in known:
            other.add_check(digest, SourceCheck(holds=True, accepted=reason))
    return True


def _built_in_copy(workspace: Workspace, digest: str) -> Path:
    return workspace.sources / "built-in" / f"{digest}.json"


def source_diff(workspace: Workspace, earlier: str, snapshot: Snapshot) -> list[str]:
    """The lines of a unified diff. There are none if the workspace has no copy of the ``earlier`` source."""
    copies = [
        path for path in (workspace.sources / f"{earlier}.json", _built_in_copy(workspace, earlier)) if path.exists()
    ]
    if not copies:
        return []
    stored = StoredSource.read(copies[0])
    lines: list[str] = []
    for name in sorted(stored.files | snapshot.files):
        before, after = (files.get(name, "").splitlines() for files in (stored.files, snapshot.files))
        lines += difflib.unified_diff(before, after, f"{name} as it was tuned", f"{name} now", n=1, lineterm="")
    return lines
