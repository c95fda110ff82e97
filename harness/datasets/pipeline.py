"""From raw events to a split dataset, by the rules of a scenario and a protocol. docs/data.md states them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from harness.datasets.cold_start import held_out_last
from harness.datasets.dataset import Dataset, Ids, Integers, Provenance, Rows, SearchData, fingerprint
from harness.datasets.leaks import ORDERED_SCENARIOS, future_problem, how_to_accept
from harness.datasets.numbering import number, renumber
from harness.datasets.parts import given_split, proportions, split_afresh
from harness.datasets.raw import Raw
from harness.datasets.readers.events import Events, as_ids
from harness.datasets.readers.values import Floats
from harness.datasets.selection import Selection, filtered, in_order
from harness.datasets.splits import CONTEXT
from harness.workspace.records.setups import DataInfo, Leak
from recommenders.errors import InputError

VERSION = 4  # raise it when the same files and options would give another dataset; it is part of the cache's key
QUERY_NOTICES = {
    "each-event": "Each is a query, after all of the user's earlier rows. A protocol's `queries` can change that.",
    "last": "The last is the query, after all of the user's earlier rows.",
    "together": "They are the answers to one query, so the task is not to predict the next item.",
}


def build(raw: Raw, info: DataInfo, seed: int, log: Provenance, accepted: Collection[Leak] = ()) -> Dataset:
    """Filter, number and split the events.

    Args:
        raw: The events as the files give them.
        info: What to build, with the protocol's definition. What the data shows, such as its fingerprint, is added.
        seed: Decides the split where that is random.
        log: Receives what was dropped and what was assumed.
        accepted: The leaks that the card accepts. Otherwise twins are dropped, and a split out of order is refused.
    """
    events, source, scenario, protocol = raw.events, raw.source, info.scenario, info.definition
    assert protocol is not None
    _require_inputs(raw, info)
    none = as_ids(np.arange(0))
    user_ids, (users, source_users, _) = number(
        events.users, source.users if source else none, as_ids(np.arange(events.shape[0]))
    )
    item_ids, (items, _) = number(events.items, as_ids(np.arange(events.shape[1])))
    chosen = in_order(events, users, items)
    if events.parts is None:
        chosen = filtered(chosen, events, protocol, info.name, log)
    else:
        chosen, parts = given_split(chosen, events, info, protocol, seed, log)

    leaks: list[Leak] = []
    source_rows, source_item_ids = None, none
    if source:
        source_rows, source_item_ids = _source_domain(source, source_users, chosen, item_ids, accepted, log)
        source_users = source_rows.users
        if log.twin_items and "twins" in accepted:
            leaks.append("twins")

    if events.parts is None:
        chosen, parts = split_afresh(chosen, events, source_users, info, protocol, seed, log)
        user_ids, (users, source_users) = renumber(user_ids, chosen.users, source_users)
        item_ids, (items,) = renumber(item_ids, chosen.items)
        source_rows = source_rows and replace(source_rows, users=source_users)
        chosen = Selection(chosen.rows, users, items)
    if protocol.split.by not in ("user-random", "items") and _sees_future(events, chosen, parts, info, accepted, log):
        leaks.append("future")
    if protocol.cold_start == "users":
        user_ids, users = held_out_last(user_ids, chosen.users, parts)
        order = np.argsort(users, kind="stable")
        chosen, parts = replace(chosen, users=users)[order], parts[order]
    if protocol.cold_start == "items":
        item_ids, items = held_out_last(item_ids, chosen.items, parts)
        chosen = replace(chosen, items=items)

    train, validation, test = (chosen[parts == part].as_rows(events) for part in range(3))
    if scenario == "cross-domain" and np.isin(train.users, np.concatenate([validation.users, test.users])).any():
        raise InputError("In a cross-domain split, a held-out user must have no target rows in the training file.")
    visible = SearchData(
        scenario=scenario,
        user_count=len(user_ids),
        item_count=len(item_ids),
        train=train,
        validation=validation,
        ids=Ids(user_ids, item_ids, source_item_ids),
        features={modality: features.of(item_ids) for modality, features in raw.features.items()},
        recipes={modality: features.recipe for modality, features in raw.features.items() if features.recipe},
        coordinates=_places(raw, chosen, parts, item_ids, log) if scenario == "poi" else None,
        source=source_rows,
        source_item_count=len(source_item_ids),
        context=chosen[parts == CONTEXT].as_rows(events) if CONTEXT in parts else None,
    ).asked_as(protocol, test)
    if scenario == "sequential" and any(rows.several_of_a_user for rows in (validation, test)):
        log.notices.append(f"Users have several held-out rows. {QUERY_NOTICES[protocol.queries]}")
    found: dict[str, object] = {
        "fingerprint": fingerprint(visible, test),
        "modalities": list(visible.features),
        "recipes": visible.recipes,
        "leaks": leaks,
    }
    found["given_split"] = None if events.parts is None else proportions(parts)
    return Dataset(info.model_copy(update=found), visible, test, log)


def _require_inputs(raw: Raw, info: DataInfo) -> None:
    if info.scenario == "poi" and raw.events.coordinates is None and raw.places is None:
        raise InputError(
            f"The poi scenario needs latitude and longitude columns or a card's `places`. {info.name} has none."
        )
    if info.scenario == "cross-domain" and raw.source is None:
        raise InputError(f"The cross-domain scenario needs a source domain, and {info.name} has none.")


def _source_domain(
    source: Events, users: Integers, target: Selection, item_ids: pa.Array, accepted: Collection[Leak], log: Provenance
) -> tuple[Rows, pa.Array]:
    """The source domain's rows and item ids, without the twins of target items unless those are accepted."""
    from harness.datasets.twins import find_twins  # it imports SciPy, which is slow

    ids, (items,) = number(source.items)
    chosen = in_order(source, users, items).without_repeats("repeated pair in the source domain", log)
    twins = find_twins(Rows(chosen.users, chosen.items), Rows(target.users, target.items), ids, item_ids)
    log.twin_items = int(twins.sum())
    if "twins" not in accepted:
        advice = f"Every source item stands in the target domain too. {how_to_accept('twins')}"
        chosen = chosen.keep(~twins[chosen.items], "twin item in the source domain", log, advice)
    ids, (items,) = renumber(ids, chosen.items)
    return replace(chosen, items=items).as_rows(source), ids


def _sees_future(
    events: Events, chosen: Selection, parts: Integers, info: DataInfo, accepted: Collection[Leak], log: Provenance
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


def _places(raw: Raw, chosen: Selection, parts: Integers, item_ids: pa.Array, log: Provenance) -> Floats:
    """Each venue's first coordinates, taken from a training row wherever it has one."""
    if raw.places:
        return raw.places.of(item_ids, np.float64)
    assert raw.events.coordinates is not None
    chosen = chosen[np.argsort(parts, kind="stable")]
    given = raw.events.coordinates[chosen.rows]
    places = given[np.unique(chosen.items, return_index=True)[1]]
    if moved := len(np.unique(chosen.items[(given != places[chosen.items]).any(axis=1)])):
        log.notices.append(f"{moved:,} of {len(item_ids):,} venues have several coordinates. Each keeps its first.")
    return places
