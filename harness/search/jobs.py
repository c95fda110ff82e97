"""What the driver and its workers tell each other."""

from pydantic import BaseModel

from harness.workspace.records import Epoch, Run, Scored


class Job(BaseModel):
    run: Run
    folder: str  # the run's own, below the sweep's
    place: str  # where its files go, below the store's root
    keep_weights: bool
    share_stages: bool


class Report(BaseModel):
    """The curve from ``position`` on, or one of the events below."""

    position: int = 0
    epochs: list[Epoch] = []
    scored: list[Scored] = []  # with the last epoch
    environment: dict[str, str] = {}
    warning: str | None = None

    wants: str | None = None  # leave to train this shared stage; a job that is not stopped has it
    failure: str | None = None  # the run's own fault
    lost: str | None = None  # its worker died
    unfit: str | None = None  # the cluster is set up wrongly
    unsaved: str | None = None  # its weights could not be stored
