"""Which held-out rows are asked for."""

from collections.abc import Sequence

import numpy as np

from harness.datasets.dataset import Mask, Rows, SearchData
from harness.workspace.protocol import QueryKind


def query_kind(data: SearchData) -> QueryKind:
    return data.queries or ("each-event" if data.scenario == "poi" else "together")


def asked(data: SearchData, earlier: Sequence[Rows], held: Rows) -> Mask:
    """One of the ``held`` rows for each query: its answer or, if a user's rows are asked together, the last of them.

    The first event that a user ever has follows nothing, so it is no next item to predict.
    """
    chosen = np.ones(len(held), dtype=bool)
    if query_kind(data) != "each-event":
        chosen[:-1] = np.diff(held.users) != 0
    if query_kind(data) != "together" and data.scenario == "sequential":
        known = np.bincount(np.concatenate([part.users for part in earlier]), minlength=data.user_count) > 0
        chosen &= known[held.users] | (np.diff(held.users, prepend=-1) == 0)
    return chosen
