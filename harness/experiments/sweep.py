"""A sweep: trials over a model's space, judged on validation alone."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.datasets.dataset import SearchData
from harness.execution.agenda import Work
from harness.execution.jobs import Job
from harness.execution.queue import RunQueue
from harness.execution.ray.cluster import Cluster
from harness.execution.recording import Observer, Recorder
from harness.experiments.configs import write_config
from harness.experiments.setups import new_run
from harness.reporting.figures import draw_sweep
from harness.search.study import Study
from harness.tracking.mirror import MlflowMirror
from harness.training.environment import versions
from harness.workspace.files import is_storage_fault
from harness.workspace.layout import RunFolder, SweepFolder, Workspace
from harness.workspace.records import Run, ranked
from harness.workspace.stores import Store

log = logging.getLogger(__name__)

SEARCH_SEED = 0  # every trial has this seed, so that trials differ by their settings alone; finals count from 1
FAILURES_IN_A_ROW = 5

StopReason = Literal["trials", "space-exhausted", "time-budget", "failures", "storage", "interrupted"]


@dataclass(frozen=True)
class SweepResult:
    trials: list[Run]
    stop_reason: StopReason

    @property
    def best(self) -> Run | None:
        return next(iter(ranked(self.trials)), None)


class SweepQueue(RunQueue):
    """Feeds Tune from the study. A record is written before the study hears of it, so a crash loses neither."""

    share_stages = True

    def __init__(
        self, recorder: Recorder, store: Store, data: SearchData, study: Study, trials: int, time_budget: float | None
    ) -> None:
        super().__init__(recorder, store, data)
        self.deadline = None if time_budget is None else time.monotonic() + time_budget
        self.study = study
        self.wanted = trials
        self.target = study.points.budget(trials)
        self.failures = 0
        unfinished = set(study.unfinished())
        for number in range(len(study)):
            folder = self._adopt(number)
            run = recorder.runs[folder]
            if run.finished:
                self.tidy(folder)
                if number in unfinished:
                    study.tell(number, run.state, run.score)
            elif number < self.target and number in unfinished:
                self.waiting.append(folder)

    @property
    def trials(self) -> list[Run]:
        return list(self.recorder.runs.values())

    @property
    def has_work(self) -> bool:
        return self.failures < FAILURES_IN_A_ROW and (bool(self.waiting) or len(self.study) < self.target)

    def _adopt(self, number: int) -> RunFolder:
        folder = self.sweep.trial(number)
        run = recorded = folder.load()
        if run is None:
            config = self.study.config(number)
            run = new_run(self.sweep.record.spec.setup, config, SEARCH_SEED, number, self.study.points.variants(config))
        self.recorder.adopt(folder, run, recorded is not None)
        return folder

    def next_job(self) -> Job | None:
        return super().next_job() if self.has_work else None

    def new_run(self) -> RunFolder | None:
        if len(self.study) >= self.target:
            return None
        if self.study.ask() is None:
            self.target = len(self.study)
            return None
        return self._adopt(len(self.study) - 1)

    def should_prune(self, run: Run) -> bool:
        assert run.trial is not None
        assert run.best is not None
        watched = (run.best.validation or {})[run.setup.rules.metric]  # like the others at this epoch, not a variant's
        return self.study.should_prune(run.trial, run.curve[-1].number, watched)

    def on_finish(self, run: Run) -> None:
        assert run.trial is not None
        if run.state == "complete":
            self.should_prune(run)  # too late for this trial, but its last check sets a bar for others
        self.study.tell(run.trial, run.state, run.score)
        if self.failures < FAILURES_IN_A_ROW:
            self.failures = self.failures + 1 if run.state == "failed" else 0

    def out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def stop_reason(self) -> StopReason:
        if self.failures >= FAILURES_IN_A_ROW:
            return "failures"
        if sum(trial.finished for trial in self.trials[: self.target]) < self.target:
            return "time-budget"
        return "trials" if self.target == self.wanted else "space-exhausted"


@dataclass
class Search:
    """A sweep, run until it holds ``trials`` finished trials or something else stops it."""

    workspace: Workspace
    sweep: SweepFolder
    data: SearchData
    observe: Observer
    trials: int
    time_budget: float | None = None
    sampler: str = "tpe"
    sampler_seed: int = 0
    result: SweepResult | None = None

    def run(self, cluster: Cluster) -> SweepResult:
        try:
            cluster.run([self.work(cluster.request.storage)])
        except (KeyboardInterrupt, OSError):
            if self.result is None:  # otherwise its stop reason tells of them
                raise
        assert self.result is not None
        return self.result

    def work(self, storage: str | None) -> Work:
        sweep, spec = self.sweep, self.sweep.record.spec
        with sweep.locked(), MlflowMirror(self.workspace, spec.setup, sweep) as mirror:
            store, grace = sweep.store(storage), spec.grace or 1
            study = Study(
                spec, sweep.study, sampler=self.sampler, pruner=spec.pruner, grace=grace, seed=self.sampler_seed
            )
            mirror.copy_sweep("running", {}, versions(), [])
            recorder = Recorder(sweep, mirror, "trial", self.observe)
            plan = SweepQueue(recorder, store, self.data, study, self.trials, self.time_budget)
            try:
                if plan.has_work:
                    with recorder.recording():
                        yield plan
            except KeyboardInterrupt:
                self._end(plan, "interrupted")
                raise
            except OSError as error:
                if is_storage_fault(error):
                    log.warning("%s", error)
                    self._end(plan, "storage")
                raise
            self._end(plan, plan.stop_reason())

    def _end(self, plan: SweepQueue, reason: StopReason) -> None:
        result = SweepResult(plan.trials, reason)
        _publish(result, plan, {"sampler": self.sampler})
        self.result = result


def _publish(result: SweepResult, plan: SweepQueue, tags: dict[str, object]) -> None:
    sweep, best, reason = plan.sweep, result.best, result.stop_reason
    state = {"interrupted": "interrupted", "storage": "interrupted", "failures": "failed"}.get(reason, "complete")
    tags = {**versions(), **tags, "stop_reason": reason}
    figures: dict[str, float] = {}
    files: list[Path] = []
    try:
        if best is not None and best.score is not None:
            figures = {"score": best.score, "trials": sum(trial.finished for trial in result.trials)}
            tags["best_trial"] = best.trial
            write_config(best, sweep.best_config)
            files.append(sweep.best_config)
        if state != "interrupted":  # a scheduler allows only seconds between its signal and the kill
            files += draw_sweep(result.trials, plan.study.importances(), sweep.figures)
    except OSError as error:
        log.warning("The sweep's summary files are missing until this command runs again. %s", error)
    plan.recorder.mirror.copy_sweep(state, figures, tags, files)
