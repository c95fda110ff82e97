"""python -m harness.sweeps"""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import run
from harness.inspection.inventory import Listed, list_sweeps
from harness.inspection.lookup import folder_named, only_sweeps
from harness.reporting.tables import assignments
from harness.requests import DataDir
from harness.tracking.catching_up import name_the_best_again
from harness.workspace import merging, sources
from harness.workspace.built_in import built_in_digest, built_in_source
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.sources import Edit, own_edits, source_diff
from recommenders.errors import InputError

Name = Annotated[str, Argument(metavar="SWEEP", help="Its name, or the id at the end of that.")]
Reason = Annotated[str, Option(help="Why. Reports repeat it.")]


def list_(workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """List the sweeps and the outside lists, oldest first, with their scores and what tells them apart."""
    home = Workspace(workspace)
    sweeps = list_sweeps(home)
    if as_json:
        print_json({"sweeps": list(map(asdict, sweeps))})
        return
    for dataset in dict.fromkeys(sweep.dataset for sweep in sweeps):
        rows = [_cells(sweep) for sweep in sweeps if sweep.dataset == dataset]
        header = ["id", "started", "row", "trials", "metric", "best %", "test %", "seeds", "looks", "details"]
        console().print(table(dataset, header, rows))
    if not sweeps:
        say(f"{home.root} has no sweep.")


def _cells(sweep: Listed) -> list[object]:
    short_id = sweep.name.rpartition("-")[2]
    trials = "" if sweep.trials is None else sweep.trials
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(sweep.started)) if sweep.started else ""
    scores = [sweep.metric, percent(sweep.best), percent(sweep.test)]
    details = "; ".join(filter(None, [sweep.note, _details(sweep)]))
    return [short_id, started, sweep.row, trials, *scores, sweep.final_seeds, sweep.test_looks, details]


def _details(sweep: Listed) -> str:
    if sweep.dropped:
        return f"dropped: {sweep.dropped}"
    code = None if sweep.code == "current" else sweep.code
    return "; ".join(filter(None, [code, assignments(sweep.fixed | sweep.differs)]))


def drop(
    name: Name, reason: Reason = "no reason given", workspace: opt.Workspace = Path(), as_json: opt.Json = False
) -> None:
    """Keep a sweep, or outside lists, from supplying a row. Nothing is deleted, and its effort still counts."""
    home = Workspace(workspace)
    folder = folder_named(name, home.row_folders())
    sweeps = only_sweeps([folder])
    for sweep in sweeps:
        sweep.require_free()
    folder.drop(_one_line(reason))
    name_the_best_again(home, sweeps)
    say(f"{folder.path.name} is dropped. Its trials and its looks at test still count in reports.", as_json)
    if as_json:
        print_json({"sweep": folder.path.name})


def merge(
    other: Annotated[Path, Argument(metavar="OTHER", help="The workspace to copy from. It is only read.")],
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Copy another workspace's sweeps, finals and ledger into this one."""
    home = Workspace(workspace)
    merged = merging.merge(home, Workspace(other))
    for one in merged:
        renamed = "" if one.now == one.name else f", as {one.now}"
        say(f"{one.name}: {one.outcome}{renamed}.", as_json)
    unequal = list(merging.inequalities(home.sweeps()))
    for sentence in unequal:
        say(f"Warning: {sentence}", stderr=True)
    if as_json:
        print_json({"sweeps": list(map(asdict, merged)), "unequal": unequal})


def check(
    names: Annotated[list[str] | None, Argument(metavar="[SWEEP]...", help="By default, all.")] = None,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Say which sweeps an edit has made stale. Where built-in code has changed, some of their epochs are replayed."""
    home = Workspace(workspace, data_dir)
    sweeps = [_sweep_named(home, name) for name in names] if names else home.sweeps()

    from harness.experiments.usable import checked_standing

    found = {}
    for sweep in sweeps:
        try:
            found[sweep.path.name] = checked_standing(home, sweep)
        except InputError as error:
            say(f"Warning: {error}", stderr=True)
            found[sweep.path.name] = standing(home, sweep)
    name_the_best_again(home, [sweep for sweep in sweeps if found[sweep.path.name].state == "stale"])
    for name, one in found.items():
        say(f"{name} is {one.state}, because {one.reason}." if one.reason else f"{name} is current.", as_json)
    if as_json:
        print_json({"sweeps": [{"name": name, **one.model_dump()} for name, one in found.items()]})


def diff(name: Name, workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """Show how the source differs from the copy that a sweep was tuned with."""
    home = Workspace(workspace)
    sweep = _sweep_named(home, name)
    model, edits = sweep.record.setup.model, _own_edits(home, sweep)
    lines = [line for edit in edits for line in source_diff(home, edit.earlier, edit.snapshot)]
    if sweep.source.origin != built_in_digest(model):
        lines += source_diff(home, sweep.source.origin, built_in_source(model))
    if not lines and (edits or built_in_digest(model) not in sweep.source.holds_under):
        raise InputError("The source has changed, but that sweep is of a release that stored no copy of it.")
    if as_json:
        print_json({"diff": lines})
    else:
        print("\n".join(lines) or "The source is as it was.")


def accept_edit(name: Name, reason: Reason, workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """Declare that an edit changes no result, so that the sweeps of the earlier source go on with the present one."""
    home = Workspace(workspace)
    sweep = _sweep_named(home, name)
    accepted = {}
    for edit in _own_edits(home, sweep):
        sources.accept_edit(home, edit.snapshot, edit.earlier, _one_line(reason))
        accepted[edit.earlier] = edit.snapshot.digest
    if not accepted and sources.accept_built_in_edit(home, sweep, _one_line(reason)):
        accepted[sweep.source.origin] = built_in_digest(sweep.record.setup.model)
    if not accepted:
        raise InputError("The source of that sweep has not changed, so there is no edit to accept.")
    name_the_best_again(home, [sweep])
    say("The present source now stands for the earlier one, and reports say so.", as_json)
    if as_json:
        print_json({"accepted": accepted})


def _sweep_named(workspace: Workspace, name: str) -> SweepFolder:
    (sweep,) = only_sweeps([folder_named(name, workspace.sweeps())])
    return sweep


def _own_edits(workspace: Workspace, sweep: SweepFolder) -> list[Edit]:
    try:
        return own_edits(workspace, sweep.record.setup) or []
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}, is not valid Python: {error.msg}.") from None


def _one_line(reason: str) -> str:
    return " ".join(reason.split()).rstrip(".") or "no reason given"


if __name__ == "__main__":
    run(list_, drop, merge, check, diff, accept_edit, about="Look after the sweeps of a workspace.")
