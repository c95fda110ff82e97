"""Which row of a report each sweep belongs to. This runs none of a user's code.

Sweeps share a row if they have the same model and the user gave them the same name. Without names, they must have the
same fixed settings. So a wider search joins its model's row, and an ablation gets a row of its own.

A row is named when its first sweep is made. The name is then stored, and no later sweep changes it, with one
exception: an ablation that came before its model gives up the model's name, so that it can never pass for it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from harness.workspace.files import Part, Record
from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.records.setups import OUTSIDE, Settings
from recommenders.commands import is_command
from recommenders.diffusion.settings import SWITCH
from recommenders.errors import InputError
from recommenders.names import fold, match_name
from recommenders.registry import MODELS, model_title, model_titles

LONGEST_NAME = 80


@dataclass(frozen=True)
class Row:
    model: str  # OUTSIDE for another tool's lists
    name: str  # as in the JSON: "ours", "ours (dropout=0.0)" or "w/o gate"
    title: str  # as in a table: "Ours", "Ours (dropout=0.0)" or "w/o gate"


Rows = dict[RowFolder, Row]


class StoredRow(Part):
    row: Row
    given: str | None  # the user's name for it at that time; if they give another, the sweep changes its row


class RowNames(Record):
    """The row of each sweep and of all outside lists, by the name of the folder."""

    remedy: ClassVar = "Delete it. Rows without a name of yours are then named afresh."

    folders: dict[str, StoredRow]

    @classmethod
    def of(cls, rows: Rows) -> "RowNames":
        return cls(folders={one.path.name: StoredRow(row=row, given=_given(one)) for one, row in rows.items()})

    def rows(self, folders: Sequence[RowFolder]) -> Rows:
        """The row of each of a workspace's ``folders``. Those that have no stored row are named now."""
        rows: Rows = {}
        for task in {folder.record.setup.task for folder in folders}:
            table = [folder for folder in folders if folder.record.setup.task == task]
            rows |= _rows_of_one_table(table, self._stored(table))
        return {folder: rows[folder] for folder in folders}

    def _stored(self, folders: Sequence[RowFolder]) -> Rows:
        entries = {folder: self.folders.get(folder.path.name) for folder in folders}
        return {folder: entry.row for folder, entry in entries.items() if entry and entry.given == _given(folder)}


def checked_name(typed: str) -> str:
    name = " ".join(typed.split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A row's name takes 1 to {LONGEST_NAME} printable characters, not {typed[:100]!r}.")
    return name


def meant_rows(typed: str, rows: Collection[Row]) -> set[Row]:
    """The rows with this name or title. Failing an exact match, case, hyphens and underscores do not matter."""
    exact = {row for row in rows if typed in (row.name, row.title)}
    return exact or {row for row in rows if fold(typed) in (fold(row.name), fold(row.title))}


def named_rows(typed: str, rows: Collection[Row]) -> set[Row]:
    """Like ``meant_rows``, but raises InputError if there is none."""
    return meant_rows(typed, rows) or meant_rows(match_name(typed, sorted({row.title for row in rows}), "row"), rows)


@dataclass
class _HeldByAblationError(Exception):
    """The name of a new row of this model is held by a sweep that fixes more."""

    model: str


def _given(folder: RowFolder) -> str | None:
    return folder.record.name or None


def _rows_of_one_table(folders: Sequence[RowFolder], stored: Rows) -> Rows:
    sweeps = [folder for folder in folders if isinstance(folder, SweepFolder)]
    try:
        new = {folder: _new_row(folder, sweeps, stored) for folder in folders if folder not in stored}
    except _HeldByAblationError as held:
        kept = {folder: row for folder, row in stored.items() if row.model != held.model or _given(folder)}
        return _rows_of_one_table(folders, kept)
    return stored | _told_apart(new, set(stored.values()))


def _new_row(folder: RowFolder, sweeps: Sequence[SweepFolder], stored: Rows) -> Row:
    model, given = folder.record.setup.model, _given(folder)
    if is_command(model):  # it always goes by its entry's name
        given = given or model_title(model)
    own_rows = {other: row for other, row in stored.items() if row.model == model}
    for other, row in own_rows.items():
        if given and given in (_given(other), row.name, row.title):
            return row
    if not isinstance(folder, SweepFolder):
        return Row(OUTSIDE, str(given), str(given))
    title = model_titles({sweep.record.setup.model for sweep in sweeps})[model]
    if given and (given not in (model, title) or is_command(model)):
        return Row(model, given, given)
    suffix = "" if given else _suffix(folder, sweeps, own_rows)
    existing = [row for row in own_rows.values() if row.name == model + suffix]
    return existing[0] if existing else Row(model, model + suffix, title + suffix)


def _suffix(sweep: SweepFolder, sweeps: Sequence[SweepFolder], own_rows: Rows) -> str:
    """What follows the model's name in the row of a sweep without a name. ``own_rows`` are the model's stored rows."""
    model, fixed = sweep.record.setup.model, sweep.record.fixed
    searches = [one.record.fixed for one in sweeps if one.record.setup.model == model and not one.record.parent]
    unnamed = {one: own_rows[one].name.removeprefix(model) for one in sweeps if one in own_rows and not _given(one)}
    equals = [suffix for one, suffix in unnamed.items() if one.record.fixed == fixed]
    rivals = [one for one in unnamed if one.record.fixed != fixed and not one.dropped]
    taken = {unnamed[one] for one in rivals}
    for suffix in [*equals, _spelt_out(_telling_settings(fixed, searches), fixed)]:
        if suffix not in taken:
            return suffix
    raise _HeldByAblationError(model)


def _telling_settings(own: Settings, everyone: Sequence[Settings]) -> set[str]:
    """A setting that all of the model's sweeps fix alike tells nothing, and is left out.

    The exception is the switch that takes the diffusion out, since a control must never pass for its model.
    """
    return {
        name
        for name, value in own.items()
        if (name, value) == (SWITCH, False) or any(name not in other or other[name] != value for other in everyone)
    }


def _spelt_out(names: Collection[str], fixed: Settings) -> str:
    """Such as " (gate=False, lr=0.01)"."""
    parts = [f"{name}={fixed[name]}" for name in sorted(names)]
    return f" ({', '.join(parts)})" if parts else ""


def _told_apart(new: Rows, stored: set[Row]) -> Rows:
    """Where the name of a new row is also another row's, say whose row it is: "Ours (outside)"."""
    uses = Counter(text for row in {*new.values(), *stored} for text in {row.name, row.title})
    taken = {text for row in stored for text in (row.name, row.title)}

    def distinct(row: Row) -> Row:
        if row in stored:
            return row
        if uses[row.name] > 1 and row.name != row.model:
            name = f"{row.name} ({row.model})"
            return Row(row.model, name, name)
        origin = "built-in" if row.model in MODELS else row.model
        name, title = (f"{text} ({origin})" if text in taken else text for text in (row.name, row.title))
        return Row(row.model, name, title)

    return {folder: distinct(row) for folder, row in new.items()}
