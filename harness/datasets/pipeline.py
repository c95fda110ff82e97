"""From raw events to a split dataset, by the rules of a scenario and a protocol. docs/data.md states them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from harness.datasets import filters, splits
from harness.datasets.dataset import Dataset, Ids, Integers, Mask, Provenance, Rows, SearchData, fingerprint
from harness.datasets.leaks import ORDERED_SCENARIOS, future_problem, how_to_accept
from harness.datasets.numbering import number, renumber
from harness.datasets.raw import Raw
from harness.datasets.readers.events import Events, as_ids
from harness.datasets.readers.values import Floats
from harness.workspace.records import DataInfo, Leak
from recommenders.errors import InputError

VERSION = 2  # raise it when the same files and options would give another dataset; it is part of the cache's key
TOP_RATING = 5


@dataclass(frozen=True)
class _Selection:
    """The events that are still kept, with their user and item numbers."""

    rows: Integers  # each event's row number in the file
    users: Integers
    items: Integers

    def __getitem__(self, index: Integers | Mask) -> "_Selection":
        return _Selection(self.rows[index], self.users[index], self.items[index])

    def keep(self, mask: Mask, step: str, log: Provenance, advice: str = "") -> "_Selection":
        if not mask.any():
            raise InputError(f"No rows are left: all {len(mask):,} were dropped as '{step}'. {advice}".strip())
        log.drop(step, len(mask) - int(mask.sum()))
        return self[mask]

    def without_repeats(self, step: str, log: Provenance) -> "_Selection":
        return self.keep(filters.first_of_each_pair(self.users, self.items), step, log)

    def as_rows(self, events: Events) -> Rows:
        return Rows(
            self.users, self.items, events.order[self.rows] if events.timed and events.order is not None else None
        )


def build(
    raw: Raw, info: DataInfo, min_rating: float | None, seed: int, log: Provenance, accepted: Collection[Leak] = ()
) -> Dataset:
    """Filter, number and split the events.

    Args:
        raw: The events as the files give them.
        info: What to build. Its fingerprint, modalities and leaks are filled in here.
        min_rating: The lowest rating to keep under the standard protocol, or None for all.
        seed: Decides the split where that is random.
        log: Receives what was dropped and what was assumed.
        accepted: The leaks that the card accepts. Otherwise twins are dropped, and a split out of order is refused.
    """
    events, source, scenario = raw.events, raw.source, info.scenario
    _require_inputs(raw, info)
    none = as_ids(np.arange(0))
    user_ids, (users, source_users, _) = number(
        events.users, source.users if source else none, as_ids(np.arange(events.shape[0]))
    )
    item_ids, (items, _) = number(events.items, as_ids(np.arange(events.shape[1])))
    if raw.split_sizes:
        _refuse_unmet_threshold(events, info, min_rating)
        chosen, parts = _given_split(events, users, items, raw.split_sizes, scenario == "poi", log)
    else:
        chosen = _filtered(_in_order(events, users, items), events, info, min_rating, log)

    leaks: list[Leak] = []
    source_rows, source_item_ids = None, none
    if source:
        source_rows, source_item_ids = _source_domain(source, source_users, chosen, item_ids, accepted, log)
        source_users = source_rows.users
        if log.twin_items and "twins" in accepted:
            leaks.append("twins")

    if not raw.split_sizes:
        user_ids, (users, source_users) = renumber(user_ids, chosen.users, source_users)
        item_ids, (items,) = renumber(item_ids, chosen.items)
        source_rows = source_rows and replace(source_rows, users=source_users)
        chosen, parts = _split(_Selection(chosen.rows, users, items), events, source_users, info, seed, log)
    if _sees_future(events, chosen, parts, info, accepted, log):
        leaks.append("future")

    train, validation, test = (chosen[parts == part].as_rows(events) for part in range(3))
    if scenario == "cross-domain" and np.isin(train.users, np.concatenate([validation.users, test.users])).any():
        raise InputError("In a cross-domain split, a held-out user must have no target rows in the training file.")
    visible = SearchData(
        scenario=scenario,
        user_count=len(user_ids),
        item_count=len(item_ids),
        train=train,
        validation=validation,
        features={modality: features.of(item_ids) for modality, features in raw.features.items()},
        coordinates=_places(events, chosen, parts, item_ids, log) if scenario == "poi" else None,
        source=source_rows,
        source_item_count=len(source_item_ids),
    )
    found = {"fingerprint": fingerprint(visible, test), "modalities": list(visible.features), "leaks": leaks}
    return Dataset(info.model_copy(update=found), visible, test, Ids(user_ids, item_ids, source_item_ids), log)


def _require_inputs(raw: Raw, info: DataInfo) -> None:
    if info.scenario == "poi" and raw.events.coordinates is None:
        raise InputError(f"The poi scenario needs latitude and longitude columns, and {info.name} has none.")
    if info.scenario == "cross-domain" and raw.source is None:
        raise InputError(f"The cross-domain scenario needs a source domain, and {info.name} has none.")


def _refuse_unmet_threshold(events: Events, info: DataInfo, least: float | None) -> None:
    """A given split is never filtered, so its low ratings would count as positives against the card's word."""
    if least is not None and events.ratings is not None and (count := int((events.ratings < least).sum())):
        raise InputError(
            f"The card sets min_rating, but {info.name} comes with a split, which is never filtered, and {count:,} of "
            f"its rows are rated below {least:g}. Remove those rows or min_rating, or list the files under `files` "
            "to have them filtered and split afresh."
        )


