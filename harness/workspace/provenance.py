"""The one rule of provenance: a result stands while today's code would give it. This runs none of a user's code.

An edit to a user's own source makes its sweeps stale at once. Built-in source also changes with every upgrade, so after
a change to that, a sweep is unchecked until experiments/replays.py has trained a little of it again.
"""

import shlex
from pathlib import Path

from harness.workspace.built_in import built_in_digest
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import Standing
from harness.workspace.sources import own_edits

CURRENT = Standing(state="current")


def standing(workspace: Workspace, sweep: SweepFolder) -> Standing:
    if workspace.archived is not None:  # today's code says nothing of someone else's archive
        return workspace.archived.get(sweep.path.name) or _among_siblings(workspace, sweep)
    setup = sweep.record.setup
    try:
        edits = own_edits(workspace, setup)
    except SyntaxError as error:
        return Standing(state="stale", reason=f"{Path(error.filename or '').name} has changed since")
    if edits is None and _among_siblings(workspace, sweep) != CURRENT:
        return _among_siblings(workspace, sweep)
    if edits:
        return Standing(state="stale", reason=f"{edits[0].name} has changed since")
    check = sweep.source.checks.get(built_in_digest(setup.model))
    if check is None:
        return Standing(state="unchecked", reason="built-in code that it uses has changed since")
    if not check.holds:
        return Standing(state="stale", reason=f"built-in code has changed since ({check.finding})")
    return CURRENT


def same_code(workspace: Workspace, first: SweepFolder, second: SweepFolder) -> bool:
    """Whether the results of two sweeps may stand together, as a model's and its control's must."""
    if standing(workspace, first) == standing(workspace, second) == CURRENT:
        return True
    ours, theirs = first.record.setup, second.record.setup
    shared = ours.code.keys() & theirs.code.keys()
    same_own = ours.model == theirs.model and all(ours.code[key] == theirs.code[key] for key in shared)
    same_built_in = bool(first.source.holds_under & second.source.holds_under)
    return same_own and same_built_in and ours.model_version == theirs.model_version


def remedy(sweep: SweepFolder, found: Standing, row: str) -> str:
    """The commands that bring the sweep's ``row`` up to date, from the workspace's folder."""
    if found.state == "unchecked":
        return f"python -m harness.sweeps check {sweep.path.name}"
    final, data = sweep.final(), sweep.record.setup.data
    flags = [f"--name={row}", f"--dataset={data.name}"]
    if final and final.seeds_tried > 1:
        flags.append(f"--seeds={final.seeds_tried}")
    return f"python -m harness.tune --sweep {sweep.path.name} --redo && python -m harness.final {shlex.join(flags)}"


def _among_siblings(workspace: Workspace, sweep: SweepFolder) -> Standing:
    """Where the source is not at hand, the model's code is taken to be that of its sweep that was last asked for."""
    setup = sweep.record.setup
    siblings = [other.record for other in workspace.sweeps() if other.record.setup.model == setup.model]
    latest = max(siblings, key=lambda record: (record.setup.model_version, record.at), default=sweep.record)
    if _model_code(latest.setup) == _model_code(setup):
        return CURRENT
    return Standing(state="stale", reason=f"{setup.model} has changed since")


def _model_code(setup: Setup) -> tuple[int, str | None]:
    return setup.model_version, setup.code.get(f"model {setup.model}")
