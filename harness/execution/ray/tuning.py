"""Runs jobs on Ray Tune. Tune schedules them; every decision and every record stays with the caller's plans.

Each call builds a fresh Tuner, whose own snapshots lag behind the records and are thrown away.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from harness.execution.agenda import Agenda
from harness.execution.jobs import Job, JobEvent
from harness.execution.ray.runtime import environment, scratch_folder
from harness.execution.resources import Resources

WORKER_START_SECONDS = 120  # a job that has waited longer for a new worker takes the next free one
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints to standard output even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",  # Tune must never start a Ray of its own, without the runtime's precautions
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # its snapshots are never read, and grow with every trial
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


class _Leave(BaseException):
    """Leaves Tune's loop. Tune would wrap an Exception, and then start a clean-up that hangs if Ray has ended."""


class _Driver:
    """What Tune's hooks share."""

    def __init__(self, agenda: Agenda, inputs: Callable[[Job], object], interrupted: threading.Event) -> None:
        self.agenda = agenda
        self.inputs = inputs
        self.interrupted = interrupted
        self.jobs: dict[str, Job] = {}
        self.created: dict[str, float] = {}

    def start(self, trial_id: str) -> dict[str, object] | None:
        """The config of Tune's next trial, if a job can start."""
        with self._leaving_on_error():
            job = self.agenda.next_job()
            if job is None:
                return None
            self.jobs[trial_id], self.created[trial_id] = job, time.monotonic()
            return {"job": job.model_dump_json(exclude={"run": {"curve"}}), "inputs": self.inputs(job)}

    def report(self, trial_id: str, report: JobEvent) -> bool:
        with self._leaving_on_error():
            goes_on = self.agenda.on_event(self.jobs[trial_id], report)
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
        config = self.driver.start(trial_id)
        return config if config or self.driver.jobs else Searcher.FINISHED  # a running job may need another try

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
        goes_on = self.driver.report(trial.trial_id, JobEvent.model_validate_json(result["report"]))
        return self.CONTINUE if goes_on else self.STOP


class _Watcher(tune.Callback):
    def __init__(self, driver: _Driver) -> None:
        self.driver = driver

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.driver.interrupted.is_set() or self.driver.agenda.out_of_time():
            raise _Leave  # between two of Tune's steps, when nothing is half recorded

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if self.driver.interrupted.is_set():  # the same signal may have ended the worker
            raise _Leave
        error = trial.get_pickled_error()
        last_line = str(error).strip().rpartition("\n")[2]
        self.driver.report(trial.trial_id, JobEvent(lost=f"{type(error).__name__}: {last_line[:300]}"))


def dispatch(
    agenda: Agenda, inputs: Callable[[Job], object], worker: Any, resources: Resources, interrupted: threading.Event
) -> None:
    """Run the agenda's jobs on the Ray that is up, until they end, time runs out or ``interrupted`` is set."""
    driver = _Driver(agenda, inputs, interrupted)
    with environment(**TUNE_SETTINGS), scratch_folder() as scratch:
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
