"""A prepared dataset: numbered users and items, split three ways."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from harness.workspace.files import Part
from harness.workspace.protocol import ColdStart, Protocol, QueryKind
from harness.workspace.records.setups import DataInfo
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
    ratings: NDArray[np.float64] | None = None  # only for an export: no model sees them, and no fingerprint has them

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, index: Integers | Mask) -> "Rows":
        times, ratings = (None if column is None else column[index] for column in (self.times, self.ratings))
        return Rows(self.users[index], self.items[index], times, ratings)

    @property
    def several_of_a_user(self) -> bool:
        return bool((np.diff(self.users) == 0).any())

    def followed_by(self, later: "Rows") -> "Rows":
        """Each user's rows of both."""
        users, items = np.concatenate([self.users, later.users]), np.concatenate([self.items, later.items])
        times, ratings = (
            None if first is None or second is None else np.concatenate([first, second])
            for first, second in ((self.times, later.times), (self.ratings, later.ratings))
        )
        return Rows(users, items, times, ratings)[np.argsort(users, kind="stable")]

    def arrays(self, prefix: str) -> Arrays:
        columns = {"users": self.users, "items": self.items, "times": self.times}
        return {f"{prefix}.{name}": column for name, column in columns.items() if column is not None}


@dataclass(frozen=True)
class Ids:
    """The original id of each user and item, as text."""

    users: pa.Array
    items: pa.Array
    source_items: pa.Array


@dataclass(frozen=True)
class SearchData:
    """All of a dataset but its test rows. It is the only form that a search's workers receive."""

    scenario: Scenario
    user_count: int
    item_count: int
    train: Rows
    validation: Rows
    ids: Ids
    features: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    coordinates: NDArray[np.float64] | None = None
    source: Rows | None = None
    source_item_count: int = 0
    context: Rows | None = None  # users' first rows that are in their queries, but are not trained on
    queries: QueryKind | None = None  # None is the scenario's own: each check-in in POI, and otherwise all together
    cutoffs: tuple[int, ...] = ()  # besides those that are always computed
    recipes: dict[str, str] = field(default_factory=dict)  # how a modality's features were made, where that is known
    cold_start: ColdStart | None = None  # what is held out whole, and numbered last

    @property
    def trained_users(self) -> int:
        """The users below this number are those that a model may learn about."""
        return int(self.context.users[0]) if self.cold_start == "users" and self.context else self.user_count

    @property
    def trained_items(self) -> int:
        return int(self.train.items.max()) + 1 if self.cold_start == "items" else self.item_count

    @property
    def known(self) -> list[Rows]:
        """The rows that come before the held-out ones."""
        return [self.train] if self.context is None else [self.context, self.train]

    @property
    def parts(self) -> dict[str, Rows]:
        others = {name: rows for name, rows in {"context": self.context, "source": self.source}.items() if rows}
        return {"train": self.train, "validation": self.validation} | others

    def table(self, part: str, rows: Rows) -> pa.Table:
        """The ``rows`` of a part under their original ids, with whichever other columns the data has."""
        items = self.ids.source_items if part == "source" else self.ids.items
        others = {"rating": rows.ratings, "timestamp": rows.times}
        if (places := self.coordinates) is not None:
            others |= {"latitude": places[rows.items, 0], "longitude": places[rows.items, 1]}
        columns = {name: values for name, values in others.items() if values is not None}
        return pa.table({"user": self.ids.users.take(rows.users), "item": items.take(rows.items), **columns})

    def asked_as(self, protocol: Protocol, test: Rows) -> "SearchData":
        """With the protocol's queries and cut-offs. ``queries`` stays None wherever the choice makes no difference."""
        usual = {"sequential": "together", "poi": "each-event"}.get(self.scenario, protocol.queries)
        matters = protocol.queries != usual and (self.validation.several_of_a_user or test.several_of_a_user)
        queries = protocol.queries if matters else None
        return replace(self, queries=queries, cutoffs=tuple(protocol.cutoffs), cold_start=protocol.cold_start)

    def refitted(self) -> "SearchData":
        """With the validation rows among the training rows. A user's context rows join them, if the user has any."""
        train, context = self.train.followed_by(self.validation), self.context
        if context is not None:
            joins = np.isin(context.users, train.users)
            train, context = context[joins].followed_by(train), context[~joins]
        return replace(self, train=train, validation=self.validation[np.arange(0)], context=context)

    def arrays(self) -> Arrays:
        arrays = self.train.arrays("train") | self.validation.arrays("validation")
        arrays |= {f"features.{name}": matrix for name, matrix in self.features.items()}
        if self.coordinates is not None:
            arrays["coordinates"] = self.coordinates
        arrays |= {} if self.context is None else self.context.arrays("context")
        return arrays | (self.source.arrays("source") if self.source is not None else {})


class Counts(Part):
    users: int = Field(description="The number of users.")
    items: int = Field(description="The number of items.")
    interactions: int = Field(description="The number of rows.")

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
class Dataset:
    info: DataInfo
    visible: SearchData
    test: Rows
    provenance: Provenance

    @property
    def ids(self) -> Ids:
        return self.visible.ids

    def refitted(self) -> "Dataset":
        return replace(self, visible=self.visible.refitted())

    @property
    def parts(self) -> dict[str, Rows]:
        data = self.visible
        return {"train": data.train, "validation": data.validation, "test": self.test} | data.parts

    def table(self, part: str) -> pa.Table:
        return self.visible.table(part, self.parts[part])


def fingerprint(visible: SearchData, test: Rows) -> str:
    """A hash of everything that a model or the evaluator can see."""
    sizes = (visible.scenario, visible.user_count, visible.item_count, visible.source_item_count)
    digest = hashlib.sha256(repr(sizes + tuple(filter(None, [visible.queries, visible.cold_start]))).encode())
    for recipe in visible.recipes.items():
        digest.update(repr(recipe).encode())
    for name, array in (visible.arrays() | test.arrays("test")).items():
        digest.update(f"{name}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
