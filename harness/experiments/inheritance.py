"""Finds the trials of earlier sweeps that a new sweep would otherwise train again."""

from collections.abc import Iterator

from harness.experiments.usable import checked_standing
from harness.patience import check_interval, last_epoch
from harness.search.search_space import SearchSpace
from harness.workspace.folders import SweepFolder
from harness.workspace.identity import setup_identity
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT
from harness.workspace.records.runs import EVALUATION_RULES, Run, new_key
from recommenders.errors import InputError
from recommenders.registry import model_class


def inheritable_trials(workspace: Workspace, sweep: SweepFolder) -> Iterator[Run]:
    """Copies of the other sweeps' trials that have the same model, data and rules, and a config that this one allows.

    The complete trials come first, since one config may be complete in one sweep and pruned in another.
    """
    spec = sweep.record.spec
    if spec.cold:
        return
    pruned = []
    for other in workspace.sweeps():
        earlier = other.record.spec
        if other == sweep or setup_identity(earlier.setup) != setup_identity(spec.setup):
            continue
        trials = other.trials()
        copies = {run.key: _copy(run, other, sweep) for run in trials if run.state in ("complete", "pruned")}
        usable = [copy for copy in copies.values() if copy]
        if not (usable and _stands(workspace, other)):
            continue
        yield from (copy for copy in usable if copy.state == "complete")

        # A trial was pruned for being behind its rivals, so that verdict holds only if they all come along.
        rivals = [run for run in trials if run.state == "complete" and not earlier.is_reference(run)]
        same_pruner = (earlier.pruner, earlier.grace) == (spec.pruner, spec.grace)
        if same_pruner and rivals and all(copies[run.key] for run in rivals):
            pruned += [copy for copy in usable if copy.state == "pruned" and SearchSpace(spec).contains(copy.config)]
    yield from pruned


def _stands(workspace: Workspace, sweep: SweepFolder) -> bool:
    try:
        return checked_standing(workspace, sweep) == CURRENT
    except InputError:
        return False


def _copy(run: Run, origin: SweepFolder, heir: SweepFolder) -> Run | None:
    """None if the heir would not have trained and scored the run in the same way."""
    spec, space = heir.record.spec, SearchSpace(heir.record.spec)
    config = model_class(spec.setup.model).config_class.from_stored(run.config).model_dump(mode="json")
    proposable = space.contains(config) and space.config({name: config[name] for name in space.searched}) == config
    wanted = proposable or (spec.reference_trial and config == spec.reference)
    checked_alike = run.spaced_checks == spec.spaces_checks and run.variants == space.variants(config)
    if not (wanted and checked_alike and run.evaluation == EVALUATION_RULES) or _stopped_sooner(run):
        return None
    return run.model_copy(
        update={
            "key": new_key(),
            "setup": spec.setup,
            "config": config,
            "curve": [epoch.model_copy(update={"shared": True}) for epoch in run.curve],
            "inherited_from": run.inherited_from or f"{origin.path.name}:{run.trial}",
            "requested": False,
            "start": None,
        }
    )


def _stopped_sooner(run: Run) -> bool:
    """Whether it was stopped early, by an earlier release, where today's rule would have let it go on."""
    latest = run.curve[-1]
    if latest.stop != "patience" or not run.checks:
        return False
    return latest.number < last_epoch(run.checks, run.setup.rules.patience, check_interval(run.checks))
