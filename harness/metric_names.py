"""The metrics' names. Reading them needs no torch."""

from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import find_name, match_name

CUTOFFS = (5, 10, 20)
MEASURES = ("recall", "ndcg", "hr", "mrr")
METRICS = tuple(f"{measure}@{cutoff}" for measure in MEASURES for cutoff in CUTOFFS)
VISITS = ("revisit", "first-visit")  # check-ins are also averaged apart, under names like revisit/recall@20


def metric_name(typed: str) -> str:
    if typed.casefold() in MEASURES:
        raise InputError(f"The metric '{typed}' needs a cut-off, as in {typed.casefold()}@20.")
    return find_name(typed, METRICS) or plugins.own_name("metric", typed) or match_name(typed, METRICS, "metric")
