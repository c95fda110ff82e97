"""A prepared dataset: numbered users and items, split three ways."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from harness.workspace.files import Part
from harness.workspace.records import DataInfo
from recommenders.scenarios import Scenario

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Seconds = NDArray[np.float64]
Arrays = dict[str, NDArray[np.generic]]


@dataclass(frozen=True)
class Rows:
    """Interactions, grouped by ascending user. Each user's are oldest first."""

    users: Integers
    items: Integers
    times: Seconds | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, index: Integers | Mask) -> "Rows":
        return Rows(self.users[index], self.items[index], None if self.times is None else self.times[index])

    def arrays(self, prefix: str) -> Arrays:
        columns = {"users": self.users, "items": self.items, "times": self.times}
        return {f"{prefix}.{name}": column for name, column in columns.items() if column is not None}


@dataclass(frozen=True)
class SearchData:
    """All of a dataset but its test rows. It is the only form that a search's workers receive."""

    scenario: Scenario
    user_count: int
    item_count: int
    train: Rows
    validation: Rows
    features: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    coordinates: NDArray[np.float64] | None = None
    source: Rows | None = None
    source_item_count: int = 0

    def arrays(self) -> Arrays:
        arrays = self.train.arrays("train") | self.validation.arrays("validation")
        arrays |= {f"features.{name}": matrix for name, matrix in self.features.items()}
        if self.coordinates is not None:
            arrays["coordinates"] = self.coordinates
        return arrays | (self.source.arrays("source") if self.source is not None else {})


class Counts(Part):
    users: int
    items: int
    interactions: int

    @property
    def sparsity(self) -> float:
        return 1 - self.interactions / (self.users * self.items)


class Provenance(Part):
    """What happened on the way from the raw files."""

    files: list[str] = Field(default_factory=list)
    rows_read: int = 0
    dropped: dict[str, int] = Field(default_factory=dict)  # the number of rows that each step dropped, in order
    notices: list[str] = Field(default_factory=list)
    split_seed: int | None = None
    twin_items: int | None = None  # the source items that stand in the target domain too, whether dropped or kept

    def drop(self, step: str, count: int) -> None:
        self.dropped[step] = self.dropped.get(step, 0) + count


@dataclass(frozen=True)
class Ids:
    """The original id of each user and item, as text."""

    users: pa.Array
    items: pa.Array
    source_items: pa.Array


@dataclass(frozen=True)
class Dataset:
    info: DataInfo
    visible: SearchData
    test: Rows
    ids: Ids
    provenance: Provenance

    def tables(self) -> dict[str, pa.Table]:
        """The rows of each part under their original ids, with the columns user, item and, if they have one, time."""
        data, ids = self.visible, self.ids
        parts = {"train": data.train, "validation": data.validation, "test": self.test}
        parts |= {} if data.source is None else {"source": data.source}
        return {
            part: pa.table(
                {"user": ids.users.take(rows.users)}
                | {"item": (ids.source_items if part == "source" else ids.items).take(rows.items)}
                | ({} if rows.times is None else {"time": rows.times})
            )
            for part, rows in parts.items()
        }


def fingerprint(visible: SearchData, test: Rows) -> str:
    """A hash of everything that a model or the evaluator can see."""
    sizes = (visible.scenario, visible.user_count, visible.item_count, visible.source_item_count)
    digest = hashlib.sha256(repr(sizes).encode())
    for name, array in (visible.arrays() | test.arrays("test")).items():
        digest.update(f"{name}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
