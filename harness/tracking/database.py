"""The workspace's own MLflow database."""

import logging
import sqlite3
from contextlib import closing

from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from harness.workspace.files import replacing, sqlite_url
from harness.workspace.layout import Workspace

# It logs a traceback for each error that it also raises, and the mirror reports those.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def local_client(workspace: Workspace) -> MlflowClient:
    database = workspace.tracking_database
    with workspace.lock():  # two processes that create one database crash
        if not database.exists():
            with replacing(database) as partial:  # a kill or a full disk would leave its tables half made for good
                MlflowClient(sqlite_url(partial))
        client = MlflowClient(sqlite_url(database))
        _follow_move(workspace)
    return client


def artifacts_of(client: MlflowClient, run_id: str) -> ArtifactRepository:
    """The client's own methods remember a run's place, and would write to a workspace that this one is a copy of."""
    return get_artifact_repository(client.get_run(run_id).info.artifact_uri, client.tracking_uri)


def _follow_move(workspace: Workspace) -> None:
    """MLflow stores where artifacts are as absolute paths, and has no call that changes them."""
    here, ending = workspace.artifacts.as_uri(), workspace.artifacts.relative_to(workspace.root).as_posix()
    moved = "SELECT experiment_id FROM experiments WHERE artifact_location LIKE ? AND artifact_location != ?"
    with closing(sqlite3.connect(workspace.tracking_database)) as connection, connection:
        for (experiment,) in connection.execute(moved, (f"file:%/{ending}", here)).fetchall():
            place = (here, experiment)
            connection.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", place)
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?", place
            )
