"""The one place that starts Ray or joins it."""

import ipaddress
import logging
import os
import resource
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import node, ray_constants, services, utils, worker
from ray.exceptions import AuthenticationError

from recommenders.errors import InputError

CONNECT_SECONDS = 5
RAY_ADDRESS_SPACE = 1_300_000_000  # bytes that starting Ray maps in this process, beside its object store


def address_to_join(given: str | None) -> str | None:
    """HOST:PORT of the cluster that ``given`` names, or else RAY_ADDRESS. None stands for a private Ray.

    Both take Ray's own two words: "local" for a private Ray, and "auto" for the cluster that this machine is a node of.
    """
    address = given if given not in (None, "auto") else os.environ.get("RAY_ADDRESS") or given
    if address == "auto":
        try:
            with environment(RAY_ADDRESS=""):
                address = services.get_ray_address_from_environment("auto", None)
        except ConnectionError:
            raise InputError("The address is auto, but this machine is not a node of a running Ray cluster.") from None
    return None if address == "local" else address


def _store_bytes() -> int | None:
    """The size of the object store under ``ulimit -v``. Ray would size it by the machine, and fail to map it.

    Data that outgrows the store goes to files. Raises InputError under a limit at which Ray would abort.
    """
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return None
    store = min(limit // 32, psutil.virtual_memory().available // 4)
    if (needed := psutil.Process().memory_info().vms + RAY_ADDRESS_SPACE + store) > limit:
        raise InputError(
            f"Ray needs about {needed / 1e9:.1f} GB of addresses here, and `ulimit -v` allows {limit / 1e9:.1f} GB. "
            "Raise that limit, or give --address inline, which needs no Ray."
        )
    return store


@contextmanager
def local_ray(cpus: int, gpus: int, **options: Any) -> Iterator[str]:
    """A private Ray that listens on loopback and contacts nothing. Yields its address, and ends it on exit."""
    with _precautions(), scratch_folder() as scratch:
        try:
            sizes = {"num_cpus": cpus, "num_gpus": gpus, "object_store_memory": _store_bytes()}
            _connect(address="local", include_dashboard=False, _temp_dir=scratch, **sizes, **options)
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown()


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Joins a cluster from one of its nodes. It starts no process, and leaves the cluster running."""
    on_loopback = _reach(address)
    # On a cluster of several machines, the others must be able to call this driver.
    with _precautions(loopback=on_loopback):
        try:
            try:
                _connect(address=address)
            except (ConnectionError, RuntimeError, AuthenticationError) as error:
                raise InputError(f"Cannot join the Ray cluster at {address}: {error.__cause__ or error}") from None
            yield
        finally:
            ray.shutdown()


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Not in TMPDIR: Ray's sockets live here, and their paths must be short and ASCII."""
    return tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True)


def _connect(**options: Any) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with replaced(utils, "set_sigterm_handler", lambda _: None):  # Ray's would exit at once
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # its native code has installed another


def _reach(address: str) -> bool:
    """Whether the address is on loopback. Ray itself would try a dead one for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.netloc != address or not (parts.hostname and parts.port):
            raise ValueError(address)
        with socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS) as connection:
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except ValueError:
        raise InputError(
            f"--address and RAY_ADDRESS take auto, local or the head's HOST:PORT, such as head:6379, not '{address}'. "
            "To run without Ray, give --address inline."
        ) from None
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """For the block alone, so that a caller's own use of Ray is as it would be without the harness."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _precautions(loopback: bool = True) -> Iterator[None]:
    with ExitStack() as stack:
        # Despite their names, these keep every listener on loopback: the first in Ray's processes, the second here.
        stack.enter_context(environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"))
        stack.enter_context(replaced(ray_constants, "ENABLE_RAY_CLUSTER", not loopback))
        # Even with the dashboard and usage reports off, Ray starts an API server that asks three clouds for metadata.
        # Tune does not need that process, and Ray has no setting that leaves it out.
        stack.enter_context(replaced(node.Node, "start_api_server", lambda *_, **__: None))
        # Ray tells of a dead worker on standard output, which must hold nothing but the result under --json.
        stack.enter_context(replaced(worker, "print_to_stdstream", partial(_on_stderr, worker.print_to_stdstream)))
        if sys.platform == "linux":  # where the kernel ends them with their parent, whatever their group
            # A signal to the command's process group then reaches the driver alone, which ends Ray in good order.
            stack.enter_context(replaced(services, "ConsolePopen", partial(services.ConsolePopen, process_group=0)))
        yield


def _on_stderr(ray_s_print: Callable[..., None], message: dict[str, object], **options: object) -> None:
    ray_s_print(message | {"is_err": True}, **options)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
