"""Lets a report learn which sweeps a change to built-in code has made stale, without training in its process."""

import logging
import os
import subprocess
import sys
from collections.abc import Sequence

from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing

log = logging.getLogger(__name__)


def check_in_another_process(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> None:
    """Replay those that are unchecked and have a final. One that would run a user's code stays unchecked."""
    replayable = [one for one in sweeps if not one.record.setup.code and os.access(one.path, os.W_OK)]
    finished = [one for one in replayable if one.final_record.exists()]
    names = [one.path.name for one in finished if standing(workspace, one).state == "unchecked"]
    if not names:
        return
    log.info("Built-in code has changed since %d of the sweeps ran, so some of their epochs are replayed.", len(names))
    flags = [f"--workspace={workspace.root}"]
    if workspace.data_dir:
        flags.append(f"--data-dir={workspace.data_dir}")
    command = [sys.executable, "-m", "harness.sweeps", "check", *flags, "--", *names]
    subprocess.run(command, capture_output=True, check=False)  # a sweep that it could not check is marked as such
