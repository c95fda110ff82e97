"""Opens a sweep for a command that will add runs to it."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.execution.cluster import Cluster
from harness.execution.queue import Destination, Observer
from harness.tracking.mirror import MlflowMirror
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.sources import keep_sources


@contextmanager
def working_on(
    workspace: Workspace, sweep: SweepFolder, cluster: Cluster, observe: Observer
) -> Iterator[tuple[Destination, MlflowMirror]]:
    """Lock the sweep. Yields the destination for its queues, which tell ``observe`` of each change, and its mirror."""
    with sweep.locked(), MlflowMirror(workspace, sweep.record.spec.setup, sweep) as mirror:
        keep_sources(workspace, sweep.record.setup)
        yield Destination(sweep, sweep.store(cluster.machine.storage), mirror.copy_run, observe), mirror
