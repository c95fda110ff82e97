"""Which stored sweeps today's code can go on with, test or recommend from."""

import logging
from collections.abc import Sequence
from typing import cast

from harness.experiments.replays import check_sweep
from harness.inspection.lookup import by_row
from harness.inspection.winners import best_final
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import Run, ranked
from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import Standing
from harness.workspace.sources import own_edits, source_diff
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.registry import model_class

log = logging.getLogger(__name__)

DIFF_LINES = 30  # in a message; `harness.sweeps diff` shows all


def load_code(workspace: Workspace, setup: Setup) -> None:
    """Import the code that a record names, from the current folder or else from the workspace."""
    for key in setup.code:
        kind, _, name = key.partition(" ")
        plugins.load(cast(plugins.Kind, kind), name, workspace.root)


def changed_code(workspace: Workspace, setup: Setup) -> str | None:
    """Load a record's own code, and say how that or the model's version has changed. A sentence can follow the text."""
    load_code(workspace, setup)
    for edit in own_edits(workspace, setup) or []:
        lines = source_diff(workspace, edit.earlier, edit.snapshot)
        more = [f"... and {len(lines) - DIFF_LINES} more lines"] if len(lines) > DIFF_LINES else []
        return "\n    ".join([f"{edit.name} has changed since.", *lines[:DIFF_LINES], *more]) + "\n"
    return None if setup.model_version == model_class(setup.model).version else f"{setup.model} has changed since. "


def checked_standing(workspace: Workspace, sweep: SweepFolder) -> Standing:
    """Its standing, after a replay if that is needed. Raises InputError if it cannot be replayed here."""
    load_code(workspace, sweep.record.setup)
    if standing(workspace, sweep).state == "unchecked":
        try:
            check_sweep(workspace, sweep)
        except InputError as error:
            accept = workspace.command("sweeps", "accept-edit", sweep.path.name, "--reason", "WHY")
            raise InputError(
                f"Built-in code has changed since {sweep.path.name} ran, and it cannot be checked here: {error} Run "
                f"`harness.sweeps check` where it can or, if the change cannot alter its results: {accept}"
            ) from None
    return standing(workspace, sweep)


def why_stale(workspace: Workspace, sweep: SweepFolder) -> str | None:
    """Like ``changed_code``, with the built-in code too."""
    if changed := changed_code(workspace, sweep.record.setup):
        return changed
    found = checked_standing(workspace, sweep)
    return f"{found.reason}. " if found.state == "stale" else None


def usable_sweeps(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> list[SweepFolder]:
    """Those of ``sweeps`` that have a complete trial of today's code."""
    chosen = []
    for sweep in sweeps:
        try:
            changed = why_stale(workspace, sweep)
        except InputError as error:
            log.warning("Skipping %s. %s", sweep.path.name, error)
            continue
        if changed:
            redo = workspace.command("tune", "--sweep", sweep.path.name, "--redo")
            accept = workspace.command("sweeps", "accept-edit", sweep.path.name, "--reason", "WHY")
            other_way = f"\nIf the edit cannot change its results: {accept}" if "\n" in changed else ""
            log.warning("Skipping %s: %sTune it again: %s%s", sweep.path.name, changed, redo, other_way)
        elif not _has_complete_trial(sweep):
            log.warning("Skipping %s: it has no complete trial.", sweep.path.name)
        else:
            chosen.append(sweep)
    if not chosen:
        raise InputError(
            "No sweep with a complete trial matches. `python -m harness.sweeps list` shows the sweeps here."
        )
    return chosen


def _has_complete_trial(sweep: SweepFolder) -> bool:
    """It reads no further than the first. Reading all trials of a large workspace takes seconds."""
    return any(ranked([Run.read(path)]) for path in sorted(sweep.path.glob("trials/*/run.json")))


def winning_final(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> tuple[SweepFolder, Final]:
    """The final that a report would show for the one row of ``sweeps``. A model's plain row goes before its others."""
    if not (finished := [sweep for sweep in sweeps if sweep.final_record.exists()]):
        raise InputError("No final matches, and only a final has a winner. Run `python -m harness.final` first.")
    groups = by_row(workspace, usable_sweeps(workspace, finished))
    if len(models := dict.fromkeys(row.model for row in groups)) > 1:
        raise InputError(f"Several models have a final. Name one of {', '.join(models)}.")
    if not (rows := [row for row in groups if row.name == row.model or len(groups) == 1]):
        raise InputError(
            f"Several rows have a final. Give --name with one of: {'; '.join(row.name for row in groups)}."
        )
    chosen = best_final(workspace, groups[rows[0]])
    assert chosen is not None
    return chosen
