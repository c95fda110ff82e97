"""What a search finds in a share of 30 trials' seconds: python benchmarks/quality.py [TASK ...]

The unit of time is what 30 cold, unpruned TPE trials take in the wide space. Quality is the chosen config's mean
validation NDCG@20 over three fresh seeds, as a share of the best such mean that any of the searches has reached. The
starting list knows neither the task's dataset nor its relatives. Without names, it runs the design tasks.
"""

import sys
from statistics import fmean, stdev
from typing import NamedTuple

import pandas as pd
from lists import starting_list
from recordings import Recordings
from replays import harness_search
from tasks import DESIGN, TASKS, Task

from harness.requests import RULES, SEEDS, Search
from harness.search.starts import Proposal
from harness.workspace.records.runs import StartOrigin

FRESH_SEEDS = (1, 2, 3)
SHARES = {"1/20": 1 / 20, "1/10": 1 / 10}
YARDSTICK = Search(sampler="tpe", pruner="none")


class Found(NamedTuple):
    score: float
    deviation: float  # over the seeds
    search_seconds: float
    final_seconds: float  # of the usual five seeds


def found_by(recordings: Recordings, search: Search, known: list[Proposal]) -> Found:
    history = harness_search(recordings.space, RULES, recordings.curve, search, known=known)
    winner = max(history.trials, key=lambda trial: trial.score or 0)
    curves = [recordings.curve(winner.config, seed=seed) for seed in FRESH_SEEDS]
    recordings.save()
    scores = [curve.best for curve in curves]
    spent = sum(trial.seconds for trial in history.trials)  # as a compute budget counts them
    return Found(fmean(scores), stdev(scores), spent, SEEDS * fmean(curve.seconds for curve in curves))


def compare(task: Task) -> pd.DataFrame:
    listed = starting_list(task.model, without=task.relatives)
    if listed is None:
        raise SystemExit(f"{task.model} lacks trials. Run benchmarks/record.py {task.model} first.")
    origin = StartOrigin(kind="list", name=task.model, datasets=listed.datasets)
    known = [Proposal(config, origin) for config in listed.configs]

    recordings = Recordings(task)
    yardstick = found_by(recordings, YARDSTICK, [])
    found = {"30 cold TPE trials": yardstick}
    for label, share in SHARES.items():
        search = Search(compute_budget=f"{share * yardstick.search_seconds:.2f}s")
        found[f"default, {label}"] = found_by(recordings, search, known)
        found[f"cold, {label}"] = found_by(recordings, search, [])
    found["default, 30 trials"] = found_by(recordings, Search(), known)

    table = pd.DataFrame(found.values(), index=list(found))
    whole = table.search_seconds + table.final_seconds
    table["quality"] = 100 * table.score / table.score.max()
    table["share of the search"] = table.search_seconds / yardstick.search_seconds
    table["share with the final"] = whole / whole.iloc[0]
    return table


if __name__ == "__main__":
    tables = []
    for name in sys.argv[1:] or DESIGN:
        tables.append(compare(TASKS[name]))
        print(f"\n{name}\n{tables[-1].round(2).to_string()}", flush=True)
    searches = pd.concat(tables).groupby(level=0, sort=False)
    print(f"\nAll tasks\n{searches.agg({'quality': ['mean', 'min'], 'share with the final': 'mean'}).round(2)}")
