"""Keeps the records of the runs that Ray is working on, and their mirror, up to date."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.tracking.mirror import Mirror
from harness.workspace.layout import RunFolder
from harness.workspace.records import Run

if TYPE_CHECKING:
    from harness.search.worker import Report

Observer = Callable[[Sequence[Run], Run], None]  # all the runs, and the one that changed


class Recorder:
    def __init__(self, mirror: Mirror, kind: str, observe: Observer) -> None:
        self.mirror = mirror
        self.kind = kind
        self.observe = observe
        self.runs: dict[Path, Run] = {}

    def adopt(self, folder: RunFolder, run: Run) -> None:
        """Take over a run that is not in progress: a new one, or one that an earlier command left."""
        self.runs[folder.path] = run
        if run.state == "running":
            run.state = "interrupted"
        if run.curve or run.finished:
            self.mirror.copy_run(run, self.kind)

    def start(self, folder: RunFolder, run: Run) -> None:
        self.runs[folder.path] = run
        run.state, run.cause = "running", None
        self.save(folder)

    def apply(self, folder: RunFolder, report: "Report") -> Run:
        run = self.runs[folder.path]
        if report.epoch is None:
            run.state, run.cause = "failed", report.failure
            return run
        run.curve[report.position :] = [report.epoch]  # a resumed run repeats the epochs since its checkpoint
        run.environment = run.environment | report.environment
        if report.epoch.final_stage and report.epoch.stop:
            run.state = "complete"
        return run

    def save(self, folder: RunFolder) -> None:
        run = self.runs[folder.path]
        folder.save(run)
        if run.finished:
            folder.discard_checkpoint()
        self.mirror.copy_run(run, self.kind)
        self.observe(list(self.runs.values()), run)

    def interrupt(self) -> None:
        for path, run in self.runs.items():
            if run.state == "running":
                run.state = "interrupted"
                self.save(RunFolder(path))
