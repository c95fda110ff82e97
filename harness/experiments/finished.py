"""Which sweeps a final can pass over: those that are finished, and those that another command is working on."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.requests import FinalRequest
from harness.tracking.catching_up import catch_up
from harness.training.environment import versions
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.finals import Final

log = logging.getLogger(__name__)

FILES = ("trials/*/run.json", "finals/*/*", "final-config.yaml")


@dataclass(frozen=True)
class FinalOutcome:
    """If every finalist loses a seed, there is both a failure and a final from the other seeds."""

    sweep: SweepFolder
    final: Final | None
    failure: str | None


def final_stamp(sweep: SweepFolder, request: FinalRequest) -> str:
    """A hash of all that a final depends on, found without reading a run.

    It changes with another trial, more seeds, a lost file or an upgrade. An edit to the model is for usable.py to find.
    """
    files = {path.relative_to(sweep.path): path.stat() for pattern in FILES for path in sweep.path.glob(pattern)}
    written = sorted((path.as_posix(), file.st_size, file.st_mtime_ns) for path, file in files.items())
    facts = (written, replace(request, upload_data=False), versions()["version.source"])
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def finished_finals(
    workspace: Workspace, sweeps: Sequence[SweepFolder], request: FinalRequest
) -> dict[SweepFolder, FinalOutcome]:
    """The finals that ``request`` would leave as they are. MLflow gets those of them that it lacks."""
    finals = {sweep: sweep.final() for sweep in sweeps}
    finished = {sweep: final for sweep, final in finals.items() if final and final.stamp == final_stamp(sweep, request)}
    catch_up(workspace, list(finished), request.upload_data)
    return {sweep: FinalOutcome(sweep, final, None) for sweep, final in finished.items()}


def free_sweeps(sweeps: Sequence[SweepFolder]) -> Iterator[SweepFolder]:
    """Those that no other command is working on when their turn comes. Raises InputError if all are busy now."""
    if sweeps and all(sweep.is_busy for sweep in sweeps):
        sweeps[0].require_free()
    for sweep in sweeps:
        if sweep.is_busy:
            log.warning("Skipping %s: another command is working on it. Run this again after that.", sweep.path.name)
        else:
            yield sweep
