"""The metrics' names. Reading them needs no torch."""

import re
from collections.abc import Iterable

from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import fold, match_name

CUTOFFS = (5, 10, 20)  # these are always computed
DEPTH = max(CUTOFFS)  # the length of the lists that a final stores
LARGEST_CUTOFF = 1000
MEASURES = ("recall", "ndcg", "hr", "mrr")
METRICS = tuple(f"{measure}@{cutoff}" for measure in MEASURES for cutoff in CUTOFFS)
VISITS = ("revisit", "first-visit")  # check-ins are also averaged apart, under names like revisit/recall@20


def metrics_at(cutoffs: Iterable[int]) -> list[str]:
    """The metrics that are always computed, and those at these further cut-offs."""
    return list(dict.fromkeys([*METRICS, *(f"{measure}@{cutoff}" for measure in MEASURES for cutoff in cutoffs)]))


def built_in_metric(name: str) -> tuple[str, int] | None:
    """The measure and the cut-off of a name such as ndcg@50. None if it is no built-in metric's."""
    found = re.fullmatch(rf"({'|'.join(MEASURES)})@([0-9]{{1,9}})", fold(name))
    return (found[1], int(found[2])) if found else None


def metric_name(typed: str) -> str:
    if typed.casefold() in MEASURES:
        raise InputError(f"The metric '{typed}' needs a cut-off, as in {typed.casefold()}@20.")
    if found := built_in_metric(typed):
        measure, cutoff = found
        if not 1 <= cutoff <= LARGEST_CUTOFF:
            raise InputError(f"A cut-off lies between 1 and {LARGEST_CUTOFF:,}, and that of '{typed}' does not.")
        return f"{measure}@{cutoff}"
    return plugins.own_name("metric", typed) or match_name(typed, METRICS, "metric")
