"""What a search finds in a share of 30 trials' seconds: python benchmarks/quality.py [design | held-out | edits | TASK]

The unit of time is what 30 cold, unpruned TPE trials take in the wide space. Quality is the chosen config's mean
validation NDCG@20 over three fresh seeds, as a share of the best such mean that any of the searches has reached. The
starts know neither the task's dataset nor its relatives, except after an edit.
"""

import sys
from statistics import fmean, stdev
from typing import NamedTuple

import pandas as pd
from lists import starting_list
from record import SEARCH, find_winners
from recordings import Recordings
from replays import harness_search
from tasks import DESIGN, EDITS, HELD_OUT, SOURCES, TASKS, YARDSTICK, Task

from harness.experiments.knowledge import FROM_THE_CLOSEST, list_path, shipped_configs
from harness.requests import RULES, SEEDS, Search
from harness.search.starts import Proposal, far_apart
from harness.workspace.records.runs import StartOrigin

FRESH_SEEDS = (1, 2, 3)
SHARES = {"1/20": 1 / 20, "1/10": 1 / 10}
GROUPS = {"design": DESIGN, "held-out": HELD_OUT, "edits": [task.name for task in EDITS]}


class Found(NamedTuple):
    score: float
    deviation: float  # over the seeds
    search_seconds: float
    final_seconds: float  # of the usual five seeds


def found_by(recordings: Recordings, search: Search, known: list[Proposal]) -> Found:
    trials = harness_search(recordings.space, RULES, recordings.curve, search, known=known)
    winner = max(trials, key=lambda trial: trial.score or 0)
    curves = [recordings.curve(winner.config, spaced=False, seed=seed) for seed in FRESH_SEEDS]
    recordings.save()
    scores = [curve.best for curve in curves]
    spent = sum(trial.seconds for trial in trials)  # as a compute budget counts them
    return Found(fmean(scores), stdev(scores), spent, SEEDS * fmean(curve.seconds for curve in curves))


def starts_of(task: Task) -> list[Proposal]:
    """As a sweep would have them if nobody had run the model on this dataset, or else just before the edit.

    The list is rebuilt without the dataset. A model that has no list starts from its shipped configs.
    """
    if task.before_edit:
        return _best_before(task.before_edit)
    listed = starting_list(task.model, without=task.relatives)
    if listed is None and list_path(task.model).exists():
        raise SystemExit(f"{task.model} lacks trials. Run benchmarks/record.py {task.model} first.")
    if listed is None:
        shipped = shipped_configs(task.model, task.dataset)
        return [one for one in shipped if one.start and task.relatives.isdisjoint(one.start.datasets)]
    origin = StartOrigin(kind="list", name=task.model, datasets=listed.datasets)
    return [Proposal(config, origin) for config in listed.configs]


def _best_before(task: Task) -> list[Proposal]:
    recordings = Recordings(task)
    if not recordings.curves:
        harness_search(recordings.space, RULES, recordings.curve, SEARCH)
        recordings.save()
    ranked = sorted(recordings.curves.values(), key=lambda curve: -curve.with_spaced_checks().best)
    origin = StartOrigin(kind="workspace", name=task.name, datasets=[task.dataset])
    return list(far_apart((Proposal(curve.point, origin) for curve in ranked), recordings.space))[:FROM_THE_CLOSEST]


def compare(task: Task) -> pd.DataFrame:
    known, recordings = starts_of(task), Recordings(task)
    yardstick = found_by(recordings, YARDSTICK, [])
    if task in SOURCES:
        find_winners(recordings)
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
    for name in (name for typed in sys.argv[1:] or ["design"] for name in GROUPS.get(typed, [typed])):
        tables.append(compare(TASKS[name]))
        print(f"\n{name}\n{tables[-1].round(2).to_string()}", flush=True)
    searches = pd.concat(tables).groupby(level=0, sort=False)
    print(f"\nAll tasks\n{searches.agg({'quality': ['mean', 'min'], 'share with the final': 'mean'}).round(2)}")
