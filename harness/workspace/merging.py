"""Copies another workspace's results into this one. The other is only read, and merging it again adds what is new."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from harness.workspace.analyses import Analysis
from harness.workspace.files import replacing
from harness.workspace.folders import DROPPED_RECORD, OUTSIDE_RECORD, SWEEP_RECORD, RowFolder, SweepFolder
from harness.workspace.layout import ANALYSIS_RECORD, Workspace
from harness.workspace.records.runs import LedgerEntry, Run, new_key
from recommenders.errors import InputError

NOT_COPIED = {"lock", "reserve"}
# A folder counts as there once it has one of these, so they go last, and a merge that breaks off leaves no half of one.
MAIN_RECORDS = {SWEEP_RECORD, OUTSIDE_RECORD, "dataset.json"}


@dataclass(frozen=True)
class Merged:
    name: str  # in the other workspace
    now: str  # in this one
    outcome: Literal["added", "brought up to date", "already here"]


def merge(workspace: Workspace, other: Workspace) -> list[Merged]:
    folders = other.row_folders()
    if other.root == workspace.root:
        raise InputError(f"{other.root} is this workspace itself.")
    if not folders:
        raise InputError(f"{other.root} has no sweep. Give the folder that holds runs/.")
    if busy := [one for one in folders if isinstance(one, SweepFolder) and one.is_busy]:
        raise InputError(f"A command is working on {busy[0].path}. Let it end, or stop it.")
    here = workspace.row_folders()
    plan = {folder: _place(folder, here) for folder in folders}  # which also reads, and so checks, every record
    renamed = {merged.name: merged.now for merged in plan.values()}
    looks = {path.name: LedgerEntry.read(path) for path in other.ledger.glob("*.json")}

    for name, look in looks.items():  # first, so that no result is ever here without its looks
        if not (workspace.ledger / name).exists():
            look.run = "/".join(renamed.get(part, part) for part in PurePosixPath(look.run).parts)
            look.write(workspace.ledger / name)
    for kind in ("data", "sources", "single"):
        _copy(other.runs / kind, workspace.runs / kind, replace=False)
    with workspace.adding_rows():
        for folder, merged in plan.items():
            _copy_folder(workspace, folder, merged)
    _copy_studies(workspace, other, renamed)
    return list(plan.values())


def inequalities(sweeps: Sequence[SweepFolder]) -> Iterator[str]:
    """A sentence for each rule or budget in which the tuned sweeps of one split differ."""
    searches = [sweep for sweep in sweeps if not sweep.record.parent]
    for split, label in {sweep.record.setup.split: sweep.record.setup.label for sweep in searches}.items():
        facts = {sweep.path.name: _terms(sweep) for sweep in searches if sweep.record.setup.split == split}
        for term in dict.fromkeys(term for terms in facts.values() for term in terms):
            values = {name: terms[term] for name, terms in facts.items() if term in terms}
            if len(set(values.values())) > 1:
                listed = ", ".join(f"{value} in {name}" for name, value in values.items())
                yield f"On {label}, {term} is not equal: {listed}."


def _terms(sweep: SweepFolder) -> dict[str, object]:
    options, final = sweep.record.options, sweep.final()
    terms = sweep.record.setup.rules.model_dump(exclude={"hide_seen", "compile"})
    terms |= options.model_dump(include={"trials", "compute_budget"})
    return terms | ({"seeds": final.seeds_tried} if final and len(final.seeds) > 1 else {})


def _place(theirs: RowFolder, here: Sequence[RowFolder]) -> Merged:
    """Two copies of one sweep that have gone different ways are both kept, as are two sweeps that share a name."""
    name, their_runs = theirs.path.name, _progress(theirs)
    copies = {one.path.name: _progress(one) for one in here if one.record.key == theirs.record.key}
    for ours, our_runs in copies.items():
        if _covers(our_runs, their_runs):
            return Merged(name, ours, "already here")
    for ours, our_runs in copies.items():
        if _covers(their_runs, our_runs):
            return Merged(name, ours, "brought up to date")
    taken = name in {one.path.name for one in here}
    return Merged(name, f"{name.rpartition('-')[0]}-{new_key()[:8]}" if taken else name, "added")


Progress = Mapping[tuple[Path, str], tuple[int, bool, bool]]


def _progress(folder: RowFolder) -> Progress:
    """For each run, by its place and its key: its epochs, whether it has ended, and whether it was tested."""
    runs = {path.relative_to(folder.path): Run.read(path) for path in folder.path.rglob("run.json")}
    return {(place, run.key): (run.epochs, run.finished, run.test is not None) for place, run in runs.items()}


def _covers(first: Progress, second: Progress) -> bool:
    return all(run in first and first[run] >= progress for run, progress in second.items())


def _copy_folder(workspace: Workspace, folder: RowFolder, merged: Merged) -> None:
    place, dropped = workspace.runs / folder.path.parent.name / merged.now, folder.dropped
    if merged.outcome != "already here":
        place.mkdir(parents=True, exist_ok=True)
        with SweepFolder(place).locked() if isinstance(folder, SweepFolder) else nullcontext():
            _copy(folder.path, place, replace=True)
    elif dropped and not (place / DROPPED_RECORD).exists():
        dropped.write(place / DROPPED_RECORD)


def _copy(source: Path, target: Path, replace: bool) -> None:
    files = (path for path in source.rglob("*") if path.is_file() and not path.is_symlink())
    for path in sorted(files, key=lambda path: (path.name in MAIN_RECORDS, path)):
        copy = target / path.relative_to(source)
        if path.name not in NOT_COPIED and not path.name.startswith(".") and (replace or not copy.exists()):
            with replacing(copy) as partial:
                shutil.copyfile(path, partial)


def _copy_studies(workspace: Workspace, other: Workspace, renamed: Mapping[str, str]) -> None:
    """A study that both have keeps this workspace's tables. Its runs came with the sweeps, so it is quick to redo."""
    for path in other.runs.glob(f"studies/*/{ANALYSIS_RECORD}"):
        if not (target := workspace.runs / "studies" / path.parent.name).exists():
            study = Analysis.read(path)
            study.trials = {renamed.get(name, name): trial for name, trial in study.trials.items()}
            study.write(target / ANALYSIS_RECORD)
            _copy(path.parent, target, replace=False)
