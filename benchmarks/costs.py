"""What a model's epoch and validation pass cost, on one CPU thread or on a GPU.

The harness's own loop does the work. A pass that outlasts its budget is timed on its first batches and scaled up.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import torch
from torch.profiler import profile

from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import evaluate
from harness.training.epochs import StageRunner
from harness.training.models import Model
from harness.workspace.records import Rules
from recommenders.stages import Pass, Stage, Step

PRODUCTS = {f"aten::{name}" for name in ("mm", "addmm", "addmm_", "bmm", "baddbmm")}
PROFILED_BATCHES = 3


@dataclass
class Cost:
    seconds: float = 0.0
    scaled: bool = False
    gigaflops: float = 0.0  # of dense matrix products alone
    by_operation: Counter[str] = field(default_factory=Counter)  # seconds; Python's own are in none

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.seconds + other.seconds,
            self.scaled or other.scaled,
            self.gigaflops + other.gigaflops,
            self.by_operation + other.by_operation,
        )


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def profiled(work: Callable[[], object], times: float, cost: Cost) -> Cost:
    """The cost with its breakdown, from work that it does ``times`` over."""
    with profile(record_shapes=True) as recording:
        started = now()
        work()
        seconds = now() - started
    for event in recording.key_averages(group_by_input_shape=True):
        name = "products" if event.key in PRODUCTS else event.key.removeprefix("aten::")
        own = event.self_device_time_total if torch.cuda.is_initialized() else event.self_cpu_time_total
        cost.by_operation[name] += own / 1e6 / seconds * cost.seconds
        if event.key in PRODUCTS:
            left, right = [shape for shape in event.input_shapes if len(shape) > 1][-2:]
            cost.gigaflops += 2 * math.prod(left) * right[-1] * event.count * times / 1e9
    return cost


def epoch_cost(model: Model, stage: Stage, rules: Rules, budget: float) -> Cost:
    runner = StageRunner(model, stage, rules)

    def run(part: Pass | Step) -> None:
        runner.stage = replace(stage, epoch=[part])
        runner.run_epoch(lambda _: nullcontext())

    costs = (
        _pass_cost(model, one, run, budget) if isinstance(one, Pass) else _step_cost(one, run) for one in stage.epoch
    )
    return sum(costs, Cost())


def _step_cost(step: Step, run: Callable[[Step], None]) -> Cost:
    cost, seconds = Cost(seconds=1.0), []

    def timed() -> None:
        started = now()
        run(step)
        seconds.append(now() - started)

    profiled(timed, 1, cost)  # a step may not be repeatable, so the profiler's small cost is in its time
    shares = Counter({name: share * seconds[0] for name, share in cost.by_operation.items()})
    return replace(cost, seconds=seconds[0], by_operation=shares)


def _pass_cost(model: Model, part: Pass, run: Callable[[Pass], None], budget: float) -> Cost:
    def on(batches: Iterator[Any]) -> None:
        run(replace(part, batches=lambda *_: batches))

    count = sum(1 for _ in part.batches(model.data, part.batch_size))
    first = list(islice(part.batches(model.data, part.batch_size), PROFILED_BATCHES))
    started = now()
    on(iter(first[:1]))  # the optimisers make their state
    first = first[:1] if now() - started > budget / PROFILED_BATCHES else first
    moments = []

    def until_spent() -> Iterator[Any]:
        for batch in part.batches(model.data, part.batch_size):
            moments.append(time.perf_counter())
            yield batch
            if time.perf_counter() - moments[0] > budget:
                return

    started = now()
    on(until_spent())
    seconds = moments[0] - started + (now() - moments[0]) * count / len(moments)
    return profiled(lambda: on(iter(first)), count / len(first), Cost(seconds, len(moments) < count))


@torch.no_grad()
def validation_cost(model: Model, holdout: Holdout, budget: float) -> Cost:
    def every(stride: int) -> Holdout:
        rows = slice(None, None, stride)
        hidden = None if holdout.hidden is None else holdout.hidden[rows]
        return Holdout(holdout.item_count, holdout.queries[rows], holdout.relevant[rows], hidden)

    def seconds_of(stride: int) -> float:
        part, started = every(stride), now()
        evaluate(scorer, part)
        return (now() - started) * len(holdout.queries) / len(part.queries)

    started = now()
    scorer = model.eval().scorer()
    shared = now() - started
    stride = math.ceil(seconds_of(max(1, len(holdout.queries) // 64)) / budget)
    return Cost(shared + seconds_of(stride), stride > 1)
