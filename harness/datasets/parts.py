"""Divides the kept events into parts: as the protocol says, or as the data came."""

import numpy as np

from harness.datasets import splits
from harness.datasets.cold_start import holds_out_whole, split_cold
from harness.datasets.dataset import Integers, Provenance
from harness.datasets.leaks import ORDERED_SCENARIOS
from harness.datasets.protocols import read_protocol
from harness.datasets.readers.events import Events
from harness.datasets.selection import Selection
from harness.datasets.splits import CONTEXT, TEST, TRAIN, VALIDATION
from harness.workspace.protocol import Protocol
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError
from recommenders.scenarios import COLLABORATIVE

Divided = tuple[Selection, Integers]  # the rows, and the part of each
FOR_GIVEN_SPLITS = ("standard", "eval4direc")  # their filters and splits give way to the data's own
AFRESH = "To have it filtered and split afresh, list its files under `files` in a card, or give --columns split=-."


def split_afresh(
    chosen: Selection,
    events: Events,
    source_users: Integers,
    info: DataInfo,
    protocol: Protocol,
    seed: int,
    log: Provenance,
) -> Divided:
    rule = protocol.split
    if info.scenario == "cross-domain":
        overlapping = np.intersect1d(chosen.users, source_users)
        if len(overlapping) < splits.FEWEST_TO_SPLIT:
            raise InputError(f"The two domains of {info.name} share {len(overlapping)} user ids, too few to split.")
        log.split_seed = seed
        return chosen, splits.whole(chosen.users, overlapping, rule, np.random.default_rng(seed))
    if rule.by == "global-time":
        return _by_global_time(chosen, events, info, protocol, log)
    if protocol.cold_start == "users" and _lacks_order(events, info):
        log.notices.append(f"There are no timestamps, so the folded-in rows are drawn at random (--split-seed {seed}).")
        chosen = chosen[_shuffled(chosen, seed)]
    if protocol.cold_start:
        return split_cold(chosen, protocol.cold_start, rule, info, seed, log)
    if rule.by == "user-random" or _lacks_order(events, info):
        reason = "Each" if rule.by == "user-random" else "There are no timestamps, so each"
        log.notices.append(f"{reason} user's rows are split at random (--split-seed {seed}).")
        log.split_seed, order = seed, _shuffled(chosen, seed)
    else:
        order = np.arange(len(chosen.rows))
    parts = splits.leave_one_out(chosen.users) if rule.by == "leave-one-out" else splits.by_ratio(chosen.users, rule)
    if events.order is None:
        return chosen[order], parts
    return chosen, parts[np.argsort(order)]  # each part stays in time order


def given_split(
    chosen: Selection, events: Events, info: DataInfo, protocol: Protocol, seed: int, log: Provenance
) -> Divided:
    """It is never filtered, so a protocol that asks for a filter or a split of its own is refused."""
    assert events.parts is not None
    _require_no_filter(events, info, protocol)
    chosen = chosen[np.lexsort([events.parts[chosen.rows], chosen.users])]
    if not protocol.keep_repeats:  # a held-out pair that training holds too would be a leak
        chosen = chosen.without_repeats("repeated pair, within a part or from an earlier one", log)
    if events.ratings is not None:
        log.notices.append("The data came with its split, so every row counts, whatever its rating.")
    parts = events.parts[chosen.rows]
    _require_same_cold_start(chosen, parts, info, protocol)
    if VALIDATION not in events.parts and TRAIN in parts:
        _take_validation(chosen, parts, events, info, protocol, seed, log)
    return chosen, parts


def proportions(parts: Integers) -> str:
    """Such as "70:10:20"."""
    return ":".join(f"{100 * np.mean(parts == part):.0f}" for part in (TRAIN, VALIDATION, TEST))


def _lacks_order(events: Events, info: DataInfo) -> bool:
    """In the other scenarios, the order of the file stands in for time."""
    return events.order is None and info.scenario not in ORDERED_SCENARIOS


