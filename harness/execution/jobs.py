"""What the driver and its workers tell each other."""

from typing import NamedTuple

from pydantic import BaseModel

from harness.datasets.dataset import SearchData
from harness.workspace.records.runs import Epoch, Run, Scored
from recommenders.plugins import Plugins


class Inputs(NamedTuple):
    """What reaches a job through the object store."""

    data: SearchData
    own_code: Plugins


class Job(BaseModel):
    run: Run
    store: str  # the root of the Store that has its files
    place: str  # its own folder in that store
    keep_weights: bool
    share_stages: bool = False
    checkpoint_seconds: float | None = None  # None writes no checkpoint
    silence_seconds: float | None = None  # None leaves it to the watchdog
    repeatable: bool = False


class JobEvent(BaseModel):
    """One step of a job: either new epochs, or one of the events at the end."""

    position: int = 0  # in the run's curve, of the first of these epochs
    epochs: list[Epoch] = []
    scored: list[Scored] = []  # this and the next come with the last epoch
    peak_bytes: int | None = None
    environment: dict[str, str] = {}
    warning: str | None = None

    wants: str | None = None  # the key of a shared stage, which the job will train unless it is stopped now
    paused_bytes: int | None = None  # it has paused as it was asked to, and its checkpoint has this size
    failure: str | None = None  # the run has failed, through its own fault
    out_of_memory: bool = False  # that failure is a lack of memory, which may be a neighbour's fault
    lost: bool = False  # its worker died
    unfit: str | None = None  # the cluster is set up wrongly
    unsaved: str | None = None  # its weights could not be stored

    @property
    def ends_with_check(self) -> bool:
        """Whether its latest epoch is of the last stage, and has a validation score."""
        return bool(self.epochs and self.epochs[-1].final_stage and self.epochs[-1].validation)

    def extend(self, run: Run) -> None:
        """Add these epochs to ``run``. One that was resumed repeats the epochs since its checkpoint."""
        run.curve[self.position :] = self.epochs
        was_repeatable = run.repeatable or not run.environment
        run.environment = run.environment | self.environment
        if run.repeatable and not was_repeatable:  # its earlier epochs were not
            run.environment["repeatable"] = "False"
        if run.curve[-1].final_stage and run.curve[-1].stop:
            run.state, run.scored, run.peak_bytes = "complete", self.scored, self.peak_bytes
