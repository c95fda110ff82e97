"""Runs jobs on Ray Tune. Tune schedules them; every decision and every record stays with the caller's plan.

Each call builds a fresh Tuner, whose own snapshots lag behind the records and are thrown away.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from harness.search.jobs import Job, Report
from harness.search.resources import Resources
from harness.search.runtime import scratch_folder

WORKER_START_SECONDS = 120  # a job that has waited longer for a new worker takes the next free one


class Plan(Protocol):
    def next_job(self) -> Job | None:
        """A job that can start now. None while no job is running ends the plan."""

    def on_report(self, job: Job, report: Report) -> bool:
        """Take note of it, and say whether the job goes on."""

    def out_of_time(self) -> bool: ...


class _Leave(BaseException):
    """Leaves Tune's loop. Tune would wrap an Exception, and then start a clean-up that hangs if Ray has ended."""


class _Driver:
    """What Tune's hooks share."""

    def __init__(self, plan: Plan, interrupted: threading.Event) -> None:
        self.plan = plan
        self.interrupted = interrupted
        self.jobs: dict[str, Job] = {}
        self.created: dict[str, float] = {}

    def start(self, trial_id: str) -> Job | None:
        with self._leaving_on_error():
            job = self.plan.next_job()
        if job is not None:
            self.jobs[trial_id], self.created[trial_id] = job, time.monotonic()
        return job

    def report(self, trial_id: str, report: Report) -> bool:
        with self._leaving_on_error():
            goes_on = self.plan.on_report(self.jobs[trial_id], report)
        if not goes_on:
            del self.jobs[trial_id]
        return goes_on

    @contextmanager
    def _leaving_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise _Leave from error

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()  # Tune pickles its hooks into snapshots that are never read; open databases cannot go there


class _Searcher(Searcher):
    def __init__(self, driver: _Driver) -> None:
        super().__init__()
        self.driver = driver

    def suggest(self, trial_id: str) -> Any:
        job = self.driver.start(trial_id)
        if job is None:
            return None if self.driver.jobs else Searcher.FINISHED  # a running job may yet need another try
        return {"job": job.model_dump_json(exclude={"run": {"curve"}})}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The scheduler has told the plan already."""

    def save(self, checkpoint_path: str) -> None:
        """The plan keeps its own state."""


class _Scheduler(FIFOScheduler):
    def __init__(self, driver: _Driver) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.driver = driver

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The newest takes a free worker. If the oldest did, short jobs would keep cancelling every worker's start."""
        pending: list[Trial] = [trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING]
        if not pending:
            return None
        pending.sort(key=lambda trial: self.driver.created[trial.trial_id])
        overdue = time.monotonic() - self.driver.created[pending[0].trial_id] > WORKER_START_SECONDS
        return pending[0 if overdue else -1]

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self.driver.report(trial.trial_id, Report.model_validate_json(result["report"]))
        return self.CONTINUE if goes_on else self.STOP


class _Watcher(tune.Callback):
    def __init__(self, driver: _Driver) -> None:
        self.driver = driver

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.driver.interrupted.is_set() or self.driver.plan.out_of_time():
            raise _Leave  # between two of Tune's steps, when nothing is half recorded

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if self.driver.interrupted.is_set():  # the same signal may have ended the worker
            raise _Leave
        error = trial.get_pickled_error()
        last_line = str(error).strip().rpartition("\n")[2]
        self.driver.report(trial.trial_id, Report(lost=f"{type(error).__name__}: {last_line[:300]}"))


def dispatch(plan: Plan, worker: Any, resources: Resources, interrupted: threading.Event) -> None:
    """Run the plan's jobs on the Ray that is up, until they end, time runs out or ``interrupted`` is set."""
    driver = _Driver(plan, interrupted)
    with scratch_folder() as scratch:
        tuner = tune.Tuner(
            tune.with_resources(worker, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(driver),
                scheduler=_Scheduler(driver),
                num_samples=-1,
                max_concurrent_trials=resources.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Watcher(driver)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except _Leave as leave:
            if (error := leave.__cause__) is not None:
                raise error from error.__cause__
