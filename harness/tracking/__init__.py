"""The only code that imports MLflow."""

import os

# MLflow reads these when it is imported, and Python runs this file first.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", MLFLOW_MODEL_CATALOG_URI="")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# MLflow would retry a dead server for minutes while every worker waits. The mirror has pauses of its own.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
