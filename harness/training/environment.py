"""What a result was computed with."""

import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

import harness
import recommenders

LIBRARIES = ("direc-harness", "torch", "numpy", "scipy", "pandas", "ray", "optuna", "mlflow")


@cache
def versions() -> dict[str, str]:
    """Library versions, and a hash of this package's source, which tells edited code from released code."""
    found = {f"version.{name}": copy.version for name in LIBRARIES for copy in metadata.distributions(name=name)}
    digest = hashlib.sha256()
    for package in (harness, recommenders):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return found | {"version.python": platform.python_version(), "version.source": digest.hexdigest()[:12]}
