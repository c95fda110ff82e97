"""Which of a row's finals is shown, and which looks at test count against the row."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT, same_code, standing
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import LedgerEntry, Run, ranked
from harness.workspace.records.setups import deciding_metric


def best_score(trials: Sequence[Run]) -> float | None:
    """The winner's on validation, unless a trial that is paused or still running leads."""
    alive = [*ranked(trials), *(trial for trial in trials if not trial.finished)]
    return max((trial.score for trial in alive if trial.score is not None), default=None)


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
    own_names = {folder.path.name for folder in own}
    names = {folder.path.name for folder in everything}
    setups = [folder.record.setup for folder in own if isinstance(folder, SweepFolder)]
    tested = {(setup.model, setup.data.fingerprint) for setup in setups}

    def counts(look: LedgerEntry) -> bool:
        owner = PurePosixPath(look.run).parts[2]  # runs/sweeps/NAME/...
        return owner in own_names if owner in names else (look.setup.model, look.setup.data.fingerprint) in tested

    return list(filter(counts, ledger))
