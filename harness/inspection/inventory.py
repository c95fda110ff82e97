"""Lists the sweeps and the outside lists of a workspace, with what tells them apart."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.inspection.winners import best_score, looks_of
from harness.workspace.folders import OutsideFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.records.setups import Settings, Setup


@dataclass
class Listed:
    """A sweep. Outside lists have no trials, and so keep the defaults."""

    name: str  # the folder's
    row: str
    model: str
    dataset: str
    test_looks: int
    dropped: str | None  # the reason
    started: float = 0  # in Unix seconds
    note: str | None = None
    final_seeds: int = 0
    trials: int | None = None
    metric: str | None = None
    best: float | None = None  # on validation
    test: float | None = None  # its final's mean
    axes: list[str] = field(default_factory=list)
    fixed: Settings = field(default_factory=dict)
    differs: dict[str, object] = field(default_factory=dict)
    code: str | None = None  # current, unchecked or stale


def list_sweeps(workspace: Workspace) -> list[Listed]:
    """Oldest first, with the outside lists, and with those that were dropped."""
    rows, ledger, live = workspace.rows(), workspace.looks(), workspace.sweeps()
    found = []
    for folder, row in rows.items():
        setup, dropped = folder.record.setup, folder.dropped
        looks = len(looks_of([folder], rows, ledger))
        reason = dropped.reason if dropped else None
        listed = Listed(folder.path.name, row.name, setup.model, setup.data.label, looks, reason)
        listed.metric = setup.rules.metric
        if isinstance(folder, SweepFolder):
            trials, final = folder.trials(), folder.final()
            trained = [epoch.ended_at for trial in trials for epoch in trial.curve if not epoch.shared]
            listed.started = min(trained, default=folder.record.at)
            listed.note = folder.record.note
            listed.final_seeds = len(final.seeds) if final else 0
            listed.trials = sum(trial.judged for trial in trials)
            listed.best = best_score(trials)
            listed.test = final.test[setup.rules.metric].mean if final else None
            listed.axes = list(folder.record.spec.axes)
            listed.fixed = folder.record.fixed
            listed.differs = _differences(folder, live)
            listed.code = standing(workspace, folder).state
        else:
            listed.started = folder.record.at
            listed.final_seeds = len(folder.record.seeds)
            listed.test = _outside_score(folder)
        found.append(listed)
    return sorted(found, key=lambda listed: listed.started)


def _outside_score(folder: OutsideFolder) -> float | None:
    runs = [folder.seed(seed).load() for seed in folder.record.seeds]
    scores = [run.test[run.setup.rules.metric] for run in runs if run and run.test]
    return statistics.fmean(scores) if scores else None


def _differences(sweep: SweepFolder, others: Sequence[SweepFolder]) -> dict[str, object]:
    """Those of its rules, and hashes of its data and source, that another sweep of the model there does not share."""

    def place(setup: Setup) -> object:
        return setup.model, setup.task, setup.data.name

    def facts(setup: Setup) -> dict[str, object]:
        source = setup.code.get(f"model {setup.model}", setup.model_version)
        return setup.rules.model_dump() | {"data": setup.data.fingerprint, "source": source}

    own = sweep.record.setup
    siblings = [facts(other.record.setup) for other in others if place(other.record.setup) == place(own)]
    return {name: value for name, value in facts(own).items() if any(other[name] != value for other in siblings)}
