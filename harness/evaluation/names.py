"""The metrics' names. Reading them needs no torch."""

from recommenders.errors import InputError
from recommenders.names import match_name

CUTOFFS = (5, 10, 20)
MEASURES = ("recall", "ndcg", "hr", "mrr")
METRICS = tuple(f"{measure}@{cutoff}" for measure in MEASURES for cutoff in CUTOFFS)


def metric_name(typed: str) -> str:
    if typed.casefold() in MEASURES:
        raise InputError(f"The metric '{typed}' needs a cut-off, as in {typed.casefold()}@20.")
    return match_name(typed, METRICS, "metric")
