"""Gives MLflow the finished sweeps that it lacks, as it does after its database was lost or another one was named."""

import logging
import sqlite3
from collections.abc import Sequence

from harness.tracking import database, tracking_server
from harness.tracking.mirror import COPIED, MlflowMirror, stamp_of
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from recommenders.errors import InputError

log = logging.getLogger(__name__)


def catch_up(workspace: Workspace, sweeps: Sequence[SweepFolder], upload_data: bool) -> None:
    """MLflow is not even imported if the workspace's own database has them all."""
    copied = set() if upload_data or not sweeps else _stamps(workspace, sweeps)  # a stamp says nothing of the data
    lacking = [sweep for sweep in sweeps if stamp_of(sweep) not in copied]
    for number, sweep in enumerate(lacking, 1):
        log.info("Copying %s to MLflow (%d of %d).", sweep.path.name, number, len(lacking))
        mirror = MlflowMirror(workspace, sweep.record.setup, sweep)
        try:
            with sweep.locked(), mirror:
                mirror.copy_all(upload_data)
        except InputError as error:
            log.warning("%s", error)
        if mirror.behind:  # the others would only fail too
            return


def name_the_best_again(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> None:
    """Call it when these ``sweeps`` have ceased to stand, or stand again, so that MLflow's start page stays true."""
    if tracking_server() or workspace.tracking_database.exists():
        for setup in _one_for_each_experiment(sweeps):
            with MlflowMirror(workspace, setup) as mirror:
                mirror.describe_experiment()


def _one_for_each_experiment(sweeps: Sequence[SweepFolder]) -> list[Setup]:
    return list({sweep.record.setup.data.name: sweep.record.setup for sweep in sweeps}.values())


def _stamps(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> set[str]:
    """Those that MLflow has. There are none if it cannot be asked, and the first copy then says why."""
    if tracking_server():
        return _stamps_on_server(workspace, sweeps)
    try:
        database.follow_move(workspace)
        return database.tag_values(workspace.tracking_database, COPIED)
    except sqlite3.Error:
        return set()


def _stamps_on_server(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> set[str]:
    from harness.tracking.copier import Copier

    setups = _one_for_each_experiment(sweeps)
    try:
        return {stamp for one in setups for stamp in Copier(workspace, one, None).sweep_tags(COPIED)}
    except Exception:
        return set()
