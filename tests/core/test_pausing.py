"""Pausing, spaced checks and budgets of time. As in test_sweep_queue.py, the tests play the workers' part."""

import math

import pytest

from harness.execution.jobs import Lost, Paused, Trained, WantsStage
from harness.execution.runner import JobRunner
from harness.experiments.finals import FinalQueue
from harness.reporting.effort import Effort
from harness.requests import FinalRequest, Machine, RuleRequest
from harness.search.forecasts import forecasts
from harness.search.trials import Trial
from harness.training.loop import Training
from harness.workspace.folders import CHECKPOINT
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Epoch, ranked
from harness.workspace.records.setups import Rules
from recommenders.stages import OnValidation
from tests.commands.driving import numbers
from tests.core.scripted import HOLDOUT, Scripted
from tests.core.test_sweep_queue import destination, over, queue_for, start, tell
from tests.helpers import CPU, demo

EPOCHS = 100


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def pausing(workspace, widths, trials=30, reference=False, **search):
    axes = f"{{hidden: {list(widths)}}}\nreference: {reference}"
    return over(
        workspace, axes, trials, {"pruner": "pause", "grace": 10} | search, rules=RuleRequest(max_epochs=EPOCHS)
    )


def work(queue, curve, jobs=math.inf, lost=()):
    """Run the queue's jobs at a second an epoch, and close it if they end. Returns each job's width and last epoch.

    ``curve`` maps a width and an epoch to a score. The trials whose widths are in ``lost`` find no checkpoint.
    """
    done = []
    while len(done) < jobs and not queue.out_of_time() and (entry := start(queue)):
        width, going = entry.run.config["hidden"], True
        number = 0 if width in lost else entry.run.epochs
        while going and not queue.out_of_time():
            if entry.pausing:
                with queue.store.writing(f"{queue.job(entry, Machine()).place}/{CHECKPOINT}") as path:
                    path.parent.mkdir(exist_ok=True)
                    path.write_bytes(bytes(1000))
                going = tell(queue, entry, Paused(checkpoint_bytes=1000))
            else:
                number += 1
                going = tell(queue, entry, Trained(position=number - 1, epochs=[epoch(number, curve(width, number))]))
        done.append((width, number))
    if len(done) < jobs:
        for entry in queue.running:
            entry.run.state = "interrupted"
            queue.save(entry)
        queue.close()
    for chore in queue._tidying:
        chore.result()
    return done


def epoch(number, score):
    return Epoch(
        stage="train", final_stage=True, number=number, figures={}, validation={"ndcg@20": score}, seconds=1,
        validation_seconds=0, ended_at=number, stop="max-epochs" if number == EPOCHS else None,
    )  # fmt: skip


def saturating(width, number):
    """Narrower is better, at every epoch."""
    return (1 - 0.5**number) / width


def checkpoints(queue):
    return [entry.run.config["hidden"] for entry in queue.entries.values() if queue.checkpoint_bytes(entry)]


def test_the_forecast_of_the_docstring():
    trial = Trial({}, "paused", [(1, 5), (10, 10), (20, 12)])
    assert forecasts(trial, 12, Rules())[0].mean == pytest.approx(13.4)
    assert forecasts(trial, 12, Rules(max_epochs=20))[-1].expected_gain(12) == 0


def test_laggards_wait_and_are_pruned_at_the_end_with_their_checkpoints(workspace):
    queue = pausing(workspace, range(2, 10))
    work(queue, saturating)
    assert [run.state for run in queue.sweep.trials()] == ["complete"] * 3 + ["pruned"] * 5
    assert [run.epochs for run in queue.runs[3:]] == [10] * 5
    assert queue.stop_reason() == "space-exhausted"
    assert checkpoints(queue) == []
    assert not pausing(workspace, range(2, 10)).has_work()


@pytest.mark.parametrize(("pruner", "winner"), [("pause", 8), ("asha", 2)])
def test_a_slow_starter_wins(workspace, pruner, winner):
    def curve(width, number):
        return min(0.6, 0.02 * number) if width == 8 else 0.5 - width / 1000 - 0.5**number

    queue = pausing(workspace, range(2, 9), pruner=pruner)
    work(queue, curve)
    assert ranked(queue.runs)[0].config["hidden"] == winner


