"""The one place that starts Ray."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray._private import node, ray_constants

from harness.search.resources import Resources


@contextmanager
def local_ray(resources: Resources) -> Iterator[Path]:
    """A private Ray that listens on loopback and contacts nothing. Yields a scratch folder, and ends Ray on exit."""
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before harness.search, so it would listen on every network interface.")
    # Even with the dashboard and usage reports off, Ray starts an API server that asks three clouds for metadata.
    # Tune does not need that process, and Ray has no setting that leaves it out.
    start_api_server = node.Node.start_api_server
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    # Not TMPDIR: Ray's sockets live here, and their paths must be short and ASCII.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(
                address="local",
                num_cpus=resources.slots * resources.threads,
                num_gpus=resources.slots if resources.gpu else 0,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=scratch,
            )
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray installs one that exits at once
            yield Path(scratch)
        finally:
            node.Node.start_api_server = start_api_server  # type: ignore[method-assign]
            ray.shutdown()
