"""A sweep's pictures."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.reporting.sweep_diagnostics import front, tradeoffs
from harness.workspace.files import replacing
from harness.workspace.records.runs import Run, ranked

COLOURS = {"complete": "tab:blue", "pruned": "darkgrey", "paused": "tab:orange", "best": "tab:red"}


def draw_sweep(trials: Sequence[Run], importances: Mapping[str, float], folder: Path) -> list[Path]:
    """Write the pictures, and return their paths. There are none before a trial is complete."""
    if not ranked(trials):
        return []
    setup = trials[0].setup
    pictures: dict[str, Callable[[Axes], None]] = {
        "history": partial(_history, trials),
        "importances": partial(_importances, importances),
        "curves": partial(_curves, trials),
        "front": partial(_front, trials),
    }
    for name, draw in pictures.items():
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        plot = figure.subplots()
        plot.set_title(f"{setup.model} on {setup.data.name}", parse_math=False)
        plot.set_ylabel(f"validation {setup.rules.metric} (%)")
        draw(plot)
        with replacing(folder / f"{name}.png") as path:
            figure.savefig(path, format="png", dpi=120)
    return [folder / f"{name}.png" for name in pictures]


def _states(trials: Sequence[Run]) -> list[str]:
    return [state for state in ("pruned", "paused", "complete") if any(run.state == state for run in trials)]


def _scores(trials: Sequence[Run], state: str) -> tuple[list[int], list[float]]:
    chosen = [run for run in trials if run.state == state]
    return [run.trial or 0 for run in chosen], [100 * (run.score or 0) for run in chosen]


def _history(trials: Sequence[Run], plot: Axes) -> None:
    for state in _states(trials):
        plot.scatter(*_scores(trials, state), s=18, color=COLOURS[state], label=state)
    numbers, scores = _scores(trials, "complete")
    plot.step(
        numbers, list(itertools.accumulate(scores, max)), where="post", color=COLOURS["best"], label="best so far"
    )
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.set_xlabel("trial")
    plot.legend(loc="lower right")


def _importances(shares: Mapping[str, float], plot: Axes) -> None:
    names = sorted(shares, key=lambda name: shares[name])
    plot.barh(names, [shares[name] for name in names], color=COLOURS["complete"])
    plot.set(xlabel="share of the importance (PED-ANOVA)", ylabel="", xlim=(0, 1))
    if not shares:
        plot.set_yticks([])
        plot.text(0.5, 0.5, "Too few trials to tell.", ha="center", transform=plot.transAxes)


def _curves(trials: Sequence[Run], plot: Axes) -> None:
    best = ranked(trials)[0]
    groups = {state: [run for run in trials if run.state == state] for state in _states(trials)}
    for kind, runs in (groups | {"best": [best]}).items():
        for position, run in enumerate(runs):
            epochs = [epoch for epoch, _ in run.checks]
            scores = [100 * score for _, score in run.checks]
            label = None if position else f"trial {run.trial}, the best" if kind == "best" else kind
            plot.plot(epochs, scores, ".-", ms=2, lw=1, color=COLOURS[kind], label=label)
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.set_xlabel("epoch of the last stage")
    plot.legend(loc="lower right")


def _front(trials: Sequence[Run], plot: Axes) -> None:
    for kind, points in {"complete": tradeoffs(trials), "best": front(trials)}.items():
        costs, scores = [point.inference_seconds for point in points], [100 * point.score for point in points]
        style, label = ("o-", "front") if kind == "best" else (".", "complete")
        plot.plot(costs, scores, style, drawstyle="steps-post", color=COLOURS[kind], label=label)
    plot.set(xscale="log", xlabel="seconds to rank for all validation queries")
    plot.legend(loc="lower right")
