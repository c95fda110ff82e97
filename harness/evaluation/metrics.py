"""Ranking metrics, one value for each query."""

import torch
from torch import Tensor

from harness.metric_names import CUTOFFS, METRICS
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.inputs import Ranking


def per_query_metrics(hits: Tensor, relevant_counts: Tensor) -> dict[str, Tensor]:
    """From (queries, 20) flags that say which ranks hold a relevant item, and each query's number of those."""
    gains = hits.double()
    ranks = torch.arange(1, hits.shape[1] + 1, dtype=torch.float64, device=hits.device)
    discounts = 1 / torch.log2(ranks + 1)
    ideal = discounts.cumsum(0)
    values = {}
    for cutoff in CUTOFFS:
        top = gains[:, :cutoff]
        values[f"recall@{cutoff}"] = top.sum(1) / relevant_counts
        values[f"ndcg@{cutoff}"] = (top * discounts[:cutoff]).sum(1) / ideal[relevant_counts.clamp(max=cutoff) - 1]
        values[f"hr@{cutoff}"] = top.amax(1)
        values[f"mrr@{cutoff}"] = (top / ranks[:cutoff]).amax(1)
    return {name: values[name] for name in METRICS}


def own_metric(name: str, ranking: Ranking) -> Tensor:
    values = plugins.load("metric", name)(ranking)
    if not (isinstance(values, Tensor) and values.shape == (len(ranking.items),) and values.isfinite().all()):
        raise InputError(f"The metric {name} must give a tensor with one finite value for each query.")
    return values.double()


def check_metric(name: str) -> None:
    """Try a user's own on a query with a hit and one without, before anything trains."""
    if name not in METRICS:
        items = torch.arange(max(CUTOFFS)).repeat(2, 1)
        own_metric(name, Ranking(items, items == torch.tensor([[0], [-1]]), torch.tensor([1, 1])))
