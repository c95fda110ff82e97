"""The events that a protocol keeps."""

from dataclasses import dataclass

import numpy as np

from harness.datasets import filters
from harness.datasets.dataset import Integers, Mask, Provenance, Rows
from harness.datasets.readers.events import Events
from harness.workspace.protocol import Protocol
from recommenders.errors import InputError


@dataclass(frozen=True)
class Selection:
    """The events that are still kept, with their user and item numbers."""

    rows: Integers  # each event's row number in the file
    users: Integers
    items: Integers

    def __getitem__(self, index: Integers | Mask) -> "Selection":
        return Selection(self.rows[index], self.users[index], self.items[index])

    def keep(self, mask: Mask, step: str, log: Provenance, advice: str = "") -> "Selection":
        if not mask.any():
            raise InputError(f"No rows are left: all {len(mask):,} were dropped as '{step}'. {advice}".strip())
        log.drop(step, len(mask) - int(mask.sum()))
        return self[mask]

    def without_repeats(self, step: str, log: Provenance) -> "Selection":
        return self.keep(filters.first_of_each_pair(self.users, self.items), step, log)

    def as_rows(self, events: Events) -> Rows:
        times = events.order[self.rows] if events.timed and events.order is not None else None
        return Rows(self.users, self.items, times, None if events.ratings is None else events.ratings[self.rows])


def in_order(events: Events, users: Integers, items: Integers) -> Selection:
    """By user, then by time. The sort is stable, so equal times keep file order."""
    rows = np.lexsort([users] if events.order is None else [events.order, users])
    return Selection(rows, users[rows], items[rows])


def filtered(chosen: Selection, events: Events, protocol: Protocol, dataset: str, log: Provenance) -> Selection:
    """By rating, then without repeats, and then down to the core."""
    chosen, core = _well_rated(chosen, events, protocol, dataset, log), protocol.core
    if not protocol.keep_repeats:
        chosen = chosen.without_repeats("repeated pair", log)
    if core.users == core.items == 1:
        return chosen
    advice = f"That filter keeps only users with at least {core.users} rows, and items with at least {core.items}."
    if core.one_pass:
        kept = filters.one_pass_core(chosen.users, chosen.items, core)
        return chosen.keep(kept, "outside the one-pass filter", log, advice)
    size = core.users if core.users == core.items else f"({core.users}, {core.items})"
    return chosen.keep(filters.true_core(chosen.users, chosen.items, core), f"outside the {size}-core", log, advice)


def _well_rated(chosen: Selection, events: Events, protocol: Protocol, dataset: str, log: Provenance) -> Selection:
    ratings, least, most = events.ratings, protocol.min_rating, protocol.max_rating
    if least is None:
        return chosen
    rule = f"of {least:g} out of {most:g}" if least == most else f"of at least {least:g}"
    advice = "That is the min_rating of the protocol, or else of the card. --protocol standard sets none."
    if ratings is None or (most is not None and ratings.max() > most):
        found = "has no ratings" if ratings is None else f"has ratings up to {ratings.max():g}"
        raise InputError(f"The protocol {protocol.name} keeps ratings {rule}, and this {dataset} {found}. {advice}")
    step = f"rating is not {least:g}" if least == most else f"rating is below {least:g}"
    return chosen.keep(ratings[chosen.rows] >= least, step, log, advice)
