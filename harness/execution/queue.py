"""What sweeps, finals and studies have in common: a queue of runs, second tries, and turns at a shared stage."""

import logging
import shutil
from collections import Counter
from contextlib import suppress

from harness.datasets.dataset import SearchData
from harness.execution.jobs import Job, JobEvent
from harness.execution.recording import Recorder
from harness.workspace.files import StorageError, replacing
from harness.workspace.layout import RESUME, WEIGHTS, RunFolder
from harness.workspace.records import Run
from harness.workspace.stores import Store
from recommenders.errors import InputError

log = logging.getLogger(__name__)

MOST_LOSSES = 3  # of a run's worker, with no epoch gained in between


class RunQueue:
    keep_weights = False
    share_stages = False

    def __init__(self, recorder: Recorder, store: Store, data: SearchData) -> None:
        self.sweep = recorder.sweep
        self.recorder = recorder
        self.store = store
        self._data = data
        self.waiting: list[RunFolder] = []
        self._running: set[RunFolder] = set()
        self._training: dict[RunFolder, str] = {}  # the shared stage that a run is making
        self._needing: dict[RunFolder, str] = {}  # the one that it waits for
        self._losses: Counter[RunFolder] = Counter()
        self._furthest: Counter[RunFolder] = Counter()
        self._warned: set[str] = set()

    def next_job(self) -> Job | None:
        ready = (folder for folder in self.waiting if self._needing.get(folder) not in self._training.values())
        folder = next(ready, None)
        if folder is not None:
            self.waiting.remove(folder)
        elif len(self.waiting) < max(1, len(self._running)):  # more would only join those that wait for a stage
            folder = self.new_run()
        if folder is None:
            return None
        run = self.recorder.runs[folder]
        run.state, run.cause = "running", None
        self.recorder.save(folder)
        self._running.add(folder)
        self._needing.pop(folder, None)
        return Job(
            run=run,
            folder=self._name(folder),
            store=self.store.root,
            place=self._place(folder),
            keep_weights=self.keep_weights,
            share_stages=self.share_stages,
        )

    def data(self, job: Job) -> SearchData:
        return self._data

    def on_event(self, job: Job, report: JobEvent) -> bool:
        folder = RunFolder(self.sweep.path / job.folder)
        run = self.recorder.runs[folder]
        if report.unfit:
            raise InputError(report.unfit)
        if report.unsaved:
            raise StorageError(report.unsaved)
        if report.warning and report.warning not in self._warned:
            self._warned.add(report.warning)
            log.warning("%s", report.warning)

        if report.wants:
            return self._take_turn(folder, report.wants)
        if report.lost:
            self._losses[folder] += 1
            if self._losses[folder] < MOST_LOSSES:
                log.warning("Trial %s lost its worker, and goes on from its last checkpoint.", run.trial)
                return self._put_back(folder)
            run.state = "failed"
            run.cause = f"its worker was lost {MOST_LOSSES} times, perhaps for lack of memory ({report.lost})"
        elif report.failure:
            run.state, run.cause = "failed", report.failure
        else:
            self._extend(folder, run, report)
        if run.finished or report.position == 0:
            self.recorder.save(folder)
        else:
            self.recorder.save_if_due(folder)
        if run.finished:
            self._running.discard(folder)
            self._training.pop(folder, None)
            self.on_finish(run)
            self.tidy(folder)
        return not run.finished

    def new_run(self) -> RunFolder | None:
        """Add a run to the recorder, if the plan has room for one more."""
        return None

    def should_prune(self, run: Run) -> bool:
        """Called after each check of the last stage that does not end it."""
        return False

    def on_finish(self, run: Run) -> None:
        """Called once the run's record is safe."""

    def out_of_time(self) -> bool:
        return False

    def tidy(self, folder: RunFolder) -> None:
        """Delete what a finished run has in the store. Its weights, if it keeps any, are in the workspace by now."""
        place = self._place(folder)
        with suppress(OSError):  # the next command tries again
            self.store.delete(place if self._elsewhere else f"{place}/{RESUME}")

    @property
    def _elsewhere(self) -> bool:
        return self.store.root != str(self.sweep.path)

    def _place(self, folder: RunFolder) -> str:
        """Two copies of a workspace may use one storage, and have different trials under one number."""
        return f"runs/{self.recorder.runs[folder].key}" if self._elsewhere else self._name(folder)

    def _name(self, folder: RunFolder) -> str:
        return folder.path.relative_to(self.sweep.path).as_posix()

    def _extend(self, folder: RunFolder, run: Run, report: JobEvent) -> None:
        run.curve[report.position :] = report.epochs  # a resumed run repeats the epochs since its checkpoint
        run.environment = run.environment | report.environment
        if run.epochs > self._furthest[folder]:
            self._furthest[folder], self._losses[folder] = run.epochs, 0
        last = run.curve[-1]
        if last.stop:
            self._training.pop(folder, None)
        if last.final_stage and last.stop:
            if self.keep_weights and self._elsewhere:
                with self.store.reading(f"{self._place(folder)}/{WEIGHTS}") as there, replacing(folder.weights) as here:
                    shutil.copyfile(there, here)
            run.state, run.scored, run.peak_bytes = "complete", report.scored, report.peak_bytes
        elif last.final_stage and last.validation and self.should_prune(run):
            run.state = "pruned"

    def _take_turn(self, folder: RunFolder, stage: str) -> bool:
        self._training.pop(folder, None)
        if stage in self._training.values():
            self._needing[folder] = stage
            return self._put_back(folder)
        self._training[folder] = stage
        return True

    def _put_back(self, folder: RunFolder) -> bool:
        """It keeps its turn at a shared stage, since its checkpoint has the work so far."""
        self._running.discard(folder)
        self.waiting.append(folder)
        return False


class FixedQueue(RunQueue):
    """Runs that are known beforehand, and keep their weights. One that failed before is tried again."""

    keep_weights = True

    def want(self, folder: RunFolder, fresh: Run, need_weights: bool = False) -> None:
        run = recorded = folder.load()
        tested = folder.has_test() and not need_weights
        if not run or run.state == "failed" or (run.finished and not (tested or folder.weights.exists())):
            run = fresh
        self.recorder.adopt(folder, run, run is recorded)
        if run.finished or (recorded and run is not recorded):
            self.tidy(folder)
        if not run.finished:
            self.waiting.append(folder)