def _in_order(events: Events, users: Integers, items: Integers) -> _Selection:
    """By user, then by time. The sort is stable, so equal times keep file order."""
    rows = np.lexsort([users] if events.order is None else [events.order, users])
    return _Selection(rows, users[rows], items[rows])


def _given_split(
    events: Events, users: Integers, items: Integers, sizes: tuple[int, int, int], repeats: bool, log: Provenance
) -> tuple[_Selection, Integers]:
    parts = np.repeat([splits.TRAIN, splits.VALIDATION, splits.TEST], sizes)
    chosen = _in_order(events, users, items)
    chosen = chosen[np.lexsort([parts[chosen.rows], chosen.users])]
    if not repeats:  # a held-out pair that training holds too would be a leak
        chosen = chosen.without_repeats("repeated pair, within a part or from an earlier one", log)
    if events.ratings is not None:
        log.notices.append("The data came with its split, so every row counts, whatever its rating.")
    return chosen, parts[chosen.rows]


def _source_domain(
    source: Events, users: Integers, target: _Selection, item_ids: pa.Array, accepted: Collection[Leak], log: Provenance
) -> tuple[Rows, pa.Array]:
    """The source domain's rows and item ids, without the twins of target items unless those are accepted."""
    from harness.datasets.twins import find_twins  # it imports SciPy, which is slow

    ids, (items,) = number(source.items)
    chosen = _in_order(source, users, items).without_repeats("repeated pair in the source domain", log)
    twins = find_twins(Rows(chosen.users, chosen.items), Rows(target.users, target.items), ids, item_ids)
    log.twin_items = int(twins.sum())
    if "twins" not in accepted:
        advice = f"Every source item stands in the target domain too. {how_to_accept('twins')}"
        chosen = chosen.keep(~twins[chosen.items], "twin item in the source domain", log, advice)
    ids, (items,) = renumber(ids, chosen.items)
    return replace(chosen, items=items).as_rows(source), ids


def _sees_future(
    events: Events, chosen: _Selection, parts: Integers, info: DataInfo, accepted: Collection[Leak], log: Provenance
) -> bool:
    """Whether a sequential or POI model would learn from events after its targets. Raises unless that is accepted."""
    # An order without real times, such as a position column, shows the fault just as well.
    rows = Rows(chosen.users, chosen.items, None if events.order is None else events.order[chosen.rows])
    problem = future_problem([rows[parts == part] for part in range(3)])
    if info.scenario not in ORDERED_SCENARIOS:
        if problem and events.timed:
            log.notices.append(f"{problem}. The scenario {info.scenario} does not need it to be.")
        return False
    if problem and "future" not in accepted:
        remedy = "Add their times, or use --scenario cf." if events.order is None else "Have one file split afresh."
        raise InputError(
            f"{problem}, so a {info.scenario} model would be trained on its own future in {info.name}. "
            f"{remedy} {how_to_accept('future')}"
        )
    if problem:
        log.notices.append(f"{problem}: models see their future, which the card accepts.")
    elif events.order is None:
        log.notices.append("There are no timestamps, so each user's rows are taken in file order.")
    return problem is not None


