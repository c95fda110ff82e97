"""Runs jobs on Ray Tune. Tune schedules them; every decision and every record stays with the caller's plan.

Each call builds a fresh Tuner, whose own snapshots lag behind the records and are thrown away.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from harness.datasets.dataset import SearchData
from harness.search.resources import Resources
from harness.search.worker import Job, Report, Worker


class Plan(Protocol):
    def next_job(self) -> Job | None:
        """The next job to start, or None when there will be no more."""

    def on_report(self, job: Job, report: Report) -> bool:
        """Take note of an epoch or a failure, and say whether the job goes on."""

    def out_of_time(self) -> bool: ...


class _OutOfTimeError(Exception):
    """Leaves Tune's loop."""


class _Driver:
    """What Tune's hooks share."""

    def __init__(self, plan: Plan, interrupted: threading.Event) -> None:
        self.plan = plan
        self.interrupted = interrupted
        self.jobs: dict[str, Job] = {}

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()  # Tune pickles its hooks into snapshots that are never read; open databases cannot go there


class _Searcher(Searcher):
    def __init__(self, driver: _Driver) -> None:
        super().__init__()
        self.driver = driver

    def suggest(self, trial_id: str) -> Any:
        job = self.driver.plan.next_job()
        if job is None:
            return Searcher.FINISHED
        self.driver.jobs[trial_id] = job
        return {"job": job.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The scheduler has told the plan already."""

    def save(self, checkpoint_path: str) -> None:
        """The plan keeps its own state."""


class _Scheduler(FIFOScheduler):
    def __init__(self, driver: _Driver) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.driver = driver

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        report = Report.model_validate_json(result["report"])
        return self.CONTINUE if self.driver.plan.on_report(self.driver.jobs[trial.trial_id], report) else self.STOP


class _Watcher(tune.Callback):
    def __init__(self, driver: _Driver) -> None:
        self.driver = driver

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._leave_if_interrupted()
        if self.driver.plan.out_of_time():
            raise _OutOfTimeError

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._leave_if_interrupted()  # a signal to the whole process group ends the workers too
        cause = f"its worker was lost, perhaps for lack of memory ({type(trial.get_pickled_error()).__name__})"
        self.driver.plan.on_report(self.driver.jobs[trial.trial_id], Report(failure=cause))

    def _leave_if_interrupted(self) -> None:
        """Between two of Tune's steps, when nothing is half recorded.

        Unlike an Exception, this skips Tune's clean-up, which hangs if the same signal has ended Ray.
        """
        if self.driver.interrupted.is_set():
            raise KeyboardInterrupt


def dispatch(plan: Plan, data: SearchData, resources: Resources, scratch: Path) -> None:
    """Run the plan's jobs on the Ray that is up. Raises KeyboardInterrupt after SIGINT or SIGTERM."""
    worker = tune.with_parameters(Worker, data=data, resources=resources)
    with _deferred_signals() as interrupted:
        driver = _Driver(plan, interrupted)
        tuner = tune.Tuner(
            tune.with_resources(worker, {"cpu": resources.threads, "gpu": int(resources.gpu)}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(driver),
                scheduler=_Scheduler(driver),
                num_samples=-1,
                max_concurrent_trials=resources.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch / "tune"),
                verbose=0,
                callbacks=[_Watcher(driver)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with suppress(_OutOfTimeError):
            tuner.fit()
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    received = threading.Event()
    previous = {number: signal.signal(number, lambda *_: received.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
