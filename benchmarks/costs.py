"""How long a model's epoch and validation pass take, on one CPU thread or on a GPU.

The harness's own loop does the work. A pass that outlasts its budget is timed on its first batches and scaled up.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch

from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import evaluate
from harness.training.epochs import StageRunner
from harness.training.models import Model
from harness.training.products import fastest_products
from harness.workspace.records.setups import Rules
from recommenders.stages import Pass, Stage, Step

WARMING_BATCHES = 10  # in which the optimisers make their state, and the heap grows

Timer = Callable[[Pass | Step], float]


@dataclass(frozen=True)
class Cost:
    seconds: float
    scaled: bool = False


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def part_timer(model: Model, stage: Stage, rules: Rules) -> Timer:
    """Runs one part of the stage's epoch, and gives its seconds."""
    runner = StageRunner(model, stage, rules)

    def run(part: Pass | Step) -> float:
        runner.stage, started = replace(stage, epoch=[part]), now()
        runner.run_epoch(lambda _: nullcontext())
        return now() - started

    return run


def batches_of(model: Model, part: Pass) -> Iterator[Any]:
    return iter(part.batches(model.data, part.batch_size))


def batch_count(model: Model, part: Pass) -> int:
    return sum(1 for _ in batches_of(model, part))


def over(part: Pass, batches: Iterable[Any]) -> Pass:
    return replace(part, batches=lambda *_: iter(batches))


def epoch_cost(model: Model, stage: Stage, rules: Rules, budget: float) -> Cost:
    run = part_timer(model, stage, rules)
    costs = [_pass_cost(model, one, run, budget) if isinstance(one, Pass) else Cost(run(one)) for one in stage.epoch]
    return Cost(sum(cost.seconds for cost in costs), any(cost.scaled for cost in costs))


def _pass_cost(model: Model, part: Pass, run: Timer, budget: float) -> Cost:
    def until_spent(moments: list[float]) -> Iterator[Any]:
        for batch in batches_of(model, part):
            moments.append(time.perf_counter())
            yield batch
            if time.perf_counter() - moments[0] > budget:
                return

    count = batch_count(model, part)
    run(over(part, islice(until_spent([]), WARMING_BATCHES)))
    moments: list[float] = []
    started = now()
    run(over(part, until_spent(moments)))
    return Cost(moments[0] - started + (now() - moments[0]) * count / len(moments), len(moments) < count)


@torch.no_grad()
def validation_cost(model: Model, holdout: Holdout, budget: float) -> Cost:
    def every(stride: int) -> Holdout:
        rows = slice(None, None, stride)
        hidden = None if holdout.hidden is None else holdout.hidden[rows]
        return Holdout(holdout.item_count, holdout.queries[rows], holdout.relevant[rows], hidden)

    def seconds_of(stride: int) -> float:
        part, started = every(stride), now()
        with fastest_products(model.data.device):
            evaluate(scorer, part)
        return (now() - started) * len(holdout.queries) / len(part.queries)

    started = now()
    with fastest_products(model.data.device):
        scorer = model.eval().scorer()
    shared = now() - started
    stride = math.ceil(seconds_of(max(1, len(holdout.queries) // 64)) / budget)
    return Cost(shared + seconds_of(stride), stride > 1)
