"""Opens MLflow: the server that MLFLOW_TRACKING_URI names, or else the workspace's own database."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run, RunInfo
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from harness.datasets.download import cache_folder
from harness.tracking import database, tracking_server
from harness.workspace.files import replacing, sqlite_url
from harness.workspace.layout import Workspace

ANSWER_SECONDS = 10  # for a server to show that it is there. Its real work has MLflow's own, far longer, timeout.

# It logs a traceback for each error that it also raises, and the mirror reports those.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def open_client(workspace: Workspace) -> MlflowClient:
    server = tracking_server()
    if server and server.startswith(("http://", "https://")):
        credentials = get_default_host_creds(server)
        http_request(credentials, "/health", "GET", max_retries=0, timeout=ANSWER_SECONDS, raise_on_status=False)
    with database.setting_up(workspace):  # two processes that create one database crash, and a URI may name one too
        return MlflowClient(server) if server else _local_client(workspace)


def experiment_for(client: MlflowClient, workspace: Workspace, name: str) -> str:
    """The id of the experiment for the dataset ``name``, which is created if need be."""
    with database.setting_up(workspace):
        while experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "active":
                return str(experiment.experiment_id)
            name += "+"  # a deleted experiment keeps its name, and takes no runs
        location = None if tracking_server() else workspace.artifacts.as_uri()
        return client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})


def tagged_runs(client: MlflowClient, experiment_id: str, tag: str, value: str) -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment_id], f"tags.`{tag}` = '{value}'", page_token=token)
        yield from page
        if not (token := page.token):
            return


def artifacts_of(client: MlflowClient, run: RunInfo) -> ArtifactRepository:
    """The client's own methods remember a run's place, and would write to a workspace that this one is a copy of."""
    return get_artifact_repository(run.artifact_uri, client.tracking_uri)


def _local_client(workspace: Workspace) -> MlflowClient:
    path = workspace.tracking_database
    database.set_aside_if_damaged(path)
    if not path.exists():
        with replacing(path) as partial:  # a kill or a full disk would leave its tables half made for good
            _create(partial)
    client = MlflowClient(sqlite_url(path))
    database.follow_move(workspace)
    return client


def _create(path: Path) -> None:
    """MLflow makes its tables by replaying all of their history. So the user's cache keeps a copy of the result."""
    blank = cache_folder() / f"blank-mlflow-{mlflow.__version__}.db"
    with suppress(OSError):
        if database.is_sound(blank):
            shutil.copyfile(blank, path)
            return
    MlflowClient(sqlite_url(path))
    database.make_blank(path)
    with suppress(OSError), replacing(blank) as partial:
        shutil.copyfile(path, partial)
