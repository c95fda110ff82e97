"""Opens the prepared data of a stored sweep."""

import shlex

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.datasets.store import is_stored, reopen
from harness.declarations import about
from harness.requests import DataRequest
from harness.workspace.folders import RowFolder
from harness.workspace.layout import Workspace
from recommenders.errors import InputError


def sweep_dataset(workspace: Workspace, sweep: RowFolder) -> Dataset:
    """The sweep's prepared dataset. If that is gone, it is prepared again from the raw files."""
    record, wanted = sweep.record, sweep.record.setup.data.fingerprint
    if not is_stored(workspace.prepared / record.prepared):
        with about(f"The prepared data of {sweep.path.name} is gone, and cannot be made again"):
            opened = open_dataset(DataRequest.from_flags(record.data_flags, workspace.data_dir), workspace.prepared)
            found = opened.dataset.info.fingerprint
            if found != wanted:
                raise InputError(f"{shlex.join(record.data_flags)} now gives the fingerprint {found}, not {wanted}.")
        record.prepared = opened.folder.name
    return reopen(workspace.prepared / record.prepared)
