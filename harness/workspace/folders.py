"""The folders of one run, of one sweep, and of another tool's lists."""

import hashlib
import os
import re
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from harness.workspace.files import holding, replacing
from harness.workspace.migrations import PER_QUERY
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import EVALUATION_RULES, Run
from harness.workspace.records.sweeps import Dropped, OutsideLists, SourceCheck, SourceRecord, Sweep
from harness.workspace.stores import Store
from recommenders.errors import InputError

SWEEP_RECORD, WEIGHTS = "sweep.json", "weights.safetensors"
OUTSIDE_RECORD, DROPPED_RECORD = "lists.json", "dropped.json"
SOURCE_RECORD = "source.json"
RESUME = "resume"  # a run's folder for its checkpoint, and for any half-written one that a killed worker left
CHECKPOINT = f"{RESUME}/checkpoint.pt"
LOG = "output.log"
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

    @property
    def refitted(self) -> "RunFolder":
        """That of the run which repeats this one on the training and validation rows."""
        return RunFolder(self.path.with_name(f"{self.path.name}-refitted"))

    @property
    def before_refit(self) -> "RunFolder":
        """The reverse of ``refitted``."""
        return RunFolder(self.path.with_name(self.path.name.removesuffix("-refitted")))

    @property
    def log(self) -> Path:
        return self.path / LOG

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
class _Droppable:
    path: Path

    @property
    def dropped(self) -> Dropped | None:
        return Dropped.read(self.path / DROPPED_RECORD) if (self.path / DROPPED_RECORD).exists() else None

    def drop(self, reason: str) -> None:
        Dropped(reason=reason, at=time.time()).write(self.path / DROPPED_RECORD)


class OutsideFolder(_Droppable):
    @cached_property
    def record(self) -> OutsideLists:
        return OutsideLists.read(self.path / OUTSIDE_RECORD)

    def seed(self, seed: int) -> RunFolder:
        return RunFolder(self.path / f"seed-{seed}")


class SweepFolder(_Droppable):
    @cached_property
    def record(self) -> Sweep:
        return Sweep.read(self.path / SWEEP_RECORD)

    def update(self, asked: Sweep) -> None:
        """Store what a command asks of this sweep. The same rows may now come from other files, with other ids.

        The row keeps its name unless another is asked for. An empty name takes it away. The same goes for a note.
        """
        name = self.record.name if asked.name is None else asked.name or None
        note = self.record.note if asked.note is None else asked.note or None
        record = self.__dict__["record"] = asked.model_copy(update={"key": self.record.key, "name": name, "note": note})
        record.write(self.path / SWEEP_RECORD)

    @property
    def source(self) -> SourceRecord:
        path = self.path / SOURCE_RECORD
        return SourceRecord.read(path) if path.exists() else SourceRecord()

    def save_source(self, record: SourceRecord) -> None:
        record.write(self.path / SOURCE_RECORD)

    def add_check(self, digest: str, check: SourceCheck) -> None:
        record = self.source
        record.checks[digest] = check
        self.save_source(record)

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
        """The run that was tested."""
        folder = self.seed(final.trial, seed, seed in final.unlimited_seeds)
        return folder.refitted if final.setup.data.refit else folder

    def study_run(self, trial: int, seed: int, change: str) -> RunFolder:
        name = safe_name(change, hashlib.sha256(change.encode()).hexdigest())
        return RunFolder(self.path / "studies" / f"trial-{trial:04d}-seed-{seed}-{name}")

    def trials(self) -> list[Run]:
        return sorted(map(Run.read, self.path.glob("trials/*/run.json")), key=lambda run: run.trial or 0)

    def final(self) -> Final | None:
        return Final.read(self.final_record) if self.final_record.exists() else None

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

    @property
    def is_busy(self) -> bool:
        """Whether a command is working on it."""
        if not os.access(self.path / "lock", os.W_OK):
            return False
        try:
            with FileLock(self.path / "lock", blocking=False):
                return False
        except Timeout:
            return True

    def locked(self) -> AbstractContextManager[None]:
        refusal = f"Another command is working on {self.path.name}. Let it end, or stop it."
        return holding(self.path / "lock", seconds=1, refusal=refusal)  # is_busy holds it for a moment


RowFolder = SweepFolder | OutsideFolder


def safe_name(name: str, digest: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60] + f"-{digest[:8]}"
