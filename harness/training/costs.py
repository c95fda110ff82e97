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

from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import Holdout
from harness.evaluation.ranking import evaluate
from harness.training.epochs import StageRunner
from harness.training.models import Model
from harness.training.precision import products_in
from harness.training.runs import start_training, untrained_model
from harness.training.sharing import settings_behind
from harness.workspace.records.runs import Epoch, Run
from harness.workspace.records.setups import Rules
from recommenders.stages import After, OnLoss, OnValidation, Pass, Scorer, Stage, Step, Trainer

WARMING_BATCHES = 10  # in which the optimisers make their state, and the heap grows
TIMED_VARIANTS = 3  # of a run's ways to score

Timer = Callable[[Pass | Step | Trainer], float]


@dataclass(frozen=True)
class Cost:
    seconds: float
    scaled: bool = False
    movement: float = 0  # of an epoch: its updates times their learning rate, which is how far it moves the weights


@dataclass(frozen=True)
class StageCost:
    name: str
    stop: OnValidation | OnLoss | After
    epoch: Cost
    check_seconds: float
    shared_by: set[str] | None  # if trials can share it: the settings in which they must agree
    has_gradients: bool = True


@dataclass(frozen=True)
class RunCost:
    build_seconds: float
    stages: list[StageCost]
    variant_seconds: list[float]  # of a validation pass, under some of its ways to score
    variants: int  # how many ways it has


def now() -> float:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    return time.perf_counter()


def part_timer(model: Model, stage: Stage, rules: Rules) -> Timer:
    """Runs one part of the stage's epoch, and gives its seconds."""
    runner = StageRunner(model, stage, rules)

    def run(part: Pass | Step | Trainer) -> float:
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
    return Cost(
        sum(cost.seconds for cost in costs), any(one.scaled for one in costs), max(one.movement for one in costs)
    )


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
    seconds = moments[0] - started + (now() - moments[0]) * count / len(moments)
    return Cost(seconds, len(moments) < count, count * max(objective.lr for objective in part.objectives))


@torch.no_grad()
def validation_cost(model: Model, holdout: Holdout, budget: float, own: Callable[[], Scorer] | None = None) -> Cost:
    def every(stride: int) -> Holdout:
        rows = slice(None, None, stride)
        hidden = None if holdout.hidden is None else holdout.hidden[rows]
        return Holdout(holdout.item_count, holdout.queries[rows], holdout.relevant[rows], hidden)

    def seconds_of(stride: int) -> float:
        part, started = every(stride), now()
        evaluate(scorer, part)
        return (now() - started) * len(holdout.queries) / len(part.queries)

    model.eval()
    with products_in("float32", model.data.device):
        started = now()
        scorer = (own or model.scorer)()
        shared = now() - started
        stride = math.ceil(seconds_of(max(1, len(holdout.queries) // 64)) / budget)
        return Cost(shared + seconds_of(stride), stride > 1)


def run_cost(run: Run, data: SearchData, device: torch.device, budget: float) -> RunCost:
    """Times each part of ``run`` for about ``budget`` seconds. A step without batches is run whole, once."""
    torch.optim.SGD([torch.zeros(1)])  # a process's first optimiser takes seconds to import, which no later run pays
    started = now()
    training = start_training(run, data, device)
    build_seconds = now() - started
    model, stages, holdout, rules = training.model, training.stages, training.validation, training.rules
    del training  # and with it, its optimisers

    costs = []
    for position, stage in enumerate(stages):
        epoch, is_last = epoch_cost(model, stage, rules, budget), stage is stages[-1]
        check = 0.0
        if isinstance(stage.stop, OnValidation):
            check = validation_cost(model, holdout, budget, stage.stop.scorer).seconds
        elif is_last:
            check = validation_cost(model, holdout, budget).seconds
        shared_by = None if is_last or stage.product is None else settings_behind(model, position)
        has_gradients = not all(isinstance(part, Step) for part in stage.epoch)
        costs.append(StageCost(stage.name, stage.stop, epoch, check, shared_by, has_gradients))

    variant_seconds = []
    for variant in run.variants[:: -math.ceil(len(run.variants) / TIMED_VARIANTS) or 1]:
        rebuilt = untrained_model(run, run.config | variant, data, device)
        rebuilt.load_state_dict(model.state_dict())
        variant_seconds.append(validation_cost(rebuilt, holdout, budget).seconds)
    return RunCost(build_seconds, costs, variant_seconds, len(run.variants))


def curve_within(run: Run, data: SearchData, device: torch.device, budget: float) -> list[Epoch]:
    """Trains ``run`` to its end, or for ``budget`` seconds."""
    deadline, training = now() + budget, start_training(run, data, device)
    while not training.done and now() < deadline:
        training.advance()
    return training.curve
