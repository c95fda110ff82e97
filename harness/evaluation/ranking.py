"""Ranks the whole catalogue for held-out queries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.evaluation.holdouts import Holdout
from harness.evaluation.metrics import own_metric, per_query_metrics
from harness.evaluation.names import CUTOFFS, VISITS
from recommenders.inputs import Histories, Queries, Ranking
from recommenders.layers.top import top_items
from recommenders.stages import Scorer

BATCH_SCORES = 2**23  # scores held at once


class DivergedError(ArithmeticError):
    """A loss or a score is NaN or infinite."""


@dataclass(frozen=True)
class Evaluation:
    users: Tensor
    top: Tensor  # (queries, 20), best first; -1 where fewer items can be shown
    per_query: dict[str, Tensor]
    revisits: Tensor | None

    @property
    def means(self) -> dict[str, float]:
        groups: dict[str, Tensor | slice] = {"": slice(None)}
        if self.revisits is not None:
            kinds = zip(VISITS, (self.revisits, ~self.revisits), strict=True)
            groups |= {f"{kind}/": chosen for kind, chosen in kinds if chosen.any()}
        return {
            prefix + name: float(values[chosen].mean())
            for prefix, chosen in groups.items()
            for name, values in self.per_query.items()
        }


def batches(count: int, width: int, size: int | None = None) -> Iterator[slice]:
    size = size or max(1, BATCH_SCORES // width)
    return (slice(start, start + size) for start in range(0, count, size))


def visible_scores(score: Scorer, queries: Queries, hidden: Histories | None, width: int) -> Tensor:
    """The model's scores, with minus infinity for what is hidden."""
    scores = score(queries)
    if scores.shape != (len(queries), width):
        raise ValueError(f"scores have the shape {tuple(scores.shape)}, not {(len(queries), width)}")
    if not torch.stack(torch.aminmax(scores)).isfinite().all():
        raise DivergedError("the model gave a score that is not finite")
    if hidden is not None:
        scores = scores.clone(memory_format=torch.contiguous_format)  # the model may still own the original
        scores[hidden.pairs()] = -math.inf
    return scores


@torch.no_grad()
def evaluate(score: Scorer, holdout: Holdout, batch_size: int | None = None, metric: str | None = None) -> Evaluation:
    """Every built-in metric, and ``metric`` if that is a user's own."""
    width, hidden, shape = holdout.item_count, holdout.hidden, (len(holdout.queries), max(CUTOFFS))
    # Made first, since small results kept between the batches' scores would fragment the heap by gigabytes.
    tops, hits = holdout.queries.users.new_empty(shape), holdout.queries.users.new_empty(shape, dtype=torch.bool)
    for batch in batches(len(holdout.queries), width, batch_size):
        scores = visible_scores(score, holdout.queries[batch], None if hidden is None else hidden[batch], width)
        tops[batch] = top = top_items(scores, max(CUTOFFS))
        hits[batch] = holdout.relevant[batch].dense(width, torch.bool).gather(1, top.clamp(min=0)) & (top >= 0)
    ranking = Ranking(tops, hits, holdout.relevant.lengths)
    per_query = per_query_metrics(ranking.hits, ranking.relevant_counts)
    if metric and metric not in per_query:
        per_query[metric] = own_metric(metric, ranking)
    revisits = None if holdout.revisits is None else holdout.revisits.cpu()
    on_cpu = {name: values.cpu() for name, values in per_query.items()}
    return Evaluation(holdout.queries.users.cpu(), ranking.items.cpu(), on_cpu, revisits)
