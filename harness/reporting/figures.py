"""A sweep's pictures."""

import itertools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.reporting.drawing import CHARACTERS, add_legend, rendered, use_log_x
from harness.reporting.sweep_diagnostics import front, tradeoffs
from harness.reporting.tables import metric_title
from harness.workspace.files import replacing
from harness.workspace.records.runs import Run, ranked
from harness.workspace.records.setups import Setup

COLOURS = {"complete": "tab:blue", "pruned": "darkgrey", "paused": "tab:orange", "best": "tab:red"}


def draw_sweep(trials: Sequence[Run], importances: Mapping[str, float], folder: Path) -> list[Path]:
    """Write the pictures that have something to show, and return their paths. There are none without a winner."""
    if not ranked(trials):
        return []
    pictures: dict[str, Callable[[Axes], None] | None] = {
        "history": partial(_history, trials),
        "importances": partial(_importances, importances) if len(importances) > 1 else None,
        "curves": partial(_curves, trials) if has_curves(trials) else None,
        "front": partial(_front, trials) if front(trials) else None,
    }
    for name, draw in pictures.items():
        if draw is None:
            (folder / f"{name}.png").unlink(missing_ok=True)
            continue
        with replacing(folder / f"{name}.png") as path:
            path.write_bytes(rendered(partial(_picture, trials[0].setup, draw), ["png"])["png"])
    return [folder / f"{name}.png" for name, draw in pictures.items() if draw]


def has_curves(trials: Sequence[Run]) -> bool:
    return any(len(trial.checks) > 1 for trial in trials)


def _picture(setup: Setup, draw: Callable[[Axes], None], figure: Figure) -> None:
    """It keeps a title, because MLflow shows it without a caption."""
    figure.set_figheight(1.2 * figure.get_figheight())
    plot = figure.subplots()
    plot.set_title(textwrap.fill(f"{setup.model} on {setup.data.name}", CHARACTERS - 10), fontsize="medium")
    plot.set_ylabel(f"validation {metric_title(setup.rules.metric)} (%)")
    draw(plot)
    handles, labels = plot.get_legend_handles_labels()
    if handles:
        add_legend(figure, dict(zip(labels, handles, strict=True)))


def _states(trials: Sequence[Run]) -> list[str]:
    return [state for state in ("pruned", "paused", "complete") if any(run.state == state for run in trials)]


def _scores(trials: Sequence[Run], state: str) -> tuple[list[int], list[float]]:
    chosen = [run for run in trials if run.state == state]
    return [run.trial or 0 for run in chosen], [100 * (run.score or 0) for run in chosen]


def _history(trials: Sequence[Run], plot: Axes) -> None:
    for state in _states(trials):
        plot.scatter(*_scores(trials, state), s=8, color=COLOURS[state], label=state)
    numbers, scores = _scores(trials, "complete")
    plot.step(
        numbers, list(itertools.accumulate(scores, max)), where="post", color=COLOURS["best"], label="best so far"
    )
    plot.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    plot.set_xlabel("trial")


def _importances(shares: Mapping[str, float], plot: Axes) -> None:
    names = sorted(shares, key=lambda name: shares[name])
    plot.barh(names, [shares[name] for name in names], color=COLOURS["complete"])
    plot.set(xlabel="share of the importance (PED-ANOVA)", ylabel="", xlim=(0, 1))


def _curves(trials: Sequence[Run], plot: Axes) -> None:
    best = ranked(trials)[0]
    groups = {state: [run for run in trials if run.state == state] for state in _states(trials)}
    for kind, runs in (groups | {"best": [best]}).items():
        for position, run in enumerate(runs):
            epochs = [epoch for epoch, _ in run.checks]
            scores = [100 * score for _, score in run.checks]
            label = None if position else f"trial {run.trial}, the best" if kind == "best" else kind
            plot.plot(epochs, scores, ".-", ms=2, lw=1, color=COLOURS[kind], label=label)
    plot.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    plot.set_xlabel("epoch of the last stage")


def _front(trials: Sequence[Run], plot: Axes) -> None:
    for kind, points in {"complete": tradeoffs(trials), "best": front(trials)}.items():
        costs, scores = [point.inference_seconds for point in points], [100 * point.score for point in points]
        style, label = ("o-", "front") if kind == "best" else (".", "complete")
        plot.plot(costs, scores, style, drawstyle="steps-post", color=COLOURS[kind], label=label)
    use_log_x(plot)
    plot.set_xlabel("seconds to rank for all validation queries")
