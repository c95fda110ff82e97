"""Fetches the winner that a final left in MLflow."""

import os
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from harness.tracking.database import artifacts_of, local_client
from harness.tracking.mirror import WINNER
from harness.workspace.layout import Workspace
from recommenders.errors import InputError


def download_winner(workspace: Workspace, run_id: str, folder: Path) -> Path:
    server = os.environ.get("MLFLOW_TRACKING_URI")
    if not (server or workspace.tracking_database.exists()):
        raise InputError(f"There is no {workspace.tracking_database}, and MLFLOW_TRACKING_URI is not set.")
    try:
        client = MlflowClient(server) if server else local_client(workspace)
        if not client.get_run(run_id).data.tags.get(WINNER):
            raise InputError(f"The MLflow run {run_id} has no winner. Give the id of a sweep's run, after its final.")
        return Path(artifacts_of(client, run_id).download_artifacts(WINNER, str(folder)))
    except MlflowException as error:
        raise InputError(f"Cannot fetch the run {run_id} from MLflow: {error.message}") from None
