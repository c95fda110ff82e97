"""Lists the sweeps and the outside lists of a workspace, with what tells them apart."""

from collections.abc import Sequence

from harness.inspection.winners import looks_of
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.records.runs import ranked
from harness.workspace.records.setups import Setup

Entry = dict[str, object]


def sweeps(workspace: Workspace, with_dropped: bool = False) -> list[Entry]:
    """And the outside lists, which have no trials."""
    entries: list[Entry] = []
    rows, ledger = workspace.rows(), workspace.looks()
    live = workspace.sweeps()
    for folder, row in rows.items():
        setup, dropped = folder.record.setup, folder.dropped
        if isinstance(folder, SweepFolder):
            trials, final = folder.trials(), folder.final()
            facts: Entry = {
                "trials": sum(trial.judged for trial in trials),
                "metric": setup.rules.metric,
                "best": next((trial.score for trial in ranked(trials)), None),
                "final_seeds": len(final.seeds) if final else 0,
                "axes": list(folder.record.spec.axes),
                "fixed": folder.record.fixed,
                "differs": _differences(folder, live),
                "code": standing(workspace, folder).state,
            }
        else:
            facts = dict.fromkeys(["trials", "metric", "best"]) | {"final_seeds": len(folder.record.seeds)}
            facts |= {"axes": [], "fixed": {}, "differs": {}, "code": None}
        if with_dropped or not dropped:
            names = {"name": folder.path.name, "row": row.name, "model": setup.model, "dataset": setup.data.label}
            looks = len(looks_of([folder], rows, ledger))
            entries.append(names | facts | {"test_looks": looks, "dropped": dropped and dropped.reason})
    return entries


def _differences(sweep: SweepFolder, others: Sequence[SweepFolder]) -> dict[str, object]:
    """Those of its rules, and hashes of its data and source, that another sweep of the model there does not share."""

    def facts(setup: Setup) -> dict[str, object]:
        source = setup.code.get(f"model {setup.model}", setup.model_version)
        return setup.rules.model_dump() | {"data": setup.data.fingerprint, "source": source}

    own = sweep.record.setup
    setups = [other.record.setup for other in others]
    siblings = [
        facts(one) for one in setups if (one.model, one.task, one.data.name) == (own.model, own.task, own.data.name)
    ]
    return {name: value for name, value in facts(own).items() if any(other[name] != value for other in siblings)}
