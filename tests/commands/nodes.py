"""A second node for tests of a cluster."""

from contextlib import contextmanager

from ray._private import node, parameter

from harness.execution.ray.runtime import _precautions, local_ray

__all__ = ["local_node", "local_ray"]


@contextmanager
def local_node(address, cpus, gpus):
    """A further node for a ``local_ray``, on this machine and with the same precautions."""
    with _precautions():
        ports = {"node_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0}
        settings = parameter.RayParams(
            gcs_address=address, num_cpus=cpus, num_gpus=gpus, dashboard_agent_listen_port=None, **ports
        )
        settings.update(include_log_monitor=False)
        added = node.Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=True)
        try:
            yield
        finally:
            added.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)
