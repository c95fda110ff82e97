"""A workspace, and where each thing lies in it. docs/reference.md draws the tree."""

import hashlib
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from harness.workspace.analyses import Analysis
from harness.workspace.built_in import built_in_digest
from harness.workspace.folders import (
    OUTSIDE_RECORD,
    SWEEP_RECORD,
    UNTRACKED,
    OutsideFolder,
    RowFolder,
    RunFolder,
    SweepFolder,
    safe_name,
)
from harness.workspace.identity import differences
from harness.workspace.records.runs import LedgerEntry, Run
from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import OutsideLists, SourceRecord, Standing, Sweep, SweepSpec
from harness.workspace.rows import RowNames, Rows
from recommenders.errors import InputError
from recommenders.registry import model_class

ANALYSIS_RECORD = "study.json"


class Workspace:
    def __init__(self, root: Path, data_dir: Path | None = None) -> None:
        """``data_dir`` has the raw files from which prepared data is made again, should that be gone."""
        self.data_dir = data_dir
        # In an unpacked archive: how each sweep stood when the archive was made.
        self.archived: dict[str, Standing] | None = None
        self.root = root.expanduser().resolve()
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"The workspace {root} is a file. --workspace takes a folder.")
        self.runs = self.root / "runs"
        self.prepared = self.runs / "data"
        self.artifacts = self.runs / "artifacts"
        self.report = self.runs / "report"
        self.ledger = self.runs / "ledger"
        self.sources = self.runs / "sources"
        self.suite_record = self.runs / "suite.json"
        self.row_names = self.runs / "rows.json"
        self.record_folders = [self.runs / name for name in ("data", "sweeps", "outside", "single", "artifacts")]
        self.tracking_database = self.root / "mlflow.db"
        self.tracking_lock = self.runs / "tracking.lock"

    def row_folders(self) -> list[RowFolder]:
        """Every sweep and all outside lists, including those that were dropped."""
        sweeps = sorted(self.runs.glob(f"sweeps/*/{SWEEP_RECORD}"))
        outside = sorted(self.runs.glob(f"outside/*/{OUTSIDE_RECORD}"))
        return [*(SweepFolder(path.parent) for path in sweeps), *(OutsideFolder(path.parent) for path in outside)]

    def rows(self) -> Rows:
        """The row of each of those folders."""
        return self._stored_names().rows(self.row_folders())

    @contextmanager
    def adding_rows(self) -> Iterator[None]:
        """Add sweeps or outside lists in this block. The rows that were there keep their names, and so do new ones."""
        self._store_names()
        yield
        self._store_names()

    def _stored_names(self) -> RowNames:
        return RowNames.read(self.row_names) if self.row_names.exists() else RowNames(folders={})

    def _store_names(self) -> None:
        with FileLock(self.runs / "lock"):
            before = self._stored_names()
            now = RowNames.of(before.rows(self.row_folders()))
            if now != before:
                now.write(self.row_names)

    def sweeps(self) -> list[SweepFolder]:
        """Those that were not dropped."""
        return [one for one in self.row_folders() if isinstance(one, SweepFolder) and not one.dropped]

    def new_outside_folder(self, record: OutsideLists) -> OutsideFolder:
        return OutsideFolder(self.runs / "outside" / safe_name(f"{record.name}-{record.setup.data.name}", record.key))

    def sweeps_like(self, spec: SweepSpec) -> list[SweepFolder]:
        """Those with this identity. There are several if the built-in code has changed its results."""
        config_class = model_class(spec.setup.model).config_class
        return [sweep for sweep in self.sweeps() if not differences(spec, sweep.record.spec, config_class)]

    def find_sweep(self, spec: SweepSpec) -> SweepFolder | None:
        """The sweep with this identity whose results are known to be those of today's built-in code."""
        digest = built_in_digest(spec.setup.model)
        return next((sweep for sweep in self.sweeps_like(spec) if digest in sweep.source.holds_under), None)

    def open_sweep(self, record: Sweep) -> tuple[SweepFolder, bool]:
        """The sweep with this record's identity, and whether it had to be created."""
        with self.adding_rows(), FileLock(self.runs / "lock"):
            if found := self.find_sweep(record.spec):
                return found, False
            digest = hashlib.sha256(record.spec.model_dump_json().encode()).hexdigest()
            path = self.runs / "sweeps" / _folder_name(record.spec.setup, digest)
            if (path / SWEEP_RECORD).exists():  # the same sweep, which was dropped or is stale
                path = path.with_name(_folder_name(record.spec.setup, record.key))
            SweepFolder(path).save_source(SourceRecord.of(built_in_digest(record.setup.model)))
            record.write(path / SWEEP_RECORD)
            return SweepFolder(path), True

    def command(self, name: str, *arguments: str) -> str:
        """The line that runs the command ``name`` on this workspace, from the current folder."""
        place = [] if self.root == Path.cwd() else ["--workspace", str(self.root)]
        return shlex.join(["python", "-m", f"harness.{name}", *arguments, *place])

    def analyses(self) -> list[Analysis]:
        return [Analysis.read(path) for path in sorted(self.runs.glob(f"studies/*/{ANALYSIS_RECORD}"))]

    def single_run(self, run: Run) -> RunFolder:
        return RunFolder(self.runs / "single" / _folder_name(run.setup, run.key))

    def untracked_runs(self) -> list[RunFolder]:
        return [RunFolder(marker.parent) for marker in sorted(self.runs.glob(f"single/*/{UNTRACKED}"))]

    def add_to_ledger(self, run: Run, folder: RunFolder) -> None:
        """Add an evaluation on test to the ledger."""
        place = folder.path.relative_to(self.root).as_posix()
        look = LedgerEntry(at=time.time(), run=place, setup=run.setup, config=run.scored_config, seed=run.seed)
        look.write(self.ledger / f"{time.time_ns()}-{uuid4().hex[:8]}.json")

    def looks(self) -> list[LedgerEntry]:
        return [LedgerEntry.read(path) for path in sorted(self.ledger.glob("*.json"))]


def _folder_name(setup: Setup, digest: str) -> str:
    return safe_name(f"{setup.model.rpartition(':')[2]}-{setup.data.name}", digest)
