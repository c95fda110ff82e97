"""A sweep: trials over a model's space, judged on validation alone."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from harness.datasets.dataset import SearchData
from harness.datasets.loading import DataRequest
from harness.experiments.configs import write_config
from harness.experiments.environment import versions
from harness.experiments.recording import Observer, Recorder
from harness.experiments.setups import checked_setup, new_run
from harness.search.dispatch import dispatch
from harness.search.resources import Resources
from harness.search.runtime import local_ray
from harness.search.spaces import built_in_space
from harness.search.study import Study
from harness.search.worker import Job, Report
from harness.tracking.mirror import Mirror
from harness.workspace.layout import RunFolder, SweepFolder, Workspace
from harness.workspace.records import Rules, Run, Settings, SweepSpec, ranked

log = logging.getLogger(__name__)

SEARCH_SEED = 0  # every trial has this seed, so that trials differ by their settings alone; finals count from 1
FAILURES_IN_A_ROW = 5

StopReason = Literal["trials", "space-exhausted", "time-budget", "failures", "interrupted"]


@dataclass(frozen=True)
class SweepResult:
    trials: list[Run]
    stop_reason: StopReason

    @property
    def best(self) -> Run | None:
        return next(iter(ranked(self.trials)), None)


def open_sweep(
    workspace: Workspace, model: str, request: DataRequest, rules: Rules, fixed: Mapping[str, object]
) -> tuple[SweepFolder, SearchData]:
    """Check the request, and find or create its sweep. The test rows go no further than this."""
    setup, dataset, prepared = checked_setup(workspace, model, request, rules, fixed)
    space = built_in_space(setup.model, setup.data.name, fixed)
    spec = SweepSpec(setup=setup, axes=space.axes, reference=space.reference)
    sweep, created = workspace.open_sweep(spec, prepared)
    log.info("%s the sweep %s: %s on %s.", "Starting" if created else "Continuing", sweep.path.name, setup.model,
             setup.data.label)  # fmt: skip
    for other in workspace.sweeps() if created else []:
        earlier = other.record.spec
        if other != sweep and (earlier.setup.model, earlier.setup.data.name) == (setup.model, setup.data.name):
            log.info("It is not %s, which differs in %s.", other.path.name, ", ".join(_differences(spec, earlier)))
    return sweep, dataset.visible


def _differences(first: SweepSpec, second: SweepSpec) -> list[str]:
    def facts(spec: SweepSpec) -> dict[str, object]:
        setup = spec.setup
        own = {"the model's version": setup.model_version, "the axes": spec.axes}
        return {**own, **setup.data.model_dump(), **setup.rules.model_dump(), **spec.reference}

    others = facts(second)
    return [name for name, value in facts(first).items() if others.get(name) != value]


class SweepPlan:
    """Feeds Tune from the study. A record is written before the study hears of it, so a crash loses neither."""

    def __init__(self, sweep: SweepFolder, recorder: Recorder, trials: int, time_budget: float | None) -> None:
        self.sweep = sweep
        self.recorder = recorder
        self.deadline = None if time_budget is None else time.monotonic() + time_budget
        self.study = Study(sweep.record.spec, sweep.study)
        self.wanted = trials
        self.target = self.study.points.budget(trials)
        self.failures = 0
        for number, config in enumerate(map(self.study.config, range(len(self.study)))):
            recorder.adopt(sweep.trial(number), sweep.trial(number).load() or self._new_trial(number, config))
        self.waiting: list[int] = []
        for number in self.study.unfinished():
            if self.trials[number].finished:
                self.study.tell(number, self.trials[number].state, self.trials[number].score)
            elif number < self.target:
                self.waiting.append(number)

    @property
    def trials(self) -> list[Run]:
        return list(self.recorder.runs.values())

    @property
    def has_work(self) -> bool:
        return self.failures < FAILURES_IN_A_ROW and (bool(self.waiting) or len(self.trials) < self.target)

    def _new_trial(self, number: int, config: Settings) -> Run:
        return new_run(self.sweep.record.spec.setup, config, SEARCH_SEED, number)

    def next_job(self) -> Job | None:
        if not self.has_work:
            return None
        number = self.waiting.pop(0) if self.waiting else len(self.trials)
        run = self.trials[number] if number < len(self.trials) else self._new_trial(number, self.study.ask() or {})
        folder = self.sweep.trial(number)
        self.recorder.start(folder, run)
        return Job(run=run, folder=folder.path, keep_weights=False)

    def on_report(self, job: Job, report: Report) -> bool:
        folder = RunFolder(job.folder)
        run = self.recorder.apply(folder, report)
        assert run.trial is not None
        epoch, score = report.epoch, run.score
        if epoch and epoch.final_stage and epoch.validation and score is not None:
            behind = self.study.should_prune(run.trial, epoch.number, score)
            if behind and not run.finished:
                run.state = "pruned"
        self.recorder.save(folder)
        if run.finished:
            self.study.tell(run.trial, run.state, run.score)
            if self.failures < FAILURES_IN_A_ROW:
                self.failures = self.failures + 1 if run.state == "failed" else 0
        return not run.finished

    def out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def stop_reason(self) -> StopReason:
        if self.failures >= FAILURES_IN_A_ROW:
            return "failures"
        if sum(trial.finished for trial in self.trials[: self.target]) < self.target:
            return "time-budget"
        return "trials" if self.target == self.wanted else "space-exhausted"


def run_sweep(
    workspace: Workspace,
    sweep: SweepFolder,
    data: SearchData,
    *,
    trials: int,
    time_budget: float | None,
    resources: Resources,
    observe: Observer,
) -> SweepResult:
    """Run the sweep until it holds ``trials`` finished trials, or something else stops it."""
    with sweep.locked():
        mirror = Mirror(workspace, sweep.record.spec.setup, sweep)
        plan = SweepPlan(sweep, Recorder(mirror, "trial", observe), trials, time_budget)
        reason: StopReason = "failures"
        try:
            mirror.copy_sweep("running", {}, versions(), [])
            if plan.has_work:
                with local_ray(resources) as scratch:
                    dispatch(plan, data, resources, scratch)
            reason = plan.stop_reason()
        except KeyboardInterrupt:
            reason = "interrupted"
        finally:
            plan.recorder.interrupt()
            result = SweepResult(plan.trials, reason)
            _publish(result, sweep, mirror)
    return result


def _publish(result: SweepResult, sweep: SweepFolder, mirror: Mirror) -> None:
    state = {"interrupted": "interrupted", "failures": "failed"}.get(result.stop_reason, "complete")
    best, tags = result.best, {"stop_reason": result.stop_reason}
    if best is None or best.score is None:
        mirror.copy_sweep(state, {}, tags, [])
        return
    write_config(best, sweep.best_config)
    figures = {"score": best.score, "trials": float(sum(trial.finished for trial in result.trials))}
    mirror.copy_sweep(state, figures, {**tags, "best_trial": best.trial}, [sweep.best_config])
