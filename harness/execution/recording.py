"""Keeps the records of a sweep's runs, and their mirror, up to date."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from harness.tracking.mirror import MlflowMirror
from harness.workspace.layout import RunFolder, SweepFolder
from harness.workspace.records import SAVE_SECONDS, Run

RESERVE_BYTES = 4 * 2**20  # several times the record of a thousand epochs

Observer = Callable[[Sequence[Run], Run], None]  # all the runs, and the one that changed


class Recorder:
    def __init__(self, sweep: SweepFolder, mirror: MlflowMirror, kind: str, observe: Observer) -> None:
        self.sweep = sweep
        self.mirror = mirror
        self.kind = kind
        self.observe = observe
        self.runs: dict[RunFolder, Run] = {}
        self._saved_at: dict[RunFolder, float] = {}

    def adopt(self, folder: RunFolder, run: Run, recorded: bool) -> None:
        """Take over a run that is not in progress: a new one, or one that an earlier command recorded."""
        self.runs[folder] = run
        if run.state == "running":
            run.state = "interrupted"
            if recorded:
                folder.save(run)
        if recorded:
            self.mirror.copy_run(run, self.kind)

    def save_if_due(self, folder: RunFolder) -> None:
        if time.monotonic() - self._saved_at[folder] >= SAVE_SECONDS:
            self.save(folder)

    def save(self, folder: RunFolder) -> None:
        run = self.runs[folder]
        try:
            folder.save(run)
        except OSError:  # the sweep must stop, but not without this result
            self.sweep.reserve.unlink(missing_ok=True)
            folder.save(run)
            raise
        self.mirror.copy_run(run, self.kind)
        self.observe(list(self.runs.values()), run)
        self._saved_at[folder] = time.monotonic()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Sets room aside for the last records on a full disk. However the block ends, nothing is left running."""
        try:
            with suppress(OSError):  # a disk that is full already will say so at the first record
                self.sweep.reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros might be compressed
            yield
        finally:
            self.sweep.reserve.unlink(missing_ok=True)
            for folder, run in self.runs.items():
                if run.state == "running":
                    run.state = "interrupted"
                    with suppress(OSError):  # the next command sees from the lock that nothing runs
                        self.save(folder)
