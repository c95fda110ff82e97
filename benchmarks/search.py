"""Compares the default search with stock Optuna on the recorded tables: python benchmarks/search.py [TABLE ...]

The unit of time is what 30 unpruned TPE trials take on a table, and quality is a share of the table's best score. Both
are means over 20 seeds. No search gets the authors' settings as its first trial.
"""

import math
import sys
from statistics import fmean, stdev

import optuna
from optuna.pruners import HyperbandPruner, MedianPruner, NopPruner
from optuna.samplers import RandomSampler, TPESampler
from replays import History, harness_search, optuna_search
from tables import TABLES, Table

from harness.requests import Search
from harness.search.search_space import SearchSpace
from harness.workspace.records.sweeps import Space

SEEDS, TRIALS = range(20), 30
MOMENTS = {"1/6": 1 / 6, "1/3": 1 / 3, "2/3": 2 / 3, "1": 1}
RIVALS = {
    "Random": (RandomSampler, lambda table: NopPruner()),
    "TPE": (TPESampler, lambda table: NopPruner()),
    "TPE, median": (TPESampler, lambda table: MedianPruner()),
    "TPE, Hyperband": (TPESampler, lambda table: HyperbandPruner(max_resource=table.max_epochs)),
}


def rival(name: str, table: Table, **limit: float) -> list[History]:
    (sampler, pruner), curves = RIVALS[name], table.curves()
    studies = (
        # Hyperband draws its brackets from the study's name.
        optuna.create_study(
            direction="maximize", sampler=sampler(seed=seed), pruner=pruner(table), study_name=str(seed)
        )
        for seed in SEEDS
    )
    return [optuna_search(table, curves, study, seed, **limit) for seed, study in zip(SEEDS, studies, strict=True)]


def ours(table: Table, search: Search, seconds: float = math.inf) -> History:
    space = SearchSpace(Space(axes=table.axes, reference={}, reference_trial=False))
    curves = {space.identity(curve.point): curve for curve in table.curves()}
    return harness_search(space, table.rules, lambda config, *_: curves[space.identity(config)], search, seconds)


def time_to_reach(histories: list[History], quality: float) -> float:
    """The first moment at which the mean over the seeds is this good."""
    moments = sorted(at for history in histories for at, _ in history.leaders)
    return next((at for at in moments if fmean(one.quality(at) for one in histories) >= quality - 1e-9), math.inf)


def compare(table: Table) -> None:
    curves = table.curves()
    if len(curves) != len(table.points):
        raise SystemExit(f"{table.name} is not whole. Run benchmarks/curves.py first.")
    best, yardstick = max(max(curve.scores) for curve in curves), rival("TPE", table, trials=TRIALS)
    unit, target = fmean(one.seconds for one in yardstick), fmean(one.quality(math.inf) for one in yardstick)
    print(
        f"\n{table.name}: {len(curves)} configs. {TRIALS} TPE trials take {unit:.0f} s and reach {target / best:.2%}."
    )

    default = [ours(table, Search(sampler_seed=seed)) for seed in SEEDS]
    seconds, quality = fmean(one.seconds for one in default), fmean(one.quality(math.inf) for one in default)
    checking = fmean(one.check_seconds / one.seconds for one in default)
    print(f"The default sweep takes {seconds / unit:.2f} of that and reaches {quality / best:.2%}.", end=" ")
    print(f"Checks are {checking:.0%} of its time.")

    searches = {name: rival(name, table, seconds=unit) for name in RIVALS}
    earlier = (Search(trials=len(curves), sampler="tpe", sampler_seed=seed, pruner="asha") for seed in SEEDS)
    searches["`--sampler tpe --pruner asha`"] = [ours(table, search, unit) for search in earlier]
    searches["Default"] = [ours(table, Search(trials=len(curves), sampler_seed=seed), unit) for seed in SEEDS]
    print(
        "search", *(f"quality at {moment} (standard error)" for moment in MOMENTS), "time to TPE's quality", sep=" | "
    )
    for name, histories in searches.items():
        qualities = ([100 * one.quality(share * unit) / best for one in histories] for share in MOMENTS.values())
        cells = [f"{fmean(values):.2f} ({stdev(values) / math.sqrt(len(values)):.2f})" for values in qualities]
        needed = time_to_reach(histories, target) / unit
        print(name, *cells, f"{needed:.2f}" if needed <= 1 else "over 1", sep=" | ", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        compare(TABLES[name])
