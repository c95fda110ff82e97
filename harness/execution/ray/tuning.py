"""Runs queues of jobs on Ray Tune: a Searcher starts them, a TrialScheduler stops them, and a Callback records them.

Tune's loop has a thread of its own, so that the caller can test a final or draw a figure while the workers go on.
Tune's own snapshots are never read: they lag behind the records.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import ray
from pydantic import TypeAdapter
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from harness.execution.admission import Admission
from harness.execution.jobs import JobEvent, Lost
from harness.execution.queue import Entry, RunQueue
from harness.execution.ray.runtime import environment, scratch_folder
from harness.execution.ray.trainable import JobTrainable
from harness.execution.resources import Resources

EVENTS = TypeAdapter[JobEvent](JobEvent)
WORKER_START_SECONDS = 120  # a job that has waited longer for a new worker takes the next free one
CLOSING_SECONDS = 10  # Tune's clean-up never ends if Ray itself has died
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints to standard output even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",  # Tune must never start a Ray of its own, without the runtime's precautions
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


class TuneLoop:
    """What Tune's hooks share. A queue belongs to the loop from ``queues.append`` until it comes out of ``ended``."""

    def __init__(self, trial_config: Callable[[RunQueue, Entry], dict[str, object]], room: int | None = None) -> None:
        """``room`` is the bytes of memory that the jobs share, if that is known."""
        self.trial_config, self.admission = trial_config, Admission(room)
        self.queues: list[RunQueue] = []  # a free worker takes a job from the first that has one
        self.ended: SimpleQueue[RunQueue | BaseException] = SimpleQueue()
        self.jobs: dict[str, tuple[RunQueue, Entry]] = {}  # by the id of Tune's trial
        self.next_job: tuple[RunQueue, Entry] | None = None  # while it waits for memory, no later one overtakes it
        self.closing = False
        self._lock = threading.Lock()

    @contextmanager
    def hook(self) -> Iterator[None]:
        """Around each use of a queue. An error closes the loop and goes to the caller, since Tune would swallow it."""
        with self._lock:
            try:
                yield
            except Exception as error:
                self.closing = True
                self.ended.put(error)

    def next_ended(self) -> RunQueue:
        """Wait for a queue to be handed back, or raise the error that has closed the loop.

        The system may give a signal to any thread, and Python then acts on it only when the main thread wakes. So a
        single long wait could miss Ctrl-C.
        """
        while True:
            try:
                ended = self.ended.get(timeout=0.2)
            except Empty:
                continue
            if isinstance(ended, BaseException):
                raise ended
            return ended

    def job(self, trial: Trial) -> tuple[RunQueue, Entry] | None:
        return None if self.closing else self.jobs.get(trial.trial_id)

    def start_job(self, trial_id: str) -> dict[str, object] | None:
        """The config of Tune's trial for the next job, if one can start now. Queues that are done are handed back."""
        for queue in list(self.queues):
            if self.next_job is None and (entry := queue.start_next()):
                self.next_job = queue, entry
            elif queue.has_ended():
                self.hand_back(queue)
        running = [entry for _, entry in self.jobs.values()]
        if self.next_job is None or not self.admission.allows(self.next_job[1], running):
            return None
        job = self.jobs[trial_id] = self.next_job
        self.next_job = None
        for entry in (job[1], *running):
            entry.crowded = bool(running)
        return self.trial_config(*job)

    def hand_back(self, queue: RunQueue) -> None:
        if self.next_job and self.next_job[0] is queue:
            self.next_job = None
        self.jobs = {trial: job for trial, job in self.jobs.items() if job[0] is not queue}
        self.queues.remove(queue)
        self.ended.put(queue)

    @contextmanager
    def running(self, resources: Resources, source: str | None) -> Iterator[None]:
        """Run Tune on the Ray that is up. Afterwards no hook touches a queue again. ``source`` is the Worker's."""
        trainable = tune.with_parameters(JobTrainable, resources=resources, source=source)
        with environment(**TUNE_SETTINGS), scratch_folder() as scratch:
            tuner = tune.Tuner(
                tune.with_resources(trainable, {"cpu": resources.cpus, "gpu": resources.gpus}),
                tune_config=tune.TuneConfig(
                    search_alg=QueueSearcher(self),
                    scheduler=QueueScheduler(self),
                    num_samples=-1,
                    max_concurrent_trials=resources.slots,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[Recorder(self)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            )
            thread = threading.Thread(target=self._fit, args=[tuner], daemon=True)
            thread.start()
            try:
                yield
            finally:
                with self._lock:
                    self.closing = True
                thread.join(CLOSING_SECONDS)

    def _fit(self, tuner: tune.Tuner) -> None:
        try:
            tuner.fit()
        except BaseException as error:
            self.ended.put(error)

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()  # Tune pickles its hooks into its snapshots, and a lock cannot be pickled


class QueueSearcher(Searcher):
    """Starts a run for each free worker. A sweep's queue gets its runs from an Optuna sampler."""

    def __init__(self, loop: TuneLoop) -> None:
        super().__init__()
        self.loop = loop

    def suggest(self, trial_id: str) -> Any:
        loop = self.loop
        while not loop.closing:
            with loop.hook():
                if not loop.closing and (config := loop.start_job(trial_id)):
                    return config
            if loop.jobs:
                return None
            time.sleep(0.01)  # told that there is nothing, an idle Tune would sleep for whole seconds
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The sampler learns from the records instead."""

    def save(self, checkpoint_path: str) -> None:
        """It has no state."""


class QueueScheduler(FIFOScheduler):
    """Stops a job when its run has ended.

    A paused run's job ends too, and a new one takes it up. Tune's own PAUSE would not outlast this process.
    """

    def __init__(self, loop: TuneLoop) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.loop = loop
        self.added: dict[str, float] = {}

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.added[trial.trial_id] = time.monotonic()

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The newest takes a free worker. If the oldest did, short jobs would keep cancelling every worker's start."""
        if self.loop.closing:
            tune_controller.request_stop_experiment()
        pending: list[Trial] = [trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING]
        if not pending:
            return None
        pending.sort(key=lambda trial: self.added[trial.trial_id])
        overdue = time.monotonic() - self.added[pending[0].trial_id] > WORKER_START_SECONDS
        return pending[0 if overdue else -1]

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self.loop.hook():
            if job := self.loop.job(trial):
                queue, entry = job
                queue.receive(entry, EVENTS.validate_json(result["event"]))
                if entry.run.state != "running":
                    return self.STOP
                if entry.pausing:  # an actor takes its calls in order, so this arrives before Tune's next step
                    trial.temporary_state.ray_actor.request_pause.remote()  # type: ignore[union-attr]
        return self.CONTINUE  # the Recorder ends the worker of a job that is no longer wanted


class Recorder(tune.Callback):
    """Writes the records, and ends the workers of jobs that must stop within an epoch."""

    def __init__(self, loop: TuneLoop) -> None:
        self.loop = loop

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        with self.loop.hook():
            for queue in [queue for queue in self.loop.queues if queue.out_of_time()]:
                self.loop.hand_back(queue)
        for trial in trials:
            if trial.status == Trial.RUNNING and not self.loop.job(trial) and trial.temporary_state.ray_actor:
                ray.kill(trial.temporary_state.ray_actor)

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, *args: Any, **info: Any) -> None:
        self._record(trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._record(trial, Lost())

    def _record(self, trial: Trial, event: JobEvent | None = None) -> None:
        with self.loop.hook():
            if job := self.loop.job(trial):
                queue, entry = job
                if event:
                    queue.receive(entry, event)
                queue.record(entry)
                if entry.run.state != "running":
                    del self.loop.jobs[trial.trial_id]
