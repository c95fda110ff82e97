"""The folders of a workspace. docs/reference.md draws the tree."""

import hashlib
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from harness.workspace.analyses import Analysis
from harness.workspace.files import replacing
from harness.workspace.identity import differences
from harness.workspace.migrations import PER_QUERY
from harness.workspace.records import (
    EVALUATION_RULES,
    Final,
    LedgerEntry,
    Run,
    Setup,
    Sweep,
    SweepSpec,
    deciding_metric,
)
from harness.workspace.stores import Store
from recommenders.errors import InputError
from recommenders.registry import model_class

SWEEP_RECORD, WEIGHTS = "sweep.json", "weights.safetensors"
ANALYSIS_RECORD = "study.json"
RESUME = "resume"  # a run's folder for its checkpoint, and for any half-written one that a killed worker left
CHECKPOINT = f"{RESUME}/checkpoint.pt"
UNTRACKED = "untracked"  # marks a single run that MLflow has yet to receive


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def weights(self) -> Path:
        return self.path / WEIGHTS

    @property
    def per_query(self) -> Path:
        return self.path / "test.parquet"

    def load(self) -> Run | None:
        return Run.read(self.record) if self.record.exists() else None

    def save(self, run: Run) -> None:
        run.write(self.record)

    def has_test(self, evaluation: int = EVALUATION_RULES) -> bool:
        """Whether it holds test results under this version of the evaluation rules."""
        run = self.load() if self.per_query.exists() else None
        return run is not None and run.test is not None and run.evaluation == evaluation

    def save_queries(self, table: pa.Table) -> None:
        with replacing(self.per_query) as partial:
            pq.write_table(table.replace_schema_metadata({"harness_format": str(PER_QUERY.current)}), partial)

    def queries(self) -> pa.Table:
        """A row for each test query."""
        try:
            table = pq.ParquetFile(self.per_query).read()
        except pa.ArrowException:
            raise InputError(f"{self.per_query} is damaged. Delete its folder, and run harness.final again.") from None
        PER_QUERY.upgrade({"format": int(table.schema.metadata[b"harness_format"])}, self.per_query)
        return table


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @cached_property
    def record(self) -> Sweep:
        return Sweep.read(self.path / SWEEP_RECORD)

    def update(self, asked: Sweep) -> None:
        """Store what a command asks of this sweep. The same rows may now come from other files, with other ids."""
        record = self.__dict__["record"] = asked.model_copy(update={"key": self.record.key})
        record.write(self.path / SWEEP_RECORD)

    @property
    def best_config(self) -> Path:
        return self.path / "best-config.yaml"

    @property
    def final_config(self) -> Path:
        return self.path / "final-config.yaml"

    @property
    def final_record(self) -> Path:
        return self.path / "final.json"

    @property
    def figures(self) -> Path:
        return self.path / "figures"

    @property
    def reserve(self) -> Path:
        return self.path / "reserve"

    def trial(self, number: int) -> RunFolder:
        return RunFolder(self.path / "trials" / f"{number:04d}")

    def seed(self, trial: int, seed: int, unlimited: bool = False) -> RunFolder:
        """The folder of a final's run. One that is ``unlimited`` trains without the sweep's limits."""
        return RunFolder(self.path / "finals" / f"trial-{trial:04d}-seed-{seed}{'-unlimited' * unlimited}")

    def final_seed(self, final: Final, seed: int) -> RunFolder:
        return self.seed(final.trial, seed, seed in final.unlimited_seeds)

    def study_run(self, trial: int, seed: int, change: str) -> RunFolder:
        name = _safe_name(change, hashlib.sha256(change.encode()).hexdigest())
        return RunFolder(self.path / "studies" / f"trial-{trial:04d}-seed-{seed}-{name}")

    def trials(self) -> list[Run]:
        return sorted(map(Run.read, self.path.glob("trials/*/run.json")), key=lambda run: run.trial or 0)

    def final(self) -> Final | None:
        return Final.read(self.final_record) if self.final_record.exists() else None

    def shares_test_with(self, look: LedgerEntry) -> bool:
        """Whether it was this model that met these test rows. A study may have changed the training rows."""
        setup, own = self.record.spec.setup, PurePosixPath(look.run).parent.parent.name == self.path.name
        return own or (look.setup.model, look.setup.data) == (setup.model, setup.data)

    def store(self, storage: str | None) -> Store:
        """Where workers keep this sweep's files: here, or in a folder of its own under ``storage``."""
        if storage is None:
            return Store(str(self.path))
        root = storage.rstrip("/") if "://" in storage else Path(storage).expanduser().resolve()
        store = Store(f"{root}/{self.path.name}-{self.record.key[:8]}")
        try:
            with store.writing(SWEEP_RECORD) as path:  # a worker that finds it knows that it sees the same storage
                self.record.write(path)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot write to --storage {storage}: {error}") from None
        return store

    def require_free(self) -> None:
        """Refuse a sweep that another command is working on: now, and not hours later."""
        with self.locked():
            pass

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            held = FileLock(self.path / "lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another command is working on {self.path.name}. Let it end, or stop it.") from None
        with held:
            yield


