"""Calls a command in this process, and has it train here too, without Ray."""

import json
import tempfile
from functools import cache
from pathlib import Path

from harness import api
from tests import helpers

INLINE = ["--address", "inline", "--threads", 1]
MACHINE = api.Machine(address="inline", threads=1)
USE_WORKERS = ("tune", "final", "benchmark", "analyze")


def call(name, *arguments, cwd, status=0):
    if name in USE_WORKERS:
        arguments = (*arguments, *INLINE)
        if not (cwd / "runs").exists():
            (cwd / "mlflow.db").write_bytes(_empty_database())
    return helpers.call(name, *arguments, cwd=cwd, status=status)


def call_json(name, *arguments, **options):
    return json.loads(call(name, *arguments, "--json", **options).stdout)


@cache
def _empty_database():
    """MLflow takes longer to make its tables than a small sweep takes, so new workspaces get a copy."""
    with tempfile.TemporaryDirectory() as folder:
        helpers.mlflow_runs(folder)
        return Path(folder, "mlflow.db").read_bytes()