def _filtered(
    chosen: _Selection, events: Events, info: DataInfo, min_rating: float | None, log: Provenance
) -> _Selection:
    if info.scenario == "cross-domain":
        return chosen.without_repeats("repeated pair", log)
    if info.scenario != "poi":
        chosen = _well_rated(chosen, events, info, min_rating, log).without_repeats("repeated pair", log)
    advice = f"That filter keeps only users and items with at least {filters.CORE} rows."
    if info.scenario != "poi" and info.protocol == "eval4direc":
        return chosen.keep(
            filters.one_pass_core(chosen.users, chosen.items), "outside the one-pass filter", log, advice
        )
    return chosen.keep(filters.true_core(chosen.users, chosen.items), "outside the 5-core", log, advice)


def _well_rated(chosen: _Selection, events: Events, info: DataInfo, least: float | None, log: Provenance) -> _Selection:
    ratings = events.ratings
    if info.protocol == "eval4direc":
        advice = "--protocol standard keeps every row."
        if ratings is None or ratings.max() > TOP_RATING:
            found = "has no ratings" if ratings is None else f"has ratings up to {ratings.max():g}"
            raise InputError(
                f"The protocol eval4direc keeps ratings of 5 out of 5, and this {info.name} {found}. {advice}"
            )
        return chosen.keep(ratings[chosen.rows] == TOP_RATING, "rating is not 5", log, advice)
    if least is None:
        return chosen
    if ratings is None:
        raise InputError(f"The card sets min_rating, and {info.name} has no rating column.")
    return chosen.keep(
        ratings[chosen.rows] >= least, f"rating is below {least:g}", log, "That is the card's min_rating."
    )


def _split(
    chosen: _Selection, events: Events, source_users: Integers, info: DataInfo, seed: int, log: Provenance
) -> tuple[_Selection, Integers]:
    rng = np.random.default_rng(seed)
    if info.scenario == "sequential":
        return chosen, splits.leave_one_out(chosen.users)
    if info.scenario == "cross-domain":
        overlapping = np.intersect1d(chosen.users, source_users)
        if len(overlapping) < splits.FEWEST_TO_SPLIT:
            raise InputError(f"The two domains of {info.name} share {len(overlapping)} user ids, too few to split.")
        log.split_seed = seed
        return chosen, splits.by_user(chosen.users, overlapping, info.protocol, rng)
    if events.order is None and info.scenario != "poi":
        log.split_seed = seed
        log.notices.append(f"There are no timestamps, so each user's rows are split at random (--split-seed {seed}).")
        chosen = chosen[np.lexsort([chosen.items, chosen.users])]  # so that the shuffle ignores file order
        chosen = chosen[np.lexsort([rng.random(len(chosen.rows)), chosen.users])]
    return chosen, splits.by_ratio(chosen.users, info.protocol)


def _places(events: Events, chosen: _Selection, parts: Integers, item_ids: pa.Array, log: Provenance) -> Floats:
    """Each venue's first coordinates, taken from a training row wherever it has one."""
    assert events.coordinates is not None
    chosen = chosen[np.argsort(parts, kind="stable")]
    given = events.coordinates[chosen.rows]
    places = given[np.unique(chosen.items, return_index=True)[1]]
    if moved := len(np.unique(chosen.items[(given != places[chosen.items]).any(axis=1)])):
        log.notices.append(f"{moved:,} of {len(item_ids):,} venues have several coordinates. Each keeps its first.")
    return places
