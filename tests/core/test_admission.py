"""Which runs start together, and what becomes of one that runs out of memory. The tests play Tune's part."""

import itertools

import numpy as np
import pytest
import torch

from harness.execution.admission import WORKER_BYTES
from harness.execution.jobs import Failed, Job, Lost
from harness.execution.queue import RunQueue
from harness.execution.ray.tuning import TuneLoop
from harness.execution.runner import JobRunner
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from recommenders.memory import can_never_fit, is_out_of_memory, require_memory
from tests.core.test_sweep_queue import destination, sweep_for
from tests.helpers import CPU, demo

NAMES = map(str, itertools.count())
NO_MEMORY = Failed(cause="OutOfMemoryError", out_of_memory=True)


def loop_for(folder, widths, room=None):
    """DiffRec needs about 12,800 bytes for each unit of width on the demo data."""
    sweep = sweep_for(Workspace(folder), model="diffrec")
    queue, loop = RunQueue(destination(sweep)), TuneLoop(lambda _, entry: {"trial": entry.run.trial}, room)
    for number, width in enumerate(widths):
        run = Run(setup=sweep.record.setup, config={"hidden": width}, seed=0, trial=number)
        queue.want(sweep.trial(number), run, lambda: demo("cf").visible)
    loop.queues.append(queue)
    return loop


def started(loop, free=9):
    """The trials that start on so many free workers."""
    return [config["trial"] for _ in range(free) if (config := loop.start_job(next(NAMES)))]


def end(loop, trial, event):
    (name,) = (name for name, (_, entry) in loop.jobs.items() if entry.run.trial == trial)
    queue, entry = loop.jobs.pop(name)
    queue.receive(entry, event)
    queue.record(entry)
    return entry.run


def test_a_run_waits_until_it_fits_beside_the_others_and_is_not_overtaken(tmp_path):
    loop = loop_for(tmp_path, [50_000, 8, 50_000, 8, 10**7], room=3 * WORKER_BYTES + 10**9)
    assert started(loop) == [0, 1]
    end(loop, 0, Failed(cause="over"))
    assert started(loop) == [2, 3]
    for trial in (1, 2, 3):
        end(loop, trial, Failed(cause="over"))
    assert started(loop) == [4]  # it cannot fit, and its own check will say so


def test_a_run_that_lacks_memory_among_others_goes_on_alone_and_then_waits_for_the_next_command(tmp_path):
    loop = loop_for(tmp_path, [8, 8])
    assert started(loop) == [0, 1]
    assert end(loop, 0, NO_MEMORY).state == "interrupted"
    assert started(loop) == []
    assert end(loop, 1, NO_MEMORY).state == "interrupted"  # its neighbour has gone, but was there
    assert started(loop) == [0]
    assert end(loop, 0, NO_MEMORY).awaits_memory
    assert started(loop) == [1]


def test_a_run_whose_worker_is_killed_twice_has_its_last_try_alone(tmp_path):
    loop = loop_for(tmp_path, [8, 8])
    assert started(loop) == [0, 1]
    end(loop, 0, Lost())
    assert started(loop) == [0]
    end(loop, 0, Lost())
    assert started(loop) == []
    end(loop, 1, Failed(cause="over"))
    assert started(loop) == [0]


@pytest.mark.parametrize(
    ("attempt", "expected"),
    [
        (lambda: torch.empty(10**15), True),
        (lambda: bytearray(10**15), True),
        (lambda: require_memory(10**15, CPU, "It"), True),
        (lambda: torch.ones(2) @ torch.ones(3), False),
    ],
)
def test_a_lack_of_memory_is_told_from_other_errors(attempt, expected):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        attempt()
    assert is_out_of_memory(raised.value) == expected


@pytest.mark.parametrize(
    ("attempt", "hopeless"),
    [
        (lambda: torch.empty(10**15), True),
        (lambda: np.empty(10**15), True),
        (lambda: require_memory(10**15, CPU, "It"), True),
        (lambda: require_memory(10**8, CPU, "It", room=10**7), False),
    ],
)
def test_a_need_beyond_the_device_is_told_from_a_shortage(attempt, hopeless):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        attempt()
    assert can_never_fit(raised.value, CPU) == hopeless


@pytest.mark.parametrize("modes", [(True, True), (False, True), (True, False)])
def test_a_run_is_recorded_as_repeatable_only_if_all_of_it_was(modes, tmp_path):
    setup = sweep_for(Workspace(tmp_path), model="bpr-mf").record.setup
    run, seen = Run(setup=setup, config={}, seed=0), []
    for mode in modes:
        job = Job(run=run, store=str(tmp_path), place="run", keep_weights=False, repeatable=mode)
        runner = JobRunner(job, demo("cf").visible, CPU)
        runner.training.model.register_state_dict_pre_hook(
            lambda *_: seen.append(torch.are_deterministic_algorithms_enabled())
        )
        runner.step().extend(run)
    assert tuple(seen) == modes
    assert run.repeatable == all(modes)
    assert not torch.are_deterministic_algorithms_enabled()
