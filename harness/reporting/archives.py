"""An archive for reviewers: a zip file from which the report can be made again, without the data and without code."""

import io
import json
import logging
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from harness.datasets.migrations import with_facts_of_data
from harness.datasets.reopening import sweep_dataset
from harness.datasets.store import shareable_files
from harness.reporting.comparisons import Test
from harness.reporting.documents import report_files
from harness.reporting.report import Report
from harness.training.environment import versions
from harness.workspace.files import Record, replacing
from harness.workspace.folders import OUTSIDE_RECORD, SWEEP_RECORD, RowFolder, RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.records.sweeps import Standing
from harness.workspace.rows import RowNames
from harness.workspace.sources import stored_sources
from harness.workspace.suites import ReportStyle
from recommenders.errors import InputError

log = logging.getLogger(__name__)

CONTENTS = "archive.json"
MOST_BYTES, MOST_FILES = 64 * 2**30, 1_000_000  # once it is unpacked
README = """\
# Results, for review

`report/` has the report: open `report/report.html`. To make it again from the records, install direc-harness and run:

    python -m harness.report --archive THIS_FILE.zip

That needs no data, and runs none of the code in this archive.

- `runs/sweeps/` has every trial's config and learning curve, and the test results of each seed for each user.
- `runs/ledger/` lists every evaluation on the test rows.
- `source/` has the source of the authors' own models, in a folder for each version that was trained.
- `archive.json` has the layout of the report, and the versions of the libraries. Each run's record has its own.
"""


class Contents(Record):
    """What the archive's report was made of, and with."""

    folders: list[str]  # the sweeps and outside lists that may supply a row
    stars: Test | None
    style: ReportStyle
    with_data: bool
    versions: dict[str, str]
    standings: dict[str, Standing] = Field(default_factory=dict)  # of each sweep, against the code of that day


def write_archive(
    workspace: Workspace, chosen: Sequence[RowFolder], report: Report, path: Path, with_data: bool
) -> int:
    """Every sweep goes in, since all count as effort. Returns the number of files."""
    names = [folder.path.name for folder in chosen]
    stored = stored_sources(workspace)
    for result in report.results:
        if not stored.keys() >= set(result.setup.code.values()):
            log.warning(
                "The source of %s was not stored. Run harness.final, which stores it, and then this again.",
                result.row.title,
            )
    contents = Contents(folders=names, stars=report.stars, style=report.style, with_data=with_data, versions=versions())
    contents.standings = {sweep.path.name: standing(workspace, sweep) for sweep in workspace.sweeps()}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.md", README)
        archive.writestr(CONTENTS, contents.model_dump_json(indent=1))
        for name, content in report_files(report).items():
            archive.writestr(f"report/{name}", content)
        for digest, source in stored.items():
            for name, text in source.files.items():
                archive.writestr(f"source/{digest}/{name}", text)
        for file, content in _records(workspace, with_data):
            archive.writestr(file.relative_to(workspace.root).as_posix(), content)
        return len(archive.namelist())


def require_replaceable(path: Path) -> None:
    """An earlier archive can be replaced, but no other file."""
    if path.exists() and not (zipfile.is_zipfile(path) and zipfile.Path(path, CONTENTS).exists()):
        raise InputError(f"{path} exists, and is not an earlier archive. Choose another name.")


@contextmanager
def opened_archive(path: Path) -> Iterator[tuple[Workspace, Contents]]:
    """Its records as a workspace, which lasts as long as the block. The source is not even unpacked."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                members = [one for one in archive.infolist() if one.filename.startswith(("runs/", CONTENTS))]
                if CONTENTS not in archive.namelist():
                    raise InputError(f"{path} was not written by harness.archive: it has no {CONTENTS}.")
                if len(members) > MOST_FILES or sum(one.file_size for one in members) > MOST_BYTES:
                    raise InputError(f"{path} holds more than {MOST_FILES:,} files or {MOST_BYTES:,} bytes.")
                archive.extractall(folder, members)  # it keeps every name inside the folder
        except (zipfile.BadZipFile, zlib.error, FileNotFoundError, IsADirectoryError) as error:
            raise InputError(f"Cannot open the archive {path}: {error}.") from None
        unpacked, contents = Workspace(Path(folder)), Contents.read(Path(folder, CONTENTS))
        unpacked.archived = contents.standings
        yield unpacked, contents


def _records(workspace: Workspace, with_data: bool) -> Iterator[tuple[Path, bytes]]:
    folders = workspace.row_folders()
    yield workspace.row_names, RowNames.of(workspace.rows()).model_dump_json(indent=1).encode()
    for folder in folders:
        yield from _files_of(workspace, folder, with_data).items()
    files = [*workspace.ledger.glob("*.json"), *workspace.sources.glob("*.json"), *workspace.runs.glob("studies/*/*.*")]
    for folder in folders if with_data else ():
        sweep_dataset(workspace, folder)
        files += shareable_files(workspace.prepared / folder.record.prepared)
    yield from ((file, file.read_bytes()) for file in sorted(set(files)))


def _files_of(workspace: Workspace, folder: RowFolder, with_data: bool) -> Mapping[Path, bytes]:
    patterns = ("*.json", "*.yaml", "figures/*.png")
    files = {path: path.read_bytes() for pattern in patterns for path in sorted(folder.path.glob(pattern))}
    for path in sorted(folder.path.rglob("run.json")):
        run, record = RunFolder(path.parent), json.loads(path.read_bytes())
        record.get("environment", {}).pop("host", None)  # a machine's name can give its owner away
        files[path] = json.dumps(record, indent=1).encode()
        if run.per_query.exists():
            files[run.per_query] = run.per_query.read_bytes() if with_data else _without_rows(run.queries())
    completed = with_facts_of_data(folder.record, workspace.prepared)  # the archive may lack the data
    name = SWEEP_RECORD if isinstance(folder, SweepFolder) else OUTSIDE_RECORD
    return files | {folder.path / name: completed.model_dump_json(indent=1).encode()}


def _without_rows(queries: pa.Table) -> bytes:
    """A user's list and its hits would give their test items away. So the lists go, and numbers replace the ids."""
    numbers = queries["user"].combine_chunks().dictionary_encode().indices
    table, file = queries.set_column(queries.column_names.index("user"), "user", numbers), io.BytesIO()
    pq.write_table(table.select([name for name in table.column_names if name != "top"]), file)
    return file.getvalue()
