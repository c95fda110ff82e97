"""Which row of a report each sweep belongs to, and which of a row's finals is shown. This runs none of a user's code.

Sweeps share a row if they have the same model and the user gave them the same name. Without names, they must have the
same fixed settings. So a wider search joins its model's row, and an ablation gets a row of its own.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT, same_code, standing
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import LedgerEntry
from harness.workspace.records.setups import OUTSIDE, Settings, Setup, deciding_metric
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


def fixed_settings(sweep: SweepFolder, siblings: Iterable[RowFolder]) -> Settings:
    """The settings that the user fixed.

    A record of format 1 does not say. They are then the unsearched settings in which it differs from a sibling that has
    the same code and split.
    """
    if sweep.record.fixed is not None:
        return sweep.record.fixed
    spec = sweep.record.spec
    others = [
        other.record.spec
        for other in siblings
        if isinstance(other, SweepFolder)
        and (_code(other.record.setup), other.record.setup.split) == (_code(spec.setup), spec.setup.split)
    ]
    return {
        name: value
        for name, value in spec.reference.items()
        if name not in spec.axes
        and any(other.reference.get(name, value) != value and name not in other.scoring for other in others)
    }


def best_final(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> tuple[SweepFolder, Final] | None:
    """Of one row on one split: by validation, among the finals of today's code that lost the fewest seeds.

    If there is none of today's code, those of the latest code take their place. A final under earlier evaluation rules
    cannot be compared with a newer one, and gives way to it. If the sweep that was last asked for takes over another
    row's winner, there is nothing to choose: the others have earlier winners.
    """
    finals = [(sweep, final) for sweep in sweeps if (final := sweep.final())]
    if not finals:
        return None
    finals = [(sweep, final) for sweep, final in finals if standing(workspace, sweep) == CURRENT] or finals
    latest = max(finals, key=lambda pair: pair[0].record.at)
    if latest[0].record.parent:
        return latest
    finals = [(sweep, final) for sweep, final in finals if not sweep.record.parent]
    last_tested, _ = max(finals, key=lambda pair: (pair[1].setup.model_version, pair[1].at))
    current = [(sweep, final) for sweep, final in finals if same_code(workspace, sweep, last_tested)]
    metric = deciding_metric([final.setup for _, final in current])

    def merit(final: Final) -> tuple[float, ...]:
        return final.evaluation, -len(final.failed_seeds), final.validation[metric].mean, final.converged

    return max(current, key=lambda pair: merit(pair[1]))


def looks_of(
    own: Collection[RowFolder], everything: Iterable[RowFolder], ledger: Iterable[LedgerEntry]
) -> list[LedgerEntry]:
    """The looks that the ``own`` folders took, and those of their model on their split that no other folder took.

    The second kind are single runs, and the runs of a sweep whose folder was deleted.
    """
    own_names, names = ({folder.path.name for folder in folders} for folders in (own, everything))
    tested = {
        (one.record.setup.model, one.record.setup.data.fingerprint) for one in own if isinstance(one, SweepFolder)
    }

    def counts(look: LedgerEntry) -> bool:
        owner = PurePosixPath(look.run).parts[2]  # runs/sweeps/NAME/...
        return owner in own_names if owner in names else (look.setup.model, look.setup.data.fingerprint) in tested

    return list(filter(counts, ledger))


def _code(setup: Setup) -> object:
    return setup.model, setup.model_version, setup.code.get(f"model {setup.model}")


def _rows_of_one_table(folders: Sequence[RowFolder]) -> dict[RowFolder, Row]:
    fixed = {folder: fixed_settings(folder, folders) for folder in folders if isinstance(folder, SweepFolder)}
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
