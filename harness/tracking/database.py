"""The workspace's own MLflow database, where plain SQL is needed: MLflow has no call for the job, or is slow at it."""

import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from harness.workspace.files import holding
from harness.workspace.layout import Workspace

log = logging.getLogger(__name__)

SETUP_WAIT_SECONDS = 60  # creating the database takes a few
BUSY_WAIT_SECONDS = 20  # for another command's write, as long as MLflow itself waits


def setting_up(workspace: Workspace) -> AbstractContextManager[None]:
    """Lets one command at a time create a database or an experiment.

    The wait has an end, because the command whose turn it is may be suspended, or stuck on a server.
    """
    refusal = "Another command is still setting up MLflow in this workspace. Is it suspended?"
    return holding(workspace.tracking_lock, SETUP_WAIT_SECONDS, refusal)


def is_sound(database: Path) -> bool:
    """False if it is missing or damaged. One that is merely busy, or on a full disk, is sound."""
    try:
        with _transaction(database) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.DatabaseError as error:
        return database.exists() and error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return True


def set_aside_if_damaged(database: Path) -> None:
    if database.exists() and not is_sound(database):
        aside = database.rename(database.with_name(f"{database.name}.damaged-{time.time_ns()}"))
        log.warning(
            "%s was damaged, and is now %s. harness.final copies the sweeps into a new one.", database, aside.name
        )


def make_blank(database: Path) -> None:
    """Take out the default experiment, which names the current folder. MLflow adds it again on opening."""
    with _transaction(database) as connection:
        connection.execute("DELETE FROM experiments")


def follow_move(workspace: Workspace) -> None:
    """MLflow stores where artifacts are as absolute paths, and has no call that changes them."""
    here, ending = workspace.artifacts.as_uri(), workspace.artifacts.relative_to(workspace.root).as_posix()
    moved = "SELECT experiment_id FROM experiments WHERE artifact_location LIKE ? AND artifact_location != ?"
    with _transaction(workspace.tracking_database) as connection:
        for (experiment,) in connection.execute(moved, (f"file:%/{ending}", here)).fetchall():
            place = (here, experiment)
            connection.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", place)
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?", place
            )


def tag_values(database: Path, tag: str) -> set[str]:
    """Among the runs that were not deleted. This takes milliseconds, and opening MLflow takes seconds."""
    query = "SELECT value FROM tags JOIN runs USING (run_uuid) WHERE key = ? AND lifecycle_stage = 'active'"
    with _transaction(database) as connection:
        return {value for (value,) in connection.execute(query, (tag,))}


def add_history(database: Path, run_id: str, points: Iterable[tuple[str, float, int, int]]) -> None:
    """Store points of curves, as (name, finite value, milliseconds, step), in a tenth of MLflow's own time.

    None may be the last of its curve, because MLflow keeps those in a second table too.
    """
    insert = "INSERT INTO metrics (run_uuid, key, value, timestamp, step) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    with _transaction(database) as connection:
        connection.executemany(insert, ((run_id, *point) for point in points))


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    existing = f"{database.absolute().as_uri()}?mode=rw"  # by default, a missing file would be created
    with closing(sqlite3.connect(existing, BUSY_WAIT_SECONDS, uri=True)) as connection, connection:
        yield connection
