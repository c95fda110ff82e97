"""What harness.benchmark prints, as text and as JSON."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from harness.console.output import console, say, table
from harness.durations import duration
from harness.suites.running import CellOutcome


def print_cells(outcomes: Sequence[CellOutcome], stderr: bool) -> None:
    runnable: dict[str, list[str]] = {}
    for outcome in outcomes:
        if outcome.setup:
            budget = "done" if outcome.progress == "done" else _budget(outcome)
            runnable.setdefault(outcome.setup.label, []).append(f"{outcome.cell.name} ({budget})")
    for data, models in runnable.items():
        console(stderr).print(f"Trials on {data}: {', '.join(models)}.")


def print_remarks(outcomes: Sequence[CellOutcome], stderr: bool) -> None:
    """Why cells are done again or not at all. Those with one reason share a line."""
    cells: dict[tuple[str, str], list[str]] = {}
    for outcome in outcomes:
        if outcome.setup is None:
            cells.setdefault(("Cannot run", f".\n    {outcome.reason}"), []).append(str(outcome.cell))
        elif outcome.stale:
            cells.setdefault(("Stale, and to be done again:", f", because {outcome.stale}."), []).append(
                str(outcome.cell)
            )
    for (before, after), names in cells.items():
        say(f"{before} {', '.join(names)}{after}", stderr)
    if differing := dict.fromkeys(name for outcome in outcomes for name in outcome.differs):
        say(f"Some cells get new sweeps, since their earlier ones differ in {', '.join(differing)}.", stderr)


def print_estimate(outcomes: Sequence[CellOutcome], seconds: tuple[float, float] | None, stderr: bool) -> None:
    for data in dict.fromkeys(outcome.setup.label for outcome in outcomes if outcome.setup):
        rows = (
            [one.cell.name, one.progress, _budget(one), "" if one.progress == "done" else _range(one.seconds)]
            for one in outcomes
            if one.setup and one.setup.label == data
        )
        console(stderr).print(table(data, ["row", "state", "trials", "on one worker"], rows))
    if seconds is None:
        say("A cell could not be timed, so there is no estimate for the whole suite.", stderr)
    else:
        say(f"The suite will probably take {_range(seconds)}, with its start and its report.", stderr)


def suite_json(
    outcomes: Sequence[CellOutcome], report: dict[str, object] | None, seconds: tuple[float, float] | None
) -> dict[str, Any]:
    return {"cells": list(map(_cell_json, outcomes)), "report": report, "seconds": seconds and list(seconds)}


def _cell_json(outcome: CellOutcome) -> dict[str, object]:
    request, resolved = outcome.cell.request, outcome.resolved
    return {
        "model": request.model,
        "name": outcome.cell.name,
        "dataset": outcome.cell.dataset,
        "scenario": outcome.setup.data.scenario if outcome.setup else request.data.scenario,
        "protocol": outcome.setup and outcome.setup.data.protocol,
        "state": "done" if outcome.state == "waiting" and outcome.progress == "done" else outcome.state,
        "reason": outcome.reason,
        "stale": outcome.stale,
        "trials": resolved and resolved.trials,
        "sweep": outcome.sweep and outcome.sweep.path.name,
        "seconds": outcome.seconds and list(outcome.seconds),
    }


@contextmanager
def briefly() -> Iterator[None]:
    """Drops the remarks that suit one sweep, and that a suite would repeat for each cell. Warnings stay."""
    links: list[str] = []

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    def is_no_second_link(record: logging.LogRecord) -> bool:
        if is_warning(record) or "://" not in record.getMessage():
            return True
        links.append(record.getMessage())
        return len(links) == 1

    filters = {"experiments.sweep": is_warning, "experiments.finals": is_warning, "tracking.mirror": is_no_second_link}
    for name, keeps in filters.items():
        logging.getLogger(f"harness.{name}").addFilter(keeps)
    try:
        yield
    finally:
        for name, keeps in filters.items():
            logging.getLogger(f"harness.{name}").removeFilter(keeps)


def _budget(outcome: CellOutcome) -> str:
    parent = outcome.cell.parent
    return f"as {parent.name}" if parent else outcome.resolved.budget if outcome.resolved else ""


def _range(seconds: tuple[float, float] | None) -> str:
    return "?" if seconds is None else " to ".join(map(duration, seconds))
