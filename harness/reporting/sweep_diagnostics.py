"""What a sweep's trials show besides their winner."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.workspace.records.runs import Run, ranked
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Axis, Range, Space

RANGE_EDGE = 0.05  # of a range's width, on its own scale
NO_EFFECT = 0.001  # of the best score
LEAST_COMPARISONS = 3


@dataclass(frozen=True)
class Tradeoff:
    trial: int
    config: Settings
    score: float
    inference_seconds: float


def tradeoffs(trials: Sequence[Run]) -> list[Tradeoff]:
    """Each complete trial, under each of its ways to score."""
    found = []
    for run in ranked(trials):
        metric = run.setup.rules.metric
        ways = [(scored.settings, scored.validation[metric], scored.seconds) for scored in run.scored]
        for settings, score, seconds in ways or [({}, run.validation[metric], run.median_seconds["validation"])]:
            found.append(Tradeoff(run.trial or 0, run.config | settings, score, seconds))
    return found


def front(trials: Sequence[Run]) -> list[Tradeoff]:
    """Those that score higher than all cheaper ones, cheapest first. A command's cost is not known."""
    trials = [run for run in trials if run.inference_seconds is not None]
    kept: list[Tradeoff] = []
    for point in sorted(tradeoffs(trials), key=lambda point: (point.inference_seconds, -point.score)):
        if not kept or point.score > kept[-1].score:
            kept.append(point)
    return kept


def inert_axes(space: Space, trials: Sequence[Run]) -> list[str]:
    """The axes that were changed alone several times, and never moved the score of a complete trial.

    All trials have one seed, so two that differ in one axis show its effect exactly, given the other settings.
    """
    points, inert = tradeoffs(trials), []
    for axis in space.axes:
        groups: defaultdict[str, list[float]] = defaultdict(list)
        for point in points:
            groups[repr([point.config[other] for other in space.axes if other != axis])].append(point.score)
        spreads = [max(scores) - min(scores) for scores in groups.values() if len(scores) > 1]
        if len(spreads) >= LEAST_COMPARISONS and max(spreads) <= NO_EFFECT * max(point.score for point in points):
            inert.append(axis)
    return inert


def edges(space: Space, config: Settings) -> dict[str, str]:
    """The numeric axes on which the config lies at the "lower" or "upper" end, or beyond it."""
    found = {name: _edge(axis, config[name]) for name, axis in space.axes.items()}
    return {name: end for name, end in found.items() if end}


def telling_edges(space: Space, config: Settings, trials: int) -> dict[str, str]:
    """Those of its ``edges`` that are worth a remark. One trial, or a choice of two, shows nothing."""
    found = edges(space, config) if trials > 1 else {}
    return {name: end for name, end in found.items() if not isinstance(axis := space.axes[name], list) or len(axis) > 2}


def _edge(axis: Axis, value: object) -> str | None:
    if (
        not isinstance(value, int | float) or value == 0 or (isinstance(value, int) and value == 1)
    ):  # the least possible
        return None
    if isinstance(axis, Range):
        scale = math.log if axis.log else float
        share = (scale(value) - scale(axis.low)) / (scale(axis.high) - scale(axis.low))
        return "lower" if share <= RANGE_EDGE else "upper" if share >= 1 - RANGE_EDGE else None
    numbers = [choice for choice in axis if isinstance(choice, int | float)]
    if len(numbers) < 2:
        return None
    unlimited = None in axis  # as with a history, or the whole reverse chain
    return "lower" if value <= min(numbers) else "upper" if value >= max(numbers) and not unlimited else None
