"""The only code that imports MLflow."""

import os
import re

LOCAL_UI = "http://127.0.0.1:5000"  # where `mlflow ui` listens by default

# MLflow reads these when it is imported, and Python runs this file first.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", MLFLOW_MODEL_CATALOG_URI="")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# MLflow would retry a dead server for minutes while every worker waits. The mirror has pauses of its own.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")


def tracking_server() -> str | None:
    """The URI of what takes the place of the workspace's own database, if anything does."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def link_to(address: str) -> str:
    """To a page of the tracking server if that is one that a browser can open, and otherwise of `mlflow ui`."""
    server = tracking_server() or ""
    if not server.startswith(("http://", "https://")):
        return f"{LOCAL_UI}/{address}"
    return f"{re.sub('//[^/]*@', '//', server).rstrip('/')}/{address}"  # without any password
