"""Ranks the whole catalogue for held-out queries."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from harness.evaluation.holdouts import Holdout
from harness.evaluation.metrics import depth_needed, per_query_metric
from harness.evaluation.progress import Progress
from harness.heartbeat import beat
from harness.metric_names import VISITS, metrics_at
from recommenders.inputs import Histories, Queries, Ranking
from recommenders.layers.top import top_items
from recommenders.stages import Scorer

# Scores held at once. Every batch ends with a wait for the device, so a GPU takes larger ones.
CPU_BATCH_SCORES, GPU_BATCH_SCORES = 2**23, 2**26


class DivergedError(ArithmeticError):
    """Training has gone wrong, as when a loss or a score is NaN or infinite."""


class CollapsedError(DivergedError):
    """A model gives every item the same score, so that its lists are drawn by lot."""

    def __init__(self, message: str = "the scores have collapsed: all items have the same score") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Evaluation:
    users: Tensor
    top: Tensor  # (queries, 20 or more), best first; -1 where fewer items can be shown
    per_query: dict[str, Tensor]
    revisits: Tensor | None
    all_scores_equal: bool  # for every query, before anything was hidden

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


class Ranked(NamedTuple):
    top: Tensor  # (queries, count), best first; -1 where fewer items can be shown
    scores: Tensor  # of those items
    all_scores_equal: bool


def queries_per_batch(item_count: int, device: torch.device) -> int:
    return max(1, (CPU_BATCH_SCORES if device.type == "cpu" else GPU_BATCH_SCORES) // item_count)


def best_items(scores: Tensor, count: int, queries: Queries) -> Tensor:
    """Each query breaks ties in an order of its own, which is the same for every model, seed and outside tool."""
    return top_items(scores, count, queries.users + (queries.histories.lengths << 32))


def rank(
    score: Scorer,
    queries: Queries,
    hidden: Histories | None,
    item_count: int,
    count: int,
    candidates: Tensor | None = None,
) -> Ranked:
    """Score one batch of queries, and list the ``count`` best of each one's ``candidates`` that are not ``hidden``."""
    scores = score(queries)
    if scores.shape != (len(queries), item_count):
        raise ValueError(f"scores have the shape {tuple(scores.shape)}, not {(len(queries), item_count)}")
    if not torch.stack(torch.aminmax(scores)).isfinite().all():
        raise DivergedError("the model gave a score that is not finite")
    all_equal = all(bool((rows == rows[:, :1]).all()) for rows in (scores[:1], scores))  # one row mostly settles it
    if candidates is not None:
        scores = scores.masked_fill(~candidates, -math.inf)
    scores = scores.contiguous()  # rows that share their memory, as popularity's do, get their own
    with nullcontext() if hidden is None else _hiding(scores, hidden):
        top = best_items(scores, count, queries)
        return Ranked(top, scores.gather(1, top.clamp(min=0)), all_equal)


@contextmanager
def _hiding(scores: Tensor, hidden: Histories) -> Iterator[None]:
    """Within the block, the ``hidden`` items score minus infinity.

    The model may still own the ``scores``, so they are put back afterwards. That is much quicker than a copy of all.
    """
    rows, items = hidden.pairs()
    with torch.inference_mode():  # in which any tensor may be written to, however the model has made it
        flat, places = scores.view(-1), rows * scores.shape[1] + items
        kept = flat.index_select(0, places)
        flat.index_fill_(0, places, -math.inf)
    try:
        yield
    finally:
        with torch.inference_mode():
            flat.index_copy_(0, places, kept)


@torch.no_grad()
def top_lists(score: Scorer, holdout: Holdout, depth: int, batch_size: int | None = None) -> tuple[Tensor, bool]:
    """The ``depth`` best items of every query, and whether all scores were equal."""
    width, hidden = holdout.item_count, holdout.hidden
    # Made first, since small results kept between the batches' scores would fragment the heap by gigabytes.
    tops, all_equal = holdout.queries.users.new_empty(len(holdout.queries), depth), True
    progress = Progress(len(tops))
    for rows, queries in holdout.batches(batch_size or queries_per_batch(width, tops.device)):
        top, _, equal = rank(score, queries, None if hidden is None else hidden[rows], width, depth, holdout.candidates)
        tops[rows], all_equal = top, all_equal and equal
        beat()
        progress.add(len(queries))
    return tops, all_equal


@torch.no_grad()
def evaluate_lists(tops: Tensor, holdout: Holdout, metrics: Iterable[str], all_equal: bool = False) -> Evaluation:
    """The ``metrics`` of one list for each query, whoever made the lists."""
    ranking = Ranking(tops, listed_among(tops, holdout.relevant, holdout.item_count), holdout.relevant.lengths)
    per_query = {name: per_query_metric(name, ranking).cpu() for name in metrics}
    revisits = None if holdout.revisits is None else holdout.revisits.cpu()
    return Evaluation(holdout.queries.users.cpu(), tops.cpu(), per_query, revisits, all_equal)


def evaluate(score: Scorer, holdout: Holdout, batch_size: int | None = None, metric: str | None = None) -> Evaluation:
    """The metrics that are always computed, those at the protocol's cut-offs, and ``metric``."""
    metrics = dict.fromkeys([*metrics_at(holdout.cutoffs), *([metric] if metric else [])])
    tops, all_equal = top_lists(score, holdout, depth_needed(metrics), batch_size)
    return evaluate_lists(tops, holdout, metrics, all_equal)


def listed_among(tops: Tensor, items: Histories, item_count: int) -> Tensor:
    """For each place of each list, whether it holds one of that row's ``items``."""
    found, size = torch.empty_like(tops, dtype=torch.bool), queries_per_batch(item_count, tops.device)
    for start in range(0, len(tops), size):
        rows = slice(start, start + size)
        found[rows] = items[rows].dense(item_count, torch.bool).gather(1, tops[rows].clamp(min=0)) & (tops[rows] >= 0)
    return found
