"""How much a short search owes to its sampler's seed: python benchmarks/luck.py TASK ...

It repeats the two searches of quality.py that get a twentieth of the seconds, under further sampler seeds. Each figure
is the winner's mean over fresh seeds, in percent of that of the winner of 30 cold TPE trials.
"""

import sys

import pandas as pd
from quality import SHARES, found_by, starts_of
from recordings import Recordings
from tasks import TASKS, YARDSTICK, Task

from harness.requests import Search

SAMPLER_SEEDS = range(5)


def by_sampler_seed(task: Task) -> pd.DataFrame:
    known, recordings = starts_of(task), Recordings(task)
    yardstick = found_by(recordings, YARDSTICK, [])
    budget = f"{SHARES['1/20'] * yardstick.search_seconds:.2f}s"
    searches = [Search(compute_budget=budget, sampler_seed=seed) for seed in SAMPLER_SEEDS]
    scores = {
        "default": [found_by(recordings, search, known).score for search in searches],
        "cold": [found_by(recordings, search, []).score for search in searches],
    }
    return 100 * pd.DataFrame(scores) / yardstick.score


if __name__ == "__main__":
    for name in sys.argv[1:]:
        table = by_sampler_seed(TASKS[name])
        table.loc["mean"] = table.mean()
        print(f"\n{name}\n{table.T.round(1).to_string()}", flush=True)
