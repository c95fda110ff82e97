"""python -m harness.sweeps"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import run
from harness.workspace.layout import Workspace
from recommenders.errors import InputError

if TYPE_CHECKING:
    from recommenders.sources import Snapshot

Name = Annotated[str, Argument(metavar="SWEEP", help="Its name, or the id at the end of that.")]
Reason = Annotated[str, Option(help="Why. Reports repeat it.")]


def list_(workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """List the sweeps and the outside lists, with what tells them apart."""
    from harness.experiments import inventory
    from harness.reporting.tables import assignments

    home = Workspace(workspace)
    entries = cast(list[dict[str, Any]], inventory.sweeps(home, with_dropped=True))
    if as_json:
        print_json({"sweeps": entries})
        return
    for dataset in dict.fromkeys(entry["dataset"] for entry in entries):
        rows = (
            [one["name"].rpartition("-")[2], one["row"], "" if one["trials"] is None else one["trials"],
             percent(one["best"]), one["final_seeds"], one["test_looks"],
             f"dropped: {one['dropped']}" if one["dropped"] else assignments(one["fixed"] | one["differs"])]
            for one in entries
            if one["dataset"] == dataset
        )  # fmt: skip
        console().print(table(dataset, ["id", "row", "trials", "best %", "seeds", "looks", "details"], rows))
    if not entries:
        say(f"{home.root} has no sweep.")


def drop(
    name: Name, reason: Reason = "no reason given", workspace: opt.Workspace = Path(), as_json: opt.Json = False
) -> None:
    """Keep a sweep, or outside lists, from supplying a row. Nothing is deleted, and its effort still counts."""
    from harness.experiments.lookup import folder_named, only_sweeps

    folder = folder_named(name, Workspace(workspace).row_folders())
    for sweep in only_sweeps([folder]):
        sweep.require_free()
    folder.drop(_one_line(reason))
    say(f"{folder.path.name} is dropped. Its trials and its looks at test still count in reports.", as_json)
    if as_json:
        print_json({"sweep": folder.path.name})


def merge(
    other: Annotated[Path, Argument(metavar="OTHER", help="The workspace to copy from. It is only read.")],
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Copy another workspace's sweeps, finals and ledger into this one."""
    from harness.workspace import merging

    home = Workspace(workspace)
    merged = merging.merge(home, Workspace(other))
    for one in merged:
        say(f"{one.name}: {one.outcome}{f', as {one.now}' * (one.now != one.name)}.", as_json)
    for sentence in (unequal := list(merging.inequalities(home.sweeps()))):
        say(f"Warning: {sentence}", stderr=True)
    if as_json:
        print_json({"sweeps": list(map(asdict, merged)), "unequal": unequal})


def diff(name: Name, workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """Show how your source differs from the copy that a sweep was tuned with."""
    from harness.workspace.sources import source_diff

    home = Workspace(workspace)
    edits = _edits(home, name)
    lines = [line for digest, snapshot in edits.items() for line in source_diff(home, digest, snapshot)]
    if edits and not lines:
        raise InputError("The source has changed, but that sweep is of a release that stored no copy of it.")
    if as_json:
        print_json({"diff": lines})
    else:
        print("\n".join(lines) or "The source is as it was.")


def accept_edit(name: Name, reason: Reason, workspace: opt.Workspace = Path(), as_json: opt.Json = False) -> None:
    """Declare that an edit changes no result, so that the sweeps of the earlier source go on with the present one."""
    from harness.workspace import sources

    home = Workspace(workspace)
    if not (edits := _edits(home, name)):
        raise InputError("The source of that sweep has not changed, so there is no edit to accept.")
    for digest, snapshot in edits.items():
        sources.accept_edit(home, snapshot, digest, _one_line(reason))
    say("The present source now stands for the earlier one, and reports say so.", as_json)
    if as_json:
        print_json({"accepted": {digest: snapshot.digest for digest, snapshot in edits.items()}})


def _edits(workspace: Workspace, name: str) -> "dict[str, Snapshot]":
    """The present source of each of the sweep's plugins that has been edited, by its earlier hash."""
    from harness.experiments.lookup import folder_named, load_code
    from harness.workspace.sources import loaded_sources

    setup = folder_named(name, workspace.sweeps()).record.setup
    load_code(workspace, setup)
    return {digest: snapshot for _, digest, snapshot in loaded_sources(setup) if digest != snapshot.digest}


def _one_line(reason: str) -> str:
    return " ".join(reason.split()).rstrip(".") or "no reason given"


if __name__ == "__main__":
    run(list_, drop, merge, diff, accept_edit, about="Look after the sweeps of a workspace.")
