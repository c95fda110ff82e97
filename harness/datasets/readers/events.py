"""Reads one file of interactions, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.cards import Layout
from harness.datasets.dataset import Integers, Provenance
from harness.datasets.limits import require_within
from harness.datasets.readers import values
from harness.datasets.readers.arrays import read_matrix_file
from harness.datasets.readers.columns import SKIP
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

    def __len__(self) -> int:
        return len(self.users)

    @property
    def contents(self) -> list[str]:
        present = {
            "ratings": self.ratings,
            "times" if self.timed else "an order": self.order,
            "places": self.coordinates,
        }
        return [name for name, column in present.items() if column is not None]


def as_ids(numbers: Integers) -> pa.Array:
    return pa.array(numbers).cast(TEXT)


def joined(parts: Sequence[Events], paths: Sequence[Path]) -> Events:
    first = parts[0]
    for part, path in zip(parts, paths, strict=True):
        if part.contents != first.contents:
            has, lacks = (" and ".join(events.contents) or "ids only" for events in (first, part))
            raise InputError(f"{paths[0]} has {has}, but {path.name} has {lacks}. They need the same columns.")
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("ratings", "order", "coordinates")
        if getattr(first, name) is not None
    }
    return replace(
        first,
        users=pa.concat_arrays([part.users for part in parts]),
        items=pa.concat_arrays([part.items for part in parts]),
        shape=(max(part.shape[0] for part in parts), max(part.shape[1] for part in parts)),
        **columns,  # type: ignore[arg-type]
    )


def read_events(path: Path, layout: Layout, log: Provenance, places: bool, times: Path | None = None) -> Events:
    if is_table(path):
        return _from_table(open_sheet(path, layout), layout, log, places, times)
    if plain_name(path).suffix in MATRICES:
        shape, users, items, entries = read_matrix(path)
        log.rows_read += len(entries)
        log.drop("stored as zero", int((entries == 0).sum()))
        return Events(as_ids(users[entries != 0]), as_ids(items[entries != 0]), shape=shape)
    pairs = read_matrix_file(path)
    if pairs.shape[1] != 2 or (pairs < 0).any() or (pairs % 1).any():
        raise InputError(
            f"{path} must hold (user, item) pairs of whole numbers from 0, and has the shape {pairs.shape}."
        )
    require_within(path, int(pairs.max()) + 1, "users or items")
    users, items = pairs.astype(np.int64).T
    log.rows_read += len(pairs)
    return Events(as_ids(users), as_ids(items), shape=(int(users.max()) + 1, int(items.max()) + 1))


def _from_table(sheet: Sheet, layout: Layout, log: Provenance, places: bool, times: Path | None) -> Events:
    unused = () if places else ("latitude", "longitude", "coordinates")
    roles = {role: position for role, position in sheet.roles.items() if role not in unused}
    columns = dict(zip(roles, sheet.read(list(roles.values())), strict=True))
    log.notices += sheet.notices
    ignored = [name for position, name in enumerate(sheet.header) if position not in sheet.roles.values()]
    if not layout.columns and (ignored := [name for name in ignored if name not in ("", SKIP)]):
        log.notices.append(f"{sheet.path.name}: not used: {', '.join(ignored[:20])}. --columns can give one a role.")
    if ("latitude" in sheet.roles) != ("longitude" in sheet.roles):
        log.notices.append(f"{sheet.path.name} has only one of latitude and longitude, so it gives no places.")
    if "items" in columns:
        columns["item"] = columns.pop("items")
        if times:
            columns["timestamp"] = _parallel_times(times, layout, columns["user"])
    log.rows_read += len(columns["user"].lines)
    if layout.ignore_items:
        wanted = ~np.asarray(pc.is_in(columns["item"].cells, pa.array(layout.ignore_items, TEXT)))
        log.drop(f"item is {' or '.join(layout.ignore_items)}", int((~wanted).sum()))
        columns = {role: column[wanted] for role, column in columns.items()}
    users, items = values.ids(columns["user"]), values.ids(columns["item"])
    ratings = values.ratings(columns["rating"]) if "rating" in columns else None
    return Events(users, items, ratings, *_order(columns, layout, log), _coordinates(columns))


def _parallel_times(path: Path, layout: Layout, users: Column) -> Column:
    own_users, times = open_sheet(path, layout).read([0, 1])
    shared = min(len(users.lines), len(times.lines))
    problem = f"does not have the same events as in {users.sheet.path.name}"
    own_users.require(np.asarray(pc.equal(own_users.cells[:shared], users.cells[:shared])), problem)
    if len(users.lines) != len(times.lines):
        own_users.refuse(shared - 1, problem)
    return times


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


def _coordinates(columns: dict[str, Column]) -> Floats | None:
    if "coordinates" in columns:
        latitude, longitude = values.pieces(columns["coordinates"], ",", "latitude,longitude")
    elif "latitude" in columns and "longitude" in columns:
        latitude, longitude = columns["latitude"], columns["longitude"]
    else:
        return None
    return np.column_stack([values.degrees(latitude, 90), values.degrees(longitude, 180)])
