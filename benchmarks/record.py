"""Records the trials that the starting lists are built from: python benchmarks/record.py MODEL ...

Every model gets the same effort on each of its datasets: the default search from a cold start, for 30 trials or ten
minutes. Its two best configs are that dataset's winners, and are then trained out on all the datasets. Run again, it
does only what is missing.
"""

import sys

from recordings import Recordings, recorded
from replays import harness_search
from tasks import SOURCES, Task

from harness.requests import RULES, Search

SEARCH = Search(trials=30, compute_budget="10m")
WINNERS = 2


def find_winners(task: Task) -> None:
    recordings = Recordings(task)
    history = harness_search(recordings.space, RULES, recordings.curve, SEARCH)
    ranked = sorted(history.trials, key=lambda trial: -(trial.score or 0))
    for curve in [recordings.curve(trial.config) for trial in ranked[:WINNERS]]:
        curve.won_on.append(task.dataset)
    recordings.save()
    print(f"{task.name}: {len(ranked)} trials in {history.seconds:.0f} s reach {ranked[0].best:.2f}.", flush=True)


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
        if not any(task.dataset in curve.won_on for curve in recorded(task.path)):
            find_winners(task)
    for task in tasks:
        for source in tasks:
            try_winners(task, source)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(name)