def _shuffled(chosen: Selection, seed: int) -> Integers:
    """An order that shuffles each user's rows, and that ignores the order of the file."""
    by_item = np.lexsort([chosen.items, chosen.users])
    return by_item[np.lexsort([np.random.default_rng(seed).random(len(by_item)), chosen.users])]


def _by_global_time(chosen: Selection, events: Events, info: DataInfo, protocol: Protocol, log: Provenance) -> Divided:
    if events.order is None or not events.timed:
        advice = (
            "Name their column with --columns, or give --date-format s if its numbers are on one clock for all users."
        )
        raise InputError(f"The protocol {protocol.name} splits in global time, and {info.name} has no times. {advice}")
    parts = splits.by_global_time(chosen.users, events.order[chosen.rows], protocol.split)
    if info.scenario in ORDERED_SCENARIOS:
        return chosen, parts
    # Such a model has nothing to go by for a user or an item that it has never seen.
    known_user, known_item = (np.bincount(ids, parts == TRAIN)[ids] > 0 for ids in (chosen.users, chosen.items))
    log.drop("user is not in training", int((~known_user).sum()))
    log.drop("item is not in training", int((known_user & ~known_item).sum()))
    return chosen[known_user & known_item], parts[known_user & known_item]


def _require_no_filter(events: Events, info: DataInfo, protocol: Protocol) -> None:
    usual = [read_protocol(name, info.scenario) for name in FOR_GIVEN_SPLITS]
    if all(protocol.core != one.core or not (protocol.cold_start or protocol.split == one.split) for one in usual):
        raise InputError(f"{info.name} comes with a split, and the protocol {protocol.name} asks for another. {AFRESH}")
    gives_way = any((protocol.min_rating, protocol.max_rating) == (one.min_rating, one.max_rating) for one in usual)
    least = None if gives_way else protocol.min_rating
    if least is not None and events.ratings is not None and (count := int((events.ratings < least).sum())):
        raise InputError(
            f"There is a min_rating, but {info.name} comes with a split, which is never filtered, and {count:,} of its "
            f"rows are rated below {least:g}. Remove those rows or min_rating. {AFRESH}"
        )


def _require_same_cold_start(chosen: Selection, parts: Integers, info: DataInfo, protocol: Protocol) -> None:
    """A protocol can say that a given split holds out whole users or items, and must say so for users."""
    kind = protocol.cold_start
    if kind and not holds_out_whole(chosen, parts, kind):
        context = ", and context rows for each held-out user" if kind == "users" else ""
        raise InputError(
            f"{info.name} comes with a split that does not hold out whole {kind}, as the protocol {protocol.name} "
            f"asks. That needs three parts with no {kind} in common{context}. {AFRESH}"
        )
    # RecBole's columns of histories give context rows too, in the ordered scenarios, where they need no protocol.
    if not kind and info.scenario in COLLABORATIVE and CONTEXT in parts and holds_out_whole(chosen, parts, "users"):
        raise InputError(f"The split of {info.name} holds out whole users. Give --protocol '{{split: users}}'.")


def _take_validation(
    chosen: Selection, parts: Integers, events: Events, info: DataInfo, protocol: Protocol, seed: int, log: Provenance
) -> None:
    """Turn some of the training rows in ``parts`` into validation rows."""
    training = np.flatnonzero(parts == TRAIN)
    if info.scenario == "cross-domain":
        raise InputError(f"{info.name} has no validation file, and a cross-domain split needs one, of whole users.")
    if _lacks_order(events, info):
        log.split_seed, training = seed, training[_shuffled(chosen[training], seed)]
    taken = training[splits.validation_among(chosen.users[training], protocol.split)]
    parts[taken] = VALIDATION
    log.notices.append(
        f"The split has no validation rows, so {len(taken):,} of its {len(training):,} training rows were taken for "
        "that. Its test rows stay as they are. A protocol with `refit: true` trains on them again before the test."
    )
