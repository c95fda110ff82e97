"""The workspace's own MLflow database."""

import logging
import sqlite3
import time
from contextlib import AbstractContextManager, closing
from pathlib import Path

from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from harness.workspace.files import holding, replacing, sqlite_url
from harness.workspace.layout import Workspace

log = logging.getLogger(__name__)

SETUP_WAIT_SECONDS = 60  # creating the database takes a few

# It logs a traceback for each error that it also raises, and the mirror reports those.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def setting_up(workspace: Workspace) -> AbstractContextManager[None]:
    """Lets one command at a time create a database or an experiment.

    The wait has an end, because the command whose turn it is may be suspended, or stuck on a server.
    """
    refusal = "Another command is still setting up MLflow in this workspace. Is it suspended?"
    return holding(workspace.tracking_lock, SETUP_WAIT_SECONDS, refusal)


def local_client(workspace: Workspace) -> MlflowClient:
    database = workspace.tracking_database
    with setting_up(workspace):  # two processes that create one database crash
        if database.exists() and _is_damaged(database):
            aside = database.rename(database.with_name(f"{database.name}.damaged-{time.time_ns()}"))
            log.warning(
                "%s was damaged, and is now %s. harness.final copies the sweeps into a new one.", database, aside.name
            )
        if not database.exists():
            with replacing(database) as partial:  # a kill or a full disk would leave its tables half made for good
                MlflowClient(sqlite_url(partial))
        client = MlflowClient(sqlite_url(database))
        _follow_move(workspace)
    return client


def artifacts_of(client: MlflowClient, run_id: str) -> ArtifactRepository:
    """The client's own methods remember a run's place, and would write to a workspace that this one is a copy of."""
    return get_artifact_repository(client.get_run(run_id).info.artifact_uri, client.tracking_uri)


def _is_damaged(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.DatabaseError as error:  # one that is merely busy, or on a full disk, must stay where it is
        return error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return False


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