def best_final(sweeps: Sequence[SweepFolder]) -> tuple[SweepFolder, Final] | None:
    """Of one model on one split: by validation, among the finals of its latest code that lost the fewest seeds.

    A final under earlier evaluation rules cannot be compared with a newer one, and gives way to it.
    """

    def code(final: Final) -> object:
        return final.setup.model_version, final.setup.code.get(f"model {final.setup.model}")

    if not (finals := {sweep: final for sweep in sweeps if (final := sweep.final())}):
        return None
    latest = code(max(finals.values(), key=lambda final: (final.setup.model_version, final.at)))
    current = [(sweep, final) for sweep, final in finals.items() if code(final) == latest]
    metric = deciding_metric([final.setup for _, final in current])

    def merit(final: Final) -> tuple[float, ...]:
        return final.evaluation, -len(final.failed_seeds), final.validation[metric].mean, final.converged

    return max(current, key=lambda pair: merit(pair[1]))


class Workspace:
    def __init__(self, root: Path, data_dir: Path | None = None) -> None:
        """``data_dir`` has the raw files from which prepared data is made again, should that be gone."""
        self.data_dir = data_dir
        self.root = root.expanduser().resolve()
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"The workspace {root} is a file. --workspace takes a folder.")
        self.runs = self.root / "runs"
        self.prepared = self.runs / "data"
        self.artifacts = self.runs / "artifacts"
        self.report = self.runs / "report"
        self.record_folders = [self.runs / name for name in ("data", "sweeps", "single", "artifacts")]
        self.tracking_database = self.root / "mlflow.db"

    def lock(self) -> FileLock:
        """Held briefly, while something that commands share is created."""
        self.runs.mkdir(parents=True, exist_ok=True)
        return FileLock(self.runs / "lock")

    def sweeps(self) -> list[SweepFolder]:
        return [SweepFolder(record.parent) for record in sorted(self.runs.glob(f"sweeps/*/{SWEEP_RECORD}"))]

    def find_sweep(self, spec: SweepSpec) -> SweepFolder | None:
        config_class = model_class(spec.setup.model).config_class
        return next((sweep for sweep in self.sweeps() if not differences(spec, sweep.record.spec, config_class)), None)

    def open_sweep(self, record: Sweep) -> tuple[SweepFolder, bool]:
        """The sweep with this record's identity, and whether it had to be created."""
        with self.lock():
            if found := self.find_sweep(record.spec):
                return found, False
            digest = hashlib.sha256(record.spec.model_dump_json().encode()).hexdigest()
            path = self.runs / "sweeps" / _folder_name(record.spec.setup, digest)
            record.write(path / SWEEP_RECORD)
            return SweepFolder(path), True

    def command(self, name: str, *arguments: str) -> str:
        """The line that runs the command ``name`` on this workspace, from the current folder."""
        place = [] if self.root == Path.cwd() else ["--workspace", str(self.root)]
        return shlex.join(["python", "-m", f"harness.{name}", *arguments, *place])

    def study_folder(self, study: str, setup: Setup) -> Path:
        digest = hashlib.sha256(repr(setup.split).encode()).hexdigest()
        return self.runs / "studies" / _safe_name(f"{study}-{setup.data.name}", digest)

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
        look.write(self.runs / "ledger" / f"{time.time_ns()}-{uuid4().hex[:8]}.json")

    def looks(self) -> list[LedgerEntry]:
        return [LedgerEntry.read(path) for path in sorted(self.runs.glob("ledger/*.json"))]


def _folder_name(setup: Setup, digest: str) -> str:
    return _safe_name(f"{setup.model.rpartition(':')[2]}-{setup.data.name}", digest)


def _safe_name(name: str, digest: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60] + f"-{digest[:8]}"
