"""What the driver and its workers tell each other."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from harness.datasets.dataset import SearchData
from harness.workspace.folders import LOG
from harness.workspace.records.runs import Epoch, Run, Scored
from harness.workspace.stores import Store
from recommenders.plugins import Plugins
from recommenders.sources import Snapshot


class Inputs(NamedTuple):
    """What a job needs besides its record. On Ray these come through the object store."""

    data: SearchData
    own_code: Plugins
    built_in: Snapshot  # the source that the run's record names


class Job(BaseModel):
    run: Run
    store: str  # the root of the Store that has its files
    place: str  # its own folder in that store
    keep_weights: bool
    share_stages: bool = False
    checkpoint_seconds: float | None = None  # None writes no checkpoint
    silence_seconds: float | None = None  # None leaves it to the watchdog
    repeatable: bool = False

    @property
    def log(self) -> Path | None:
        """None if the store is no folder."""
        return Store(self.store).path(f"{self.place}/{LOG}")


class Trained(BaseModel):
    """New epochs of the job's run."""

    kind: Literal["trained"] = "trained"
    position: int = 0  # in the run's curve, of the first of these epochs
    epochs: list[Epoch]
    scored: list[Scored] = []  # this and the next come with the last epoch
    peak_bytes: int | None = None
    environment: dict[str, str] = {}
    warning: str | None = None

    def extend(self, run: Run) -> None:
        """Add these epochs to ``run``. One that was resumed repeats the epochs since its checkpoint."""
        run.curve[self.position :] = self.epochs
        was_repeatable = run.repeatable or not run.environment
        run.environment = run.environment | self.environment
        if run.repeatable and not was_repeatable:  # its earlier epochs were not
            run.environment["repeatable"] = "False"
        if run.curve[-1].final_stage and run.curve[-1].stop:
            run.state, run.scored, run.peak_bytes = "complete", self.scored, self.peak_bytes


class WantsStage(BaseModel):
    """The job will train a shared stage, unless it is stopped now."""

    kind: Literal["wants-stage"] = "wants-stage"
    key: str


class Paused(BaseModel):
    """The job has paused, as it was asked to."""

    kind: Literal["paused"] = "paused"
    checkpoint_bytes: int
    warning: str | None = None


class Failed(BaseModel):
    """The run has raised an error."""

    kind: Literal["failed"] = "failed"
    cause: str
    out_of_memory: bool = False  # which may be a neighbour's fault


class Lost(BaseModel):
    """The job's worker has died."""

    kind: Literal["lost"] = "lost"


class Unfit(BaseModel):
    """The worker is set up wrongly, so that no job can run on it."""

    kind: Literal["unfit"] = "unfit"
    reason: str


class Unsaved(BaseModel):
    """The run has ended, but its weights could not be stored."""

    kind: Literal["unsaved"] = "unsaved"
    reason: str


# What one step of a job comes to.
JobEvent = Annotated[Trained | WantsStage | Paused | Failed | Lost | Unfit | Unsaved, Field(discriminator="kind")]
