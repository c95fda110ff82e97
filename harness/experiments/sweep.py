"""A sweep: trials over a model's space, judged on validation alone."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.datasets.reopening import sweep_dataset
from harness.execution.cluster import Cluster
from harness.execution.queue import Observer, Workflow
from harness.experiments.configs import ConfigFile
from harness.experiments.inheritance import inheritable_trials
from harness.experiments.knowledge import known_configs
from harness.experiments.resolving import ResolvedSweep
from harness.experiments.sweep_queue import SweepQueue
from harness.experiments.working import working_on
from harness.search.budget import StopReason
from harness.tracking.mirror import MlflowMirror
from harness.training.environment import versions
from harness.workspace.folders import SweepFolder
from harness.workspace.identity import differences
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.records.runs import Run, ranked
from harness.workspace.records.sweeps import Sweep
from recommenders.registry import model_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    sweep: SweepFolder
    trials: list[Run]
    stop_reason: StopReason
    importances: dict[str, float] = field(default_factory=dict)  # each searched axis's share
    link: str | None = None  # to its trials in MLflow

    @property
    def best(self) -> Run | None:
        return next(iter(ranked(self.trials)), None)


def run_sweep(
    workspace: Workspace, resolved: ResolvedSweep, cluster: Cluster, observe: Observer
) -> Workflow[SweepResult]:
    """Start the sweep or go on with it, until it has its trials or something stops it. Give this to ``cluster.run``.

    ``observe`` is called whenever a trial changes. The test rows go no further than this function.
    """
    sweep = open_sweep(workspace, resolved.record)
    with working_on(workspace, sweep, cluster, observe) as (destination, mirror):
        if resolved.record.name and sweep.record.name not in (None, "", resolved.record.name):
            log.warning("This sweep was the row %s, and is now the row %s.", sweep.record.name, resolved.record.name)
        sweep.update(resolved.record)
        mirror.copy_sweep("running", {}, versions(), [])
        data = sweep_dataset(workspace, sweep).visible
        inheritable = inheritable_trials(workspace, sweep)
        known = known_configs(workspace, sweep.record, resolved.variant_of)
        queue = SweepQueue(destination, resolved, data, inheritable, known)
        inherited = sum(trial.inherited for trial in queue.trials)
        if inherited:
            log.info("It has %d trials from earlier sweeps, on top of its own budget.", inherited)
        try:
            yield from queue.train()
        except BaseException:
            _publish(SweepResult(sweep, queue.runs, "interrupted"), queue, mirror)
            raise
        importances = queue.scheduler.proposer.importances(queue.trials)
        result = SweepResult(sweep, queue.runs, queue.stop_reason(), importances)
        _publish(result, queue, mirror)
    return replace(result, link=mirror.link)


def open_sweep(workspace: Workspace, record: Sweep) -> SweepFolder:
    """Find or create the sweep with this record's identity. Of a new one, say how it differs from the last like it."""
    setup, (sweep, created) = record.spec.setup, workspace.open_sweep(record)
    verb = "Starting" if created else "Continuing"
    log.info("%s the sweep %s: %s on %s.", verb, sweep.path.name, record.name or setup.model, setup.data.label)
    for other in sorted(workspace.sweeps(), key=lambda one: -one.record.at) if created else []:
        earlier = other.record.spec
        alike = (earlier.setup.model, earlier.setup.data.name) == (setup.model, setup.data.name)
        if other != sweep and alike and not (record.name and other.record.name != record.name):
            _tell_apart(workspace, record, other)
            break
    return sweep


def _tell_apart(workspace: Workspace, record: Sweep, other: SweepFolder) -> None:
    name, found = other.path.name, standing(workspace, other)
    if found.state == "stale":
        diff = workspace.command("sweeps", "diff", name)
        log.info("The earlier sweep %s cannot go on, because %s. To see the edit: %s", name, found.reason, diff)
        return
    differing = ", ".join(differences(record.spec, other.record.spec, model_class(record.setup.model).config_class))
    going_on = workspace.command("tune", "--sweep", name)
    log.info(
        "The earlier sweep %s differs in %s, so it is not continued. To continue it: %s", name, differing, going_on
    )


def _publish(result: SweepResult, queue: SweepQueue, mirror: MlflowMirror) -> None:
    sweep, best, reason = result.sweep, result.best, result.stop_reason
    state = {"interrupted": "interrupted", "memory": "interrupted", "failures": "failed"}.get(reason, "complete")
    tags: dict[str, object] = {**versions(), "sampler": queue.options.sampler, "stop_reason": reason}
    files: list[Path] = []
    try:
        if best is not None:
            ConfigFile.of(best).write(sweep.best_config)
            files.append(sweep.best_config)
        if state != "interrupted":  # a scheduler allows only seconds between its signal and the kill
            files += _pictures(result)
    except OSError as error:
        log.warning("The sweep's summary files are missing until this command runs again. %s", error)
    mirror.copy_sweep(state, {}, tags, files)


def _pictures(result: SweepResult) -> list[Path]:
    """They are drawn again only if a trial has changed since."""
    sweep = result.sweep
    drawn = sorted(sweep.figures.glob("*.png"))
    changed_at = max((path.stat().st_mtime_ns for path in sweep.path.glob("trials/*/run.json")), default=0)
    if drawn and all(path.stat().st_mtime_ns > changed_at for path in drawn):
        return drawn

    from harness.reporting.figures import draw_sweep  # only now, so that no trial waits for Matplotlib

    return draw_sweep(result.trials, result.importances, sweep.figures)
