"""Where an epoch's time goes, from PyTorch's profiler. It costs time and memory, so nothing else is measured here."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch.profiler import profile

from harness.training.costs import Timer, batch_count, batches_of, over, part_timer
from harness.training.models import Model
from harness.workspace.records.setups import Rules
from recommenders.stages import Pass, Stage, Step

PRODUCTS = {f"aten::{name}" for name in ("mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_")}
BATCHES, SLOW_BATCH_SECONDS = 3, 1


@dataclass
class Profile:
    seconds: float = 0.0
    gigaflops: float = 0.0  # of dense matrix products alone
    by_operation: Counter[str] = field(default_factory=Counter)  # seconds; Python's own are in none

    def record(self, run: Timer, part: Pass | Step, times: float = 1) -> None:
        """Add a part that the epoch does ``times`` over."""
        with profile(record_shapes=True) as recording:
            self.seconds += run(part) * times
        for event in recording.key_averages(group_by_input_shape=True):
            name = "products" if event.key in PRODUCTS else event.key.removeprefix("aten::")
            own = event.self_device_time_total if torch.cuda.is_initialized() else event.self_cpu_time_total
            self.by_operation[name] += own / 1e6 * times
            if event.key in PRODUCTS:
                left, right = [shape for shape in event.input_shapes if len(shape) > 1][-2:]
                self.gigaflops += 2 * math.prod(left) * right[-1] * event.count * times / 1e9


def grow_heap() -> None:
    """The profiler's records fragment the heap. If it had to grow, page faults would count as the operations' time."""
    blocks = [torch.ones(2**23) for _ in range(56)]  # just under what `keep_freed_memory` keeps
    blocks.clear()


def epoch_profile(model: Model, stage: Stage, rules: Rules) -> Profile:
    run, found = part_timer(model, stage, rules), Profile()
    grow_heap()
    for part in stage.epoch:
        if isinstance(part, Step):
            found.record(run, part)
            continue
        first = list(islice(batches_of(model, part), BATCHES))
        first = first[:1] if run(over(part, first[:1])) > SLOW_BATCH_SECONDS else first
        found.record(run, over(part, first), batch_count(model, part) / len(first))
    return found
