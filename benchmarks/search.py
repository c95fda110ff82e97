"""Replays recorded curves through the real sampler and pruner: python benchmarks/search.py FILE [GRACE ...]

FILE comes from curves.py. With grace periods, it compares those under TPE and ASHA; without, the ways to search.
No search gets the authors' settings as its first trial. Trials run one at a time.
"""

import json
import math
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from curves import GRIDS, read_curves

from harness.requests import SEARCH_DEFAULTS
from harness.search.decisions import decide
from harness.search.proposals import Proposer
from harness.search.search_space import SearchSpace
from harness.search.trials import Trial
from harness.workspace.records import Space

SEEDS = 20
TRIALS = SEARCH_DEFAULTS["trials"]
ALLOWED = 0.1  # of the exhaustive search's epochs; a search is followed no further than this, or its trials
NEAR = 0.99  # of the grid's best score
SEARCHES = {
    "default (TPE, ASHA)": {},
    "TPE, unpruned": {"pruner": "none"},
    "random, unpruned": {"sampler": "random", "pruner": "none"},
    "random, ASHA": {"sampler": "random"},
}


def key(point: dict) -> str:
    return json.dumps(point, sort_keys=True)


def replay(space: Space, curves: dict[str, list[float]], options: dict) -> Iterator[tuple[int, float]]:
    """After each trial: the epochs spent, and the best score of a trial that was not pruned."""
    proposer = Proposer(SearchSpace(space), options["sampler"], options["sampler_seed"])
    trials: list[Trial] = []
    spent, best = 0, 0.0
    while (config := proposer.propose(trials)) is not None:
        curve = curves[key(config)]
        checks = list(enumerate(curve, 1))
        for epoch in range(1, len(curve)):
            if decide(Trial(config, "running", checks[:epoch]), trials, options["pruner"], options["grace"]) == "prune":
                trials.append(Trial(config, "pruned", checks[:epoch], max(curve[:epoch])))
                break
        else:
            trials.append(Trial(config, "complete", checks, max(curve)))
            best = max(best, max(curve))
        spent += trials[-1].epoch
        yield spent, best


def summarise(space: Space, curves: dict[str, list[float]], options: dict) -> str:
    total, top = sum(map(len, curves.values())), max(map(max, curves.values()))
    costs, reached, ends = [], [], []
    for seed in range(SEEDS):
        steps = []
        for spent, best in replay(space, curves, SEARCH_DEFAULTS | options | {"sampler_seed": seed}):
            steps.append((spent / total, best / top))
            if len(steps) >= TRIALS and spent > ALLOWED * total:
                break
        in_time = [(share, quality) for share, quality in steps if share <= ALLOWED]
        costs.append(next((share for share, quality in in_time if quality >= NEAR), math.inf))
        reached.append(in_time[-1][1])
        ends.append(steps[TRIALS - 1])
    shares, qualities = zip(*ends, strict=True)
    cells = [
        f"{median:.1%}" if math.isfinite(median := statistics.median(costs)) else f"over {ALLOWED:.0%}",
        f"{sum(map(math.isfinite, costs))} of {SEEDS}",
        f"{statistics.fmean(reached):.2%} (worst {min(reached):.2%})",
        f"{statistics.fmean(shares):.1%}",
        f"{statistics.fmean(qualities):.2%}",
        f"{sum(quality >= NEAR for quality in qualities)} of {SEEDS}",
    ]
    return " | ".join(cells)


def main(path: Path, graces: list[int]) -> None:
    records = read_curves(path)
    grid, curves = GRIDS[records[0]["model"]], {key(record["point"]): record["curve"] for record in records}
    space, tops = Space(axes=grid, reference={}, reference_trial=False), [max(curve) for curve in curves.values()]
    near, epochs = sum(score >= NEAR * max(tops) for score in tops), sum(map(len, curves.values()))
    print(f"{len(curves)} configs, {epochs:,} epochs, best {max(tops):.2%}, {near} within 1% of it")
    print(
        f"search | median epochs to 1% | a tenth: seeds there | score | {TRIALS} trials: epochs | score | seeds there"
    )
    for name, options in ({f"grace {grace}": {"grace": grace} for grace in graces} or SEARCHES).items():
        print(f"{name} | {summarise(space, curves, options)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
