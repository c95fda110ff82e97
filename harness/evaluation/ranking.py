"""Ranks the whole catalogue for held-out queries."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.evaluation.holdouts import Holdout
from harness.evaluation.metrics import per_query_metrics
from harness.evaluation.names import CUTOFFS
from recommenders.layers.top import top_items
from recommenders.stages import Scorer

BATCH_SCORES = 2**23  # scores held at once


class DivergedError(ArithmeticError):
    """A loss or a score is NaN or infinite."""


@dataclass(frozen=True)
class Evaluation:
    users: Tensor
    per_query: dict[str, Tensor]

    @property
    def means(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.per_query.items()}


@torch.no_grad()
def evaluate(score: Scorer, holdout: Holdout, batch_size: int | None = None) -> Evaluation:
    width = holdout.item_count
    batch_size = batch_size or max(1, BATCH_SCORES // width)
    hits = []
    for start in range(0, len(holdout.queries), batch_size):
        batch = slice(start, start + batch_size)
        queries = holdout.queries[batch]
        scores = score(queries)
        if scores.shape != (len(queries), width):
            raise ValueError(f"scores have the shape {tuple(scores.shape)}, not {(len(queries), width)}")
        if not torch.stack(torch.aminmax(scores)).isfinite().all():
            raise DivergedError("the model gave a score that is not finite")
        if holdout.hidden is not None:
            scores = scores.clone(memory_format=torch.contiguous_format)  # the model may still own the original
            scores[holdout.hidden[batch].pairs()] = -math.inf
        top = top_items(scores, max(CUTOFFS))
        hits.append(holdout.relevant[batch].dense(width, torch.bool).gather(1, top.clamp(min=0)) & (top >= 0))
    per_query = per_query_metrics(torch.cat(hits), holdout.relevant.lengths)
    return Evaluation(holdout.queries.users.cpu(), {name: values.cpu() for name, values in per_query.items()})
