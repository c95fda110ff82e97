"""A real MLflow server on loopback, behind a relay that the soak test can cut."""

import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from harness.execution.ray.runtime import environment
from harness.tracking.clients import MlflowClient
from harness.tracking.copier import KEY

HOST = "127.0.0.1"


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server_port: int) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.server_port, self.cut = server_port, False
        self.url = f"http://{HOST}:{self.server_address[1]}"

    def finish_request(self, client: socket.socket, _: object) -> None:
        with suppress(OSError), socket.create_connection((HOST, self.server_port)) as server:
            while not self.cut:
                for source in select.select([client, server], [], [], 0.1)[0]:
                    if not (data := source.recv(2**16)):
                        return
                    (server if source is client else client).sendall(data)

    def statuses(self) -> dict[str, list[str]]:
        """Those of the server's copies of each record, by the record's key."""
        client, found = MlflowClient(f"http://{HOST}:{self.server_port}"), {}
        for run in client.search_runs([experiment.experiment_id for experiment in client.search_experiments()]):
            found.setdefault(run.data.tags[KEY], []).append(run.info.status)
        return found


@contextmanager
def tracking_server(folder: Path) -> Iterator[Relay]:
    with socket.create_server((HOST, 0)) as reserved:
        port = reserved.getsockname()[1]
    serve = f"-m mlflow server --backend-store-uri sqlite:///server.db --host {HOST} --port {port} --workers 1"
    with environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", no_proxy=HOST), Relay(port) as relay:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = psutil.Popen([sys.executable, *serve.split()], cwd=folder, **quiet)
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.2)
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            with environment(MLFLOW_TRACKING_URI=relay.url):
                yield relay
        finally:
            for process in [*server.children(recursive=True), server]:
                process.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