@pytest.mark.parametrize(("grace", "winner"), [(None, 8), (10, 2)])
def test_the_default_grace_outlasts_a_dozen_epochs_at_chance(workspace, grace, winner):
    def curve(width, number):
        if width == 8:
            return 0.03 if number <= 12 else min(0.6, 0.1 * (number - 12))
        return 0.5 - width / 1000 - 0.5**number

    queue = pausing(workspace, range(2, 9), grace=grace)
    work(queue, curve)
    assert ranked(queue.runs)[0].config["hidden"] == winner


def test_no_trial_eats_the_budget_and_the_reference_is_still_finished(workspace):
    queue = pausing(workspace, range(2, 10), reference=True)
    reference = queue.spec.reference["hidden"]
    jobs = work(queue, saturating)
    assert jobs[0] == (reference, 10)
    assert queue.runs[0].state == "complete"
    assert queue.runs[0].score < min(run.score for run in queue.runs[1:])


def test_a_crash_among_paused_trials_changes_nothing(tmp_path):
    (tmp_path / "whole").mkdir()
    expected = work(pausing(Workspace(tmp_path / "whole"), range(2, 10)), saturating)
    jobs = []
    while (queue := pausing(Workspace(tmp_path), range(2, 10))).has_work():
        jobs += work(queue, saturating, jobs=1)
    assert jobs == expected


def test_checkpoints_keep_to_their_cap_and_a_trial_without_one_trains_again(workspace):
    queue = pausing(workspace, range(2, 10), paused_gb=2e-6)
    work(queue, saturating, jobs=7)
    paused = [run.config["hidden"] for run in queue.runs if run.state == "paused"]
    assert len(paused) > 2
    assert checkpoints(queue) == sorted(paused)[:2]
    work(queue, saturating, lost=set(paused) - set(checkpoints(queue)))
    assert [run.state for run in queue.runs[:3]] == ["complete"] * 3


def test_a_compute_budget_alone_ends_a_sweep_and_leaves_time_to_finish_the_leader(workspace):
    queue = pausing(workspace, range(2, 99), trials=None, compute_budget="500s")
    work(queue, saturating)
    assert queue.stop_reason() == "compute-budget"
    assert sum(run.seconds for run in queue.runs) == 500
    assert len(queue.runs) > 30
    assert ranked(queue.runs)[0].state == "complete"
    assert not pausing(workspace, range(2, 99), trials=None, compute_budget="500s").has_work()
    assert pausing(workspace, range(2, 99), trials=None, compute_budget="600s").has_work()


@pytest.mark.parametrize("spent_before", [True, False])
def test_a_tried_config_is_trained_to_its_end_past_the_compute_budget_and_nothing_else_is(workspace, spent_before):
    def queue(**more):
        search = {"pruner": "pause", "grace": 10, "compute_budget": "45s"}
        return over(workspace, "{hidden: [2, 3, 4, 5]}", None, search, rules=RuleRequest(max_epochs=EPOCHS), **more)

    if spent_before:
        work(queue(), saturating)
    trying = queue(tries=[{"hidden": 9}])
    assert work(trying, saturating) == [(9, EPOCHS)]
    assert trying.runs[-1].state == "complete"
    assert trying.out_of_time()
    assert not trying.has_work()


def test_a_trial_beside_a_tried_config_pauses_when_the_compute_budget_is_spent(workspace):
    queue = over(workspace, "{hidden: [2, 3]}", 2, {"compute_budget": "5s", "grace": 50}, tries=[{"hidden": 9}])
    tried, other = start(queue), start(queue)
    for entry, epochs in [(tried, 4), (other, 2)]:
        entry.run.curve = [epoch(number, 0.1) for number in range(1, epochs + 1)]
    assert queue.decide(tried) == "continue"
    assert queue.decide(other) == "pause"


