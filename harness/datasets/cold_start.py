"""Splits that hold out whole users or whole items.

Those that are held out are numbered last, validation before test. So a model's tables can end where they begin, and a
model that looks one of them up fails, and never answers with an untrained vector.
"""

import numpy as np
import pyarrow as pa

from harness.datasets import splits
from harness.datasets.dataset import Integers, Provenance
from harness.datasets.leaks import ORDERED_SCENARIOS
from harness.datasets.selection import Selection
from harness.datasets.splits import CONTEXT, TEST, TRAIN, VALIDATION
from harness.workspace.protocol import ColdStart, SplitRule
from harness.workspace.records.setups import DataInfo
from recommenders.errors import InputError


def split_cold(
    chosen: Selection, kind: ColdStart, rule: SplitRule, info: DataInfo, seed: int, log: Provenance
) -> tuple[Selection, Integers]:
    """The rows that stay, and the part of each."""
    owners, others = (chosen.users, chosen.items) if kind == "users" else (chosen.items, chosen.users)
    distinct = np.unique(owners)
    if len(distinct) < splits.FEWEST_TO_SPLIT:
        raise InputError(f"{info.name} has {len(distinct)} {kind}, too few to split.")
    log.split_seed = seed
    parts = splits.whole(owners, distinct, rule, np.random.default_rng(seed))
    if info.scenario not in ORDERED_SCENARIOS:  # a row that is new on both sides gives a model nothing to go by
        known = np.bincount(others, parts == TRAIN)[others] > 0
        log.drop(f"{'item' if kind == 'users' else 'user'} is not in training", int((~known).sum()))
        chosen, parts = chosen[known], parts[known]
    if kind == "users":
        parts[(parts != TRAIN) & splits.folded_in(chosen.users, rule)] = CONTEXT
    return chosen, parts


def holds_out_whole(chosen: Selection, parts: Integers, kind: ColdStart) -> bool:
    """Whether a given split has each user or item in one part, and context rows for just the held-out users."""
    owners = chosen.users if kind == "users" else chosen.items
    context, train, validation, test = (
        np.bincount(owners, parts == part) > 0 for part in (CONTEXT, TRAIN, VALIDATION, TEST)
    )
    held = validation | test
    if not validation.any() or (validation & test).any() or (train & (held | context)).any():
        return False
    return bool(context[held].all()) if kind == "users" else not context.any()


def held_out_last(ids: pa.Array, owners: Integers, parts: Integers) -> tuple[pa.Array, Integers]:
    """The ids in their new order, and ``owners`` by their new numbers. A user with context alone comes very last."""
    groups = np.zeros(len(ids), dtype=np.int64)
    groups[owners[parts == CONTEXT]] = TEST + 1
    groups[owners[parts > TRAIN]] = parts[parts > TRAIN]
    order = np.argsort(groups, kind="stable")
    return ids.take(order), np.argsort(order)[owners]
