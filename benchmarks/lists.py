"""Rebuilds the starting lists in search_spaces/starts from the trials in benchmarks/trials: python benchmarks/lists.py

The candidates are each dataset's winners. On a dataset, a candidate is worth its share of the best score, less 1% for
each doubling of its seconds. The list is built greedily: the next config is the one that adds most to the mean, over
the datasets, of the best worth so far. So a cheap config that does well everywhere comes first.
"""

import math
from collections.abc import Collection

import pandas as pd
import yaml
from recordings import Curve, Recordings
from tasks import SOURCES

from harness.experiments.knowledge import StartingList, list_path
from harness.search.search_space import SearchSpace
from harness.workspace.files import replacing
from harness.workspace.records.setups import Settings
from recommenders.registry import model_class

LENGTH = 5
PRICE_OF_DOUBLING = 0.01
LEAST_DIFFERENCE = 0.2  # two configs of a list differ by at least this share of some axis


def starting_list(model: str, without: Collection[str] = ()) -> StartingList | None:
    """It knows nothing of the datasets ``without``. It is None until every winner has run on every other dataset."""
    tasks = [task for task in SOURCES if task.model == model and task.dataset not in without]
    if not tasks:
        return None
    datasets = {task.dataset for task in tasks}
    points: dict[str, Settings] = {}
    worths: dict[str, dict[str, float]] = {}
    for task in tasks:
        recordings = Recordings(task)
        space = recordings.space
        curves = {key: curve for (key, _), curve in recordings.curves.items() if datasets & set(curve.won_on)}
        winners = {key: curve.with_spaced_checks() for key, curve in curves.items()}
        if not any(task.dataset in curve.won_on for curve in winners.values()):
            return None
        best = max(winners.values(), key=lambda curve: curve.best)
        points |= {key: curve.point for key, curve in winners.items()}
        worths[task.dataset] = {key: _worth(curve, best) for key, curve in winners.items()}
    table = pd.DataFrame(worths)  # a row for each candidate, and a column for each dataset
    if table.isna().any(axis=None):
        return None
    configs = [points[key] for key in _greedy_order(table, points, space)]
    return StartingList(model_version=model_class(model).version, datasets=sorted(datasets), configs=configs)


def winners_among(curves: list[Curve], space: SearchSpace) -> list[Curve]:
    """The two of a search's finished ``curves`` that are worth the most and differ widely."""
    best = max(curves, key=lambda curve: curve.best).with_spaced_checks()
    first, *others = sorted(curves, key=lambda curve: -_worth(curve.with_spaced_checks(), best))
    different = [curve for curve in others if space.difference(curve.point, first.point) >= LEAST_DIFFERENCE]
    return [first, *different[:1]]


def _worth(curve: Curve, best: Curve) -> float:
    if curve.stop == "failure":
        return 0
    return curve.best / best.best - PRICE_OF_DOUBLING * math.log2(curve.seconds / best.seconds)


def _greedy_order(table: pd.DataFrame, points: dict[str, Settings], space: SearchSpace) -> list[str]:
    """Once no config adds anything, the one with the best mean comes next."""
    chosen: list[str] = []
    left = list(table.index)
    while left and len(chosen) < LENGTH:
        best = max(left, key=lambda key: (table.loc[[*chosen, key]].max().mean(), table.loc[key].mean()))
        chosen.append(best)
        left = [key for key in left if space.difference(points[key], points[best]) >= LEAST_DIFFERENCE]
    return chosen


if __name__ == "__main__":
    for name in dict.fromkeys(task.model for task in SOURCES):
        built = starting_list(name)
        if built is None:
            print(f"{name} lacks trials. Run benchmarks/record.py {name}.")
            continue
        with replacing(list_path(name)) as partial:
            partial.write_text(yaml.safe_dump(built.model_dump(), sort_keys=False, default_flow_style=None, width=120))
        print(f"{name} has a list of {len(built.configs)}.")