def test_past_the_compute_budget_a_shared_stage_is_finished_for_the_tried_config_that_waits_for_it(workspace):
    queue = over(workspace, "{hidden: [2, 3]}", 2, {"compute_budget": "5s", "grace": 50}, tries=[{"hidden": 9}])
    tried, maker = start(queue), start(queue)
    assert [tell(queue, entry, WantsStage(key="backbone")) for entry in (maker, tried)] == [True, False]

    backbone = [epoch(number, 0.1).model_copy(update={"final_stage": False}) for number in range(1, 8)]
    backbone[-1].stop = "patience"
    assert tell(queue, maker, Trained(position=0, epochs=backbone[:6]))
    assert not tell(queue, maker, Lost())
    assert start(queue) is maker
    assert start(queue) is None

    assert tell(queue, maker, Trained(position=6, epochs=backbone[6:]))
    assert not maker.pausing
    assert start(queue) is tried
    tell(queue, maker, Trained(position=7, epochs=[epoch(1, 0.1)]))
    assert maker.pausing


def test_a_leader_that_time_cuts_off_stands_in_until_it_goes_on(workspace):
    queue = pausing(workspace, range(2, 10), trials=None, compute_budget="45s")
    jobs = work(queue, saturating)
    assert jobs[-1][0] == 2
    (winner,) = ranked(queue.sweep.trials())
    assert winner.config["hidden"] == 2
    assert not winner.finished
    assert Effort.of([queue.sweep]).trials == len({width for width, *_ in jobs})  # the winner among them
    final = FinalQueue(destination(queue.sweep), None, FinalRequest())
    assert (final.runs[0].config, final.precedents) == (winner.config, [winner])

    longer = pausing(workspace, range(2, 10))
    work(longer, saturating)
    assert {run.state for run in ranked(longer.sweep.trials())} == {"complete"}


def test_the_best_score_against_time_counts_every_trial_s_seconds(workspace):
    queue = pausing(workspace, [2, 4], pruner="none")
    work(queue, lambda width, number: min(number, 2) * width / 8)
    for run in queue.runs[1:]:
        for one in run.curve:
            one.ended_at += EPOCHS
        queue.sweep.trial(run.trial).save(run)
    assert Effort.of([queue.sweep]).progress("ndcg@20") == [(1, 0.25), (2, 0.5), (102, 1)]


def test_a_paused_job_goes_on_bit_for_bit(workspace):
    rules, search = RuleRequest(max_epochs=12), {"pruner": "pause"}
    queue = queue_for(workspace, 1, model="bpr-mf", rules=rules, search=search, hidden=4)
    job, data = queue.job(start(queue), Machine()), demo("cf").visible

    def finished(runner):
        run = job.run.model_copy(deep=True)
        while not run.finished:
            runner.step().extend(run)
        return run

    unbroken, first = finished(JobRunner(job, data, CPU)), JobRunner(job, data, CPU)
    early = [first.step() for _ in range(7)]
    assert first.pause() == Paused(checkpoint_bytes=queue.checkpoint_bytes(queue.running[0]))
    resumed = finished(JobRunner(job, data, CPU))
    assert resumed.curve[:7] == [event.epochs[0] for event in early]
    assert numbers(resumed) == numbers(unbroken)


def checked_epochs(curve, every=1, **rules):
    model = Scripted(curve, [OnValidation(check_every=every)])
    training = Training(model, HOLDOUT, Rules(**rules), seed=0, spaced_checks=True)
    while not training.done:
        training.advance()
    return [one.number for one in training.curve if one.validation], int(model.epoch)


def test_checks_are_sparse_once_a_curve_is_older_and_patience_still_counts_epochs():
    checked, kept = checked_epochs([min(0.1 * (number // 3), 0.9) for number in range(1, 99)])
    assert checked == [1, 2, 3, 4, 5, 6, 8, *range(10, 68, 3)]
    assert kept == 28


def test_spaced_checks_keep_to_a_model_s_own_interval_and_end_with_a_check():
    assert checked_epochs([0.5] * 99, every=5, max_epochs=43)[0] == [5, 10, 15, 20, 25, 30, 40, 43]


def test_a_short_patience_skips_no_check():
    assert checked_epochs([number / 10 for number in range(10)], patience=7, max_epochs=10)[0] == list(range(1, 11))
