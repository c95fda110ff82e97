"""A final's winner in MLflow. Its sweep's run has the weights, and one run of the experiment has the data for all."""

import shutil
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from harness.datasets.store import is_stored, shareable_files
from harness.tracking import tracking_server
from harness.tracking.clients import artifacts_of, open_client, tagged_runs
from harness.workspace.folders import RunFolder
from harness.workspace.layout import Workspace
from recommenders.errors import InputError

WINNER = "winner"  # a sweep's folder of artifacts, and its tag: "KEY OF THE RUN IN IT/NAME OF ITS PREPARED DATA"
HOLDS = "harness.holds."  # with the name of a prepared dataset, the tag of the run that has it under data/NAME


def upload_winner(
    client: MlflowClient, run_id: str, key: str, folder: RunFolder, prepared: Path, with_data: bool
) -> None:
    """Give the sweep ``run_id`` the record and the weights of the run ``key``, unless it has them."""
    sweep = client.get_run(run_id)
    store = artifacts_of(client, sweep.info)
    if with_data and is_stored(prepared) and _holder(client, sweep, prepared.name) is None:
        for path in shareable_files(prepared):
            store.log_artifact(str(path), f"data/{prepared.name}")
        client.set_tag(run_id, HOLDS + prepared.name, "True")
    if not sweep.data.tags.get(WINNER, "").startswith(key):
        client.set_tag(run_id, WINNER, "")  # an upload that breaks off must not pass for the old winner
        for path in (folder.weights, folder.record):
            store.log_artifact(str(path), WINNER)
    client.set_tag(run_id, WINNER, f"{key}/{prepared.name}")


def download_winner(workspace: Workspace, run_id: str, folder: Path) -> Path:
    """Returns a run's folder within ``folder``. Its prepared dataset is in data/ there, if MLflow has that."""
    server = tracking_server()
    if not (server or workspace.tracking_database.exists()):
        raise InputError(f"There is no {workspace.tracking_database}, and MLFLOW_TRACKING_URI is not set.")
    try:
        client = MlflowClient(server) if server else open_client(workspace)
        sweep = client.get_run(run_id)
        key, _, prepared = sweep.data.tags.get(WINNER, "").partition("/")
        if not key:
            raise InputError(f"The MLflow run {run_id} has no winner. Give the id of a sweep's run, after its final.")
        winner = Path(artifacts_of(client, sweep.info).download_artifacts(WINNER, str(folder)))
        if holder := _holder(client, sweep, prepared):
            data = artifacts_of(client, holder.info).download_artifacts(f"data/{prepared}", str(folder))
            shutil.rmtree(winner / "data", ignore_errors=True)  # earlier releases gave each winner a copy
            Path(data).rename(winner / "data")
        return winner
    except MlflowException as error:
        raise InputError(f"Cannot fetch the run {run_id} from MLflow: {error.message}") from None


def _holder(client: MlflowClient, sweep: Run, prepared: str) -> Run | None:
    return next(tagged_runs(client, sweep.info.experiment_id, HOLDS + prepared, "True"), None)
