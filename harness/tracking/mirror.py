"""Copies the workspace's records into MLflow, in the background. Copying a record again adds only what is new."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from harness.tracking import link_to, tracking_server
from harness.workspace.folders import RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import Metrics, Run
from harness.workspace.records.setups import Setup
from recommenders.errors import InputError

if TYPE_CHECKING:
    from harness.tracking.copier import Copier

log = logging.getLogger(__name__)

COPYING = ThreadPoolExecutor(1)
FIRST_PAUSE, LONGEST_PAUSE = 30, 900  # seconds without MLflow after it fails
PROGRESS_SECONDS = 10
COPIED = "harness.copied"  # a sweep's tag: the stamp that its records had when MLflow last got all of them
CONTENT_VERSION = 1  # raise it when MLflow is to get more, so that the sweeps of earlier releases are copied again

Task = Callable[["Copier"], None]


class MlflowMirror:
    """It copies on a thread of its own and never raises.

    The records are safe, and a slow or broken mirror is not worth hours of training. What could not be copied is tried
    again after a pause, and on leaving the ``with`` block.
    """

    def __init__(self, workspace: Workspace, setup: Setup, sweep: SweepFolder | None = None) -> None:
        self.workspace = workspace
        self.setup = setup
        self.sweep = sweep
        self.link: str | None = None  # to the sweep's trials, once MLflow has the sweep
        self._pending: dict[str, Task] = {}
        self._failed: dict[str, Run] = {}
        self._lock = threading.Lock()
        self._copier: Copier | None = None
        self._pause = self._retry_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for run in list(self._failed.values()):  # a log comes from --storage only some time after the failure
            self.copy_run(run)
        if self.sweep and (self._pending or self._copier):
            self._submit("end", lambda copier: copier.end_sweep())
        self.flush()
        if self.behind:
            log.warning("MLflow is behind the records. Running this command again catches up.")

    @property
    def behind(self) -> bool:
        return bool(self._pending)

    def flush(self) -> None:
        """Try all that is pending now, and wait for it."""
        tried = COPYING.submit(self._catch_up, forced=True)
        while wait([tried], PROGRESS_SECONDS).not_done:
            log.info("Copying to MLflow: %d to go.", len(self._pending))

    def copy_run(self, run: Run) -> None:
        snapshot = run.model_copy(update={"curve": list(run.curve)})
        self._failed.pop(run.key, None)
        if run.state == "failed":
            self._failed[run.key] = snapshot
        self._submit(run.key, lambda copier: copier.copy_run(snapshot))

    def copy_sweep(self, state: str, figures: Metrics, tags: Mapping[str, object], artifacts: Sequence[Path]) -> None:
        """Its score, its best trial and its count of trials come from the records, and need not be given."""

        def task(copier: "Copier") -> None:
            copier.copy_sweep(state, figures, tags, artifacts)
            if state == "running" and self.link is None:
                when = "" if tracking_server() else ", once `mlflow ui` runs in the workspace"
                log.info("Its trials in MLflow%s: %s", when, link_to(copier.trials_address))
            self.link = link_to(copier.trials_address)

        self._submit(f"sweep {state}", task)

    def copy_winner(self, run: Run, folder: RunFolder, prepared: Path, upload_data: bool) -> None:
        """The run's record and weights. The ``prepared`` dataset leaves the workspace only with ``upload_data``."""
        self._submit("winner", lambda copier: copier.copy_winner(run, folder, prepared, upload_data))

    def describe_experiment(self) -> None:
        self._submit("experiment", lambda copier: copier.describe_experiment())

    def copy_all(self, upload_data: bool) -> None:
        """All that the sweep's records hold, with its final and its winner. None of its runs may be training."""
        assert self.sweep is not None
        stamp = stamp_of(self.sweep)
        for record in _run_records(self.sweep):
            with suppress(InputError):  # a damaged record is reported by the command that needs it
                run = Run.read(record)
                run.state = "interrupted" if run.state == "running" else run.state
                self.copy_run(run)
        if final := self.sweep.final():
            self._copy_final(self.sweep, final, upload_data)
        self._submit(stamp, lambda copier: copier.stamp_sweep(COPIED, stamp))

    def _copy_final(self, sweep: SweepFolder, final: Final, upload_data: bool) -> None:
        figures = {f"test_mean/{name}": stats.mean for name, stats in final.test.items()}
        figures |= {f"test_std/{name}": stats.std for name, stats in final.test.items() if stats.std is not None}
        files = [sweep.final_record, *sweep.path.glob("*.yaml"), *sweep.figures.glob("*.png")]
        self.copy_sweep("complete", figures, {"final_trial": final.trial}, files)
        folder = sweep.final_seed(final, final.best_seed)
        if winner := folder.load():
            self.copy_winner(winner, folder, self.workspace.prepared / sweep.record.prepared, upload_data)

    def _submit(self, key: str, task: Task) -> None:
        with self._lock:
            self._pending[key] = task  # in place of an older state of the same thing
        COPYING.submit(self._catch_up)

    def _catch_up(self, forced: bool = False) -> None:
        if not self._pending or (time.monotonic() < self._retry_at and not forced):
            return
        try:
            from harness.tracking.copier import Copier  # only now, so that MLflow loads while the workers start

            self._copier = self._copier or Copier(self.workspace, self.setup, self.sweep)
            for key, task in self._pending.copy().items():
                task(self._copier)
                with self._lock:
                    if self._pending[key] is task:
                        del self._pending[key]
        except Exception as error:
            if not self._pause:
                log.warning("MLflow failed, so this command goes on without it for now. %.300s", error)
            self._copier = None  # a request may have arrived although its answer did not
            self._pause = min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
            self._retry_at = time.monotonic() + self._pause
        else:
            self._pause = self._retry_at = 0


def stamp_of(sweep: SweepFolder) -> str:
    """It changes whenever one of the sweep's records is written, and is found without reading its runs."""
    files = [path.stat() for path in [*_run_records(sweep), *sweep.path.glob("final.json")]]
    written = sorted((file.st_mtime_ns, file.st_size) for file in files)
    facts = (CONTENT_VERSION, sweep.record.key, sweep.record.name, sweep.record.prepared, written)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def _run_records(sweep: SweepFolder) -> list[Path]:
    return [path for kind in ("trials", "finals", "studies") for path in sorted(sweep.path.glob(f"{kind}/*/run.json"))]
