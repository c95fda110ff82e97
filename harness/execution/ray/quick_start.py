"""The private Ray of a command, with only the processes that Tune needs, and with workers that start early.

Ray has no settings for most of this, so it depends on the exact version that pyproject.toml names.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from ray._private import node, ray_constants, services, worker

from harness.execution.collector import RARELY
from harness.execution.ray.runtime import local_ray, replaced

SETTINGS = {
    "enable_metrics_collection": False,
    "enable_pipe_based_agent_to_parent_health_check": True,  # an agent's input ends with the raylet, however that ends
    "enable_worker_prestart": True,
    "preload_python_modules": ["torch", "ray.tune"],  # the harness is found only by the path that a job brings
}
# The raylet insists on a process for each of its two agents, so it gets ones that only wait for the end of their input.
IDLE_AGENTS = [
    *(f"--{agent}_agent_command=sh -c 'read line'" for agent in ("dashboard", "runtime_env")),
    *(
        f"--{name}_port=-1"
        for name in ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
    ),
]
# Runs Ray's script for a worker, after doing for its imports what collector.py does for a command's.
WORKER_PRELUDE = (
    f"import gc, runpy, sys; gc.set_threshold(*gc.get_threshold()[:2], {RARELY}); "
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


@contextmanager
def quick_ray(cpus: int, gpus: int, workers: int) -> Iterator[None]:
    """A ``local_ray``. So many ``workers`` start with it, while this process imports Tune.

    It serves no runtime environment. Its workers inherit this process's variables, and run on its Python.
    """
    with ExitStack() as stack:
        with _fewer_processes(workers):
            stack.enter_context(local_ray(cpus, gpus, _system_config=dict(SETTINGS)))
        from ray.tune.execution import class_cache  # only now, so that the workers need not wait for Tune

        # Tune would ask for an environment with a few variables, and no worker that is up would have it.
        stack.enter_context(replaced(class_cache, "DEFAULT_ENV_VARS", {}))
        stack.enter_context(replaced(class_cache, "ENV_VARS_TO_PROPAGATE", ()))
        yield


@contextmanager
def _fewer_processes(workers: int) -> Iterator[None]:
    start_process, start_node = services.start_ray_process, node.Node.start_ray_processes
    python_flags = [*services._site_flags(), "-P", "-c", WORKER_PRELUDE]

    def start_with_flags(command: list[str], kind: str, **options: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:  # of a flag that is given twice, the last counts
            command = [*command, *IDLE_AGENTS, f"--num_prestart_python_workers={workers}"]
        return start_process(command, kind, **options)

    def start_and_import(head: node.Node) -> None:
        start_node(head)  # type: ignore[no-untyped-call]
        import_module("ray.tune")  # instead of only waiting for those processes

    with (
        replaced(services, "start_ray_process", start_with_flags),
        replaced(services, "_site_flags", lambda: python_flags),
        replaced(worker, "_maybe_modify_runtime_env", lambda *_, **__: {}),  # it would make one under `uv run`
        replaced(node.Node, "start_ray_processes", start_and_import),
        replaced(node.Node, "start_monitor", lambda _: None),  # the autoscaler's
        replaced(node.Node, "start_log_monitor", lambda _: None),  # a run's output goes to its own log
    ):
        yield
