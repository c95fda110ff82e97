"""Records the trials that the starting lists are built from: python benchmarks/record.py MODEL ...

Each of a model's datasets gets one cold search: the default one, for 30 trials or ten minutes, unless the yardstick of
quality.py has run there first. Two of its configs are that dataset's winners, and are then trained out on all the
datasets. Run again, it does only what is missing.
"""

import sys

from lists import winners_among
from recordings import Recordings, recorded
from replays import harness_search
from tasks import SOURCES, Task

from harness.requests import RULES, Search

SEARCH = Search(trials=30, compute_budget="10m")
SEARCHED = 25  # a table with so many configs has had its search


def find_winners(recordings: Recordings) -> None:
    """Call it before any config from another dataset runs on the task, or that dataset's lists would know of it."""
    task = recordings.task
    if any(task.dataset in curve.won_on for curve in recordings.curves.values()):
        return
    if len(recordings.curves) < SEARCHED:
        harness_search(recordings.space, RULES, recordings.curve, SEARCH)
    ranked = sorted((curve for curve in recordings.curves.values() if curve.seed == 0), key=lambda curve: -curve.best)
    leaders = [recordings.curve(recordings.space.config(curve.point)) for curve in ranked[:2]]  # now trained out
    for curve in winners_among([*leaders, *(curve for curve in ranked[2:] if curve.stop)], recordings.space):
        curve.won_on.append(task.dataset)
    recordings.save()
    print(f"{task.name}: {len(ranked)} trials reach {leaders[0].best:.2f}.", flush=True)


def try_winners(task: Task, source: Task) -> None:
    recordings = Recordings(task)
    for winner in recorded(source.path):
        if source.dataset in winner.won_on:
            curve = recordings.curve(recordings.space.config(winner.point))
            curve.won_on = sorted({*curve.won_on, source.dataset})
            recordings.save()
            print(f"{task.name}: a winner on {source.dataset} reaches {curve.best:.2f}.", flush=True)


def record(model: str) -> None:
    tasks = [task for task in SOURCES if task.model == model]
    for task in tasks:
        find_winners(Recordings(task))
    for task in tasks:
        for source in tasks:
            try_winners(task, source)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(name)
