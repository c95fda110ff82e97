"""The scheduler and the budget on written trials, and the status that shares the budget with a sweep."""

from dataclasses import replace

import pytest

from harness.inspection.status import workspace_status
from harness.requests import Search
from harness.search.budget import Budget
from harness.search.proposals import Proposer
from harness.search.scheduler import Resume, Scheduler, Start
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Rules
from harness.workspace.records.sweeps import Space
from tests.core.test_pausing import pausing, saturating, work

SPACE = SearchSpace(Space(axes={"a": [1, 2, 3]}, reference={}, reference_trial=False))
FIRST, SECOND, THIRD = (Trial({"a": a}, "complete", [(1, a)], a, seconds=10) for a in (1, 2, 3))


def scheduler_of(trials, /, **search):
    return Scheduler(Proposer(SPACE), Budget(Search(**search).options(), SPACE, Rules(), trials), "pause", 20)


@pytest.mark.parametrize(
    ("trials", "search", "reason"),
    [
        ([FIRST, SECOND], {"trials": 2}, "trials"),
        ([FIRST, SECOND, THIRD], {"trials": 9}, "space-exhausted"),
        ([FIRST, SECOND], {"compute_budget": "20s"}, "compute-budget"),
        ([FIRST, replace(SECOND, state="interrupted", awaits_memory=True)], {"trials": 2}, "memory"),
    ],
)
def test_nothing_is_suggested_once_the_budget_has_a_reason_to_stop(trials, search, reason):
    scheduler = scheduler_of(trials, **search)
    assert scheduler.suggest(trials) is None
    assert scheduler.budget.stop_reason(trials) == reason
    assert scheduler.budget.is_spent(trials) == (reason != "memory")


@pytest.mark.parametrize("search", [{"trials": 2}, {"compute_budget": "20s"}])
def test_an_inherited_trial_is_not_charged(search):
    trials = [replace(FIRST, inherited=True), SECOND]
    scheduler = scheduler_of(trials, **search)
    assert scheduler.suggest(trials) == Start()
    assert scheduler.propose(trials).config == {"a": 3}


def test_an_interrupted_trial_goes_before_a_new_one():
    trials = [FIRST, replace(SECOND, state="interrupted")]
    assert scheduler_of(trials).suggest(trials) == Resume(trials[1])


def test_the_status_calls_a_sweep_tuned_only_when_it_has_no_work_left(tmp_path):
    workspace, states = Workspace(tmp_path), []
    while (queue := pausing(workspace, range(2, 6))).has_work():
        states.append(workspace_status(workspace).rows[0].state)
        work(queue, saturating, jobs=1)
    assert len(states) > 4  # so it was also asked when all four had started, and some were paused
    assert set(states) == {"stopped"}
    assert workspace_status(workspace).rows[0].state == "tuned"
