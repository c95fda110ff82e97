"""Reads a dataset's files of interactions, whatever their format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.cards import Layout
from harness.datasets.dataset import Integers, Provenance
from harness.datasets.limits import require_within
from harness.datasets.readers import values
from harness.datasets.readers.checks import check_tables, check_unused_columns
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.containers import checked_matrix, read_arrays
from harness.datasets.readers.forms import Table, reshaped
from harness.datasets.readers.opening import plain_name
from harness.datasets.readers.pickles import read_matrix
from harness.datasets.readers.sheets import TEXT, Column, Sheet
from harness.datasets.readers.tables import MATRICES, is_table, open_sheet
from harness.datasets.readers.times import read_times
from harness.datasets.readers.values import Floats
from recommenders.errors import InputError


@dataclass(frozen=True)
class Events:
    """Interactions in file order, with their original ids."""

    users: pa.Array
    items: pa.Array
    ratings: Floats | None = None
    order: Floats | None = None
    timed: bool = False  # the order is in seconds
    coordinates: Floats | None = None  # (rows, 2)
    shape: tuple[int, int] = (0, 0)  # in a numbered layout, all ids below these exist, with or without rows
    parts: Integers | None = None  # of each row, if the data comes with its split

    def __len__(self) -> int:
        return len(self.users)

    @property
    def contents(self) -> list[str]:
        order = "times" if self.timed else "an order"
        present = {"ratings": self.ratings, order: self.order, "places": self.coordinates, "a split": self.parts}
        return [name for name, column in present.items() if column is not None]


def as_ids(numbers: Integers) -> pa.Array:
    return pa.array(numbers).cast(TEXT)


def _joined(parts: Sequence[Events], paths: Sequence[Path]) -> Events:
    first = parts[0]
    for part, path in zip(parts, paths, strict=True):
        if part.contents != first.contents:
            has, lacks = (" and ".join(events.contents) or "ids only" for events in (first, part))
            raise InputError(f"{paths[0]} has {has}, but {path.name} has {lacks}. They need the same columns.")
    names = [name for name in ("ratings", "order", "coordinates", "parts") if getattr(first, name) is not None]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return replace(
        first,
        users=pa.concat_arrays([part.users for part in parts]),
        items=pa.concat_arrays([part.items for part in parts]),
        shape=(max(part.shape[0] for part in parts), max(part.shape[1] for part in parts)),
        **columns,  # type: ignore[arg-type]
    )


def read_events(
    files: Mapping[Path, int | None], layout: Layout, log: Provenance, places: bool = False,
    min_rating: float | None = None, times: Path | None = None,
) -> Events:  # fmt: skip
    """The events of ``files``, each of which is mapped to its part if the data comes with a split.

    ``places`` asks for the coordinates. ``times`` is a file that runs parallel to one of sequences.
    """
    sheets = _opened_alike([path for path in files if is_table(path)], layout)
    for sheet in sheets:
        log.notices += sheet.notices + sheet.left_aside(sheet.roles.values(), "--columns can give one a role")
        if ("latitude" in sheet.roles) != ("longitude" in sheet.roles):
            log.notices.append(f"{sheet.path.name} has only one of latitude and longitude, so it gives no places.")
        check_unused_columns(sheet, layout, has_split=files[sheet.path] is not None)
    unused = () if places else ("latitude", "longitude", "coordinates")
    tables = reshaped(sheets, [files[sheet.path] for sheet in sheets], unused)
    if times:
        tables = [_with_parallel_times(table, times, layout) for table in tables]
    tables = [_wanted_rows(table, layout, log) for table in tables]
    if tables:
        check_tables(tables, layout, min_rating)
    read = {table.sheet.path: _from_table(table, layout, log) for table in tables}
    read |= {path: _from_matrix(path, part, log) for path, part in files.items() if path not in read}
    return _joined([read[path] for path in files], list(files))


def _opened_alike(paths: Sequence[Path], layout: Layout) -> list[Sheet]:
    """If one file has a user's items on each line, so do the others, although short lines look like a table's rows."""
    sheets, errors = {}, []
    for path in paths:
        try:
            sheets[path] = open_sheet(path, layout)
        except InputError as error:
            errors.append(error)
    if any(sheet.guessed and "items" in sheet.roles for sheet in sheets.values()):
        in_lines = ColumnChoice(positional=["user", "items"])
        known = {path: sheet for path, sheet in sheets.items() if "items" in sheet.roles or not sheet.guessed}
        return [known.get(path) or open_sheet(path, layout, in_lines) for path in paths]
    if errors:
        raise errors[0]
    return list(sheets.values())


def _from_matrix(path: Path, part: int | None, log: Provenance) -> Events:
    if plain_name(path).suffix in MATRICES:
        shape, users, items, entries = read_matrix(path)
        log.rows_read += len(entries)
        log.drop("stored as zero", int((entries == 0).sum()))
        users, items = users[entries != 0], items[entries != 0]
    else:
        pairs = checked_matrix(read_arrays(path).get("", np.empty(0)), path)
        if pairs.shape[1] != 2 or (pairs < 0).any() or (pairs % 1).any():
            raise InputError(f"{path} must hold (user, item) pairs of whole numbers from 0, in two columns.")
        require_within(path, int(pairs.max()) + 1, "users or items")
        users, items = pairs.astype(np.int64).T
        log.rows_read += len(pairs)
        shape = (int(users.max()) + 1, int(items.max()) + 1)
    return Events(as_ids(users), as_ids(items), shape=shape, parts=None if part is None else np.full(len(users), part))


def _wanted_rows(table: Table, layout: Layout, log: Provenance) -> Table:
    """Without the ids that the user has ruled out, and the rows whose label says that nothing happened."""
    log.rows_read += len(table)
    for role, ignored in {"user": layout.ignore_users, "item": layout.ignore_items}.items():
        if ignored:
            wanted = ~np.asarray(pc.is_in(table.columns[role].cells, pa.array(ignored, TEXT)))
            log.drop(f"{role} is {' or '.join(ignored)}", int((~wanted).sum()))
            table = table[wanted]
    if (labels := table.columns.get("label")) and not (positive := values.labels(labels)).all():
        count, name = int((~positive).sum()), table.sheet.path.name
        log.drop(f"{labels.name} says no interaction", count)
        log.notices.append(f"{name}: {count:,} rows were dropped, since '{labels.name}' marks them as no interaction.")
        table = table[positive]
    if not len(table):
        raise InputError(f"{table.sheet.path} has no interactions left.")
    return table


def _from_table(table: Table, layout: Layout, log: Provenance) -> Events:
    columns = table.columns
    users, items = values.ids(columns["user"]), values.ids(columns["item"])
    if layout.guarded_ids:
        users, items = values.unguarded(users), values.unguarded(items)
    ratings = values.ratings(columns["rating"]) if "rating" in columns else None
    return Events(users, items, ratings, *_order(columns, layout, log), coordinates_in(columns), parts=table.parts)


def _with_parallel_times(table: Table, path: Path, layout: Layout) -> Table:
    (own,) = reshaped([open_sheet(path, layout)], [None], ())
    users, own_users, shared = table.columns["user"], own.columns["user"], min(len(table), len(own))
    problem = f"does not have the same events as in {table.sheet.path.name}"
    own_users.require(np.asarray(pc.equal(own_users.cells[:shared], users.cells[:shared])), problem)
    if len(table) != len(own):
        own_users.refuse(shared - 1, problem)
    return replace(table, columns=table.columns | {"timestamp": own.columns["item"]})


def _order(columns: dict[str, Column], layout: Layout, log: Provenance) -> tuple[Floats | None, bool]:
    if "day" in columns and "clock" in columns:
        hours, minutes = map(values.numbers, values.pieces(columns["clock"], ":", "a time of day such as 16:49"))
        return values.numbers(columns["day"]) * 86_400 + hours * 3600 + minutes * 60, True
    if "clock" in columns:
        raise InputError("The role clock needs the role day beside it.")
    if "timestamp" in columns:
        column = columns["timestamp"]
        order, timed = read_times(column, layout.date_format)
    elif place := columns.get("position") or columns.get("day"):
        column, order, timed = place, values.numbers(place), False
    else:
        return None, False
    if not timed:
        log.notices.append(f"{column.sheet.path.name}: '{column.name}' gives each user's order, but no real times.")
    return order, timed


def coordinates_in(columns: dict[str, Column]) -> Floats | None:
    if "coordinates" in columns:
        latitude, longitude = values.pieces(columns["coordinates"], ",", "latitude,longitude")
    elif "latitude" in columns and "longitude" in columns:
        latitude, longitude = columns["latitude"], columns["longitude"]
    else:
        return None
    return np.column_stack([values.degrees(latitude, 90), values.degrees(longitude, 180)])
