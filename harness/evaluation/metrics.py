"""Ranking metrics, one value for each query."""

from collections.abc import Iterable

import torch
from torch import Tensor

from harness.metric_names import DEPTH, LARGEST_CUTOFF, built_in_metric
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.inputs import Ranking


def depth_needed(metrics: Iterable[str]) -> int:
    """How long the lists must be for these metrics. It is never less than DEPTH."""
    return max([DEPTH, *map(_cutoff, metrics)])


def per_query_metric(name: str, ranking: Ranking) -> Tensor:
    """``ranking`` must have at least the depth that the metric needs."""
    cutoff, relevant_counts = _cutoff(name), ranking.relevant_counts
    if not (built_in := built_in_metric(name)):
        return _own_metric(name, Ranking(ranking.items[:, :cutoff], ranking.hits[:, :cutoff], relevant_counts))
    gains = ranking.hits[:, :cutoff].double()
    ranks = torch.arange(1, cutoff + 1, dtype=torch.float64, device=gains.device)
    match built_in[0]:
        case "recall":
            return gains.sum(1) / relevant_counts
        case "ndcg":
            discounts = 1 / torch.log2(ranks + 1)
            return (gains * discounts).sum(1) / discounts.cumsum(0)[relevant_counts.clamp(max=cutoff) - 1]
        case "hr":
            return gains.amax(1)
        case _:
            return (gains / ranks).amax(1)


def check_metric(name: str) -> None:
    """Try it on a query with a hit and one without, so that a user's own fails before anything trains."""
    items = torch.arange(depth_needed([name])).repeat(2, 1)
    per_query_metric(name, Ranking(items, items == torch.tensor([[0], [-1]]), torch.tensor([1, 1])))


def _cutoff(name: str) -> int:
    if built_in := built_in_metric(name):
        return built_in[1]
    cutoff = getattr(plugins.load("metric", name), "cutoff", DEPTH)
    if not (isinstance(cutoff, int) and 1 <= cutoff <= LARGEST_CUTOFF):
        raise InputError(f"The cutoff of the metric {name} must be a whole number from 1 to {LARGEST_CUTOFF:,}.")
    return cutoff


def _own_metric(name: str, ranking: Ranking) -> Tensor:
    values = plugins.load("metric", name)(ranking)
    if not (isinstance(values, Tensor) and values.shape == (len(ranking.items),) and values.isfinite().all()):
        raise InputError(f"The metric {name} must give a tensor with one finite value for each query.")
    return values.double()
