"""What the driver and its workers tell each other."""

from typing import NamedTuple

from pydantic import BaseModel

from harness.datasets.dataset import SearchData
from harness.workspace.records import Epoch, Run, Scored
from recommenders.plugins import Plugins


class Inputs(NamedTuple):
    """What reaches a job through the object store."""

    data: SearchData
    own_code: Plugins


class Job(BaseModel):
    run: Run
    folder: str  # the run's own, below the sweep's
    store: str  # its root
    place: str  # where its files go, below that
    keep_weights: bool
    share_stages: bool


class JobEvent(BaseModel):
    """The curve from ``position`` on, or one of the events below."""

    position: int = 0
    epochs: list[Epoch] = []
    scored: list[Scored] = []  # with the last epoch
    peak_bytes: int | None = None  # likewise
    environment: dict[str, str] = {}
    warning: str | None = None

    wants: str | None = None  # leave to train this shared stage; a job that is not stopped has it
    failure: str | None = None  # the run's own fault
    lost: str | None = None  # its worker died
    unfit: str | None = None  # the cluster is set up wrongly
    unsaved: str | None = None  # its weights could not be stored
