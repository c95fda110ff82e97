"""A replay tells a change that alters a run from one that does not."""

import math

import pytest

from harness.execution.jobs import Job, Trained
from harness.execution.runner import JobRunner
from harness.experiments.setups import resolve_run
from harness.requests import DataRequest
from harness.training.replaying import departure
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Rules
from harness.workspace.stores import Store
from recommenders.registry import model_class
from tests.helpers import CPU


def recorded(folder, model):
    """A run of the model, and a function that replays it."""
    settings = model_class(model).small_settings
    resolved = resolve_run(Workspace(folder), model, DataRequest("demo"), Rules(max_epochs=4), settings)
    run, data = Run(setup=resolved.setup, config=resolved.config.model_dump(mode="json"), seed=0), resolved.dataset
    job = Job(run=run, store=str(folder), place="run", keep_weights=False, share_stages=True)
    runner = JobRunner(job, data.visible, CPU)
    while not run.finished:
        event = runner.step()
        if isinstance(event, Trained):
            event.extend(run)
    return run, lambda deadline=0: departure(run, data.visible, CPU, Store(str(folder)), deadline)


def test_rounding_is_no_departure_and_a_slightly_other_rate_is(tmp_path):
    run, replay = recorded(tmp_path, "bpr-mf")
    run.config["lr"] *= 1 + 1e-6
    assert replay(math.inf) is None
    run.config["lr"] *= 1.02
    assert "now has" in replay(math.inf)


def test_a_late_epoch_is_compared_if_there_is_time(tmp_path):
    run, replay = recorded(tmp_path, "bpr-mf")
    run.curve[-1].figures["train_loss"] *= 1.01
    assert replay() is None
    assert replay(math.inf) == "its epoch 4 now has another loss"


@pytest.mark.parametrize("final_stage", [False, True])
def test_every_stage_is_replayed_even_without_time(tmp_path, final_stage):
    run, replay = recorded(tmp_path, "ddrm")
    assert replay() is None
    first = next(epoch for epoch in run.curve if epoch.final_stage == final_stage)
    first.figures = {name: 1.01 * value for name, value in first.figures.items()}
    assert replay() == "its epoch 1 now has another loss"
