"""Which row of a report each sweep belongs to. This runs none of a user's code.

Sweeps share a row if they have the same model and the user gave them the same name. Without names, they must have the
same fixed settings. So a wider search joins its model's row, and an ablation gets a row of its own.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.records.setups import OUTSIDE, Settings
from recommenders.diffusion.settings import SWITCH
from recommenders.errors import InputError
from recommenders.names import fold, match_name
from recommenders.registry import model_titles

LONGEST_NAME = 80


@dataclass(frozen=True)
class Row:
    model: str  # OUTSIDE for another tool's lists
    name: str  # as in the JSON: "ours", "ours (dropout=0.0)" or "w/o gate"
    title: str  # as in a table: "Ours", "Ours (dropout=0.0)" or "w/o gate"


def checked_name(typed: str) -> str:
    name = " ".join(typed.split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A row's name takes 1 to {LONGEST_NAME} printable characters, not {typed[:100]!r}.")
    return name


def rows_of(folders: Sequence[RowFolder]) -> dict[RowFolder, Row]:
    """The row of each folder. Give all of a workspace's, because a row's default name depends on the other rows."""
    rows: dict[RowFolder, Row] = {}
    for task in {folder.record.setup.task for folder in folders}:
        rows |= _told_apart(_rows_of_one_table([folder for folder in folders if folder.record.setup.task == task]))
    return {folder: rows[folder] for folder in folders}


def meant_rows(typed: str, rows: Collection[Row]) -> set[Row]:
    """The rows with this name or title. Failing an exact match, case, hyphens and underscores do not matter."""
    exact = {row for row in rows if typed in (row.name, row.title)}
    return exact or {row for row in rows if fold(typed) in (fold(row.name), fold(row.title))}


def named_rows(typed: str, rows: Collection[Row]) -> set[Row]:
    """Like ``meant_rows``, but raises InputError if there is none."""
    return meant_rows(typed, rows) or meant_rows(match_name(typed, sorted({row.title for row in rows}), "row"), rows)


def _rows_of_one_table(folders: Sequence[RowFolder]) -> dict[RowFolder, Row]:
    fixed = {folder: folder.record.fixed for folder in folders if isinstance(folder, SweepFolder)}
    titles = model_titles({sweep.record.setup.model for sweep in fixed})
    rows: dict[RowFolder, Row] = {}
    for folder in folders:
        model, given = folder.record.setup.model, folder.record.name
        if not isinstance(folder, SweepFolder):
            rows[folder] = Row(OUTSIDE, str(given), str(given))
        elif given in (model, titles[model]):
            rows[folder] = Row(model, model, titles[model])
        elif given:
            rows[folder] = Row(model, given, given)
        else:
            rivals = [
                one for sweep, one in fixed.items() if sweep.record.setup.model == model and not sweep.record.parent
            ]
            suffix = _telling_settings(fixed[folder], rivals)
            rows[folder] = Row(model, model + suffix, titles[model] + suffix)
    return rows


def _telling_settings(own: Settings, everyone: Sequence[Settings]) -> str:
    """Such as " (gate=False)". A setting that all of the model's sweeps fix alike tells nothing, and is left out.

    The exception is the switch that takes the diffusion out, since a control must never pass for its model.
    """
    telling = [
        f"{name}={value}"
        for name, value in sorted(own.items())
        if (name, value) == (SWITCH, False) or any(name not in other or other[name] != value for other in everyone)
    ]
    return f" ({', '.join(telling)})" if telling else ""


def _told_apart(rows: Mapping[RowFolder, Row]) -> dict[RowFolder, Row]:
    """Where a name that the user gave is also another model's, add the model: "Ours (outside)"."""
    uses = Counter(text for row in set(rows.values()) for text in {row.name, row.title})

    def distinct(row: Row) -> Row:
        name = f"{row.name} ({row.model})"
        return Row(row.model, name, name) if uses[row.name] > 1 and row.name != row.model else row

    return {folder: distinct(row) for folder, row in rows.items()}
