"""The report that a suite ends with."""

from collections.abc import Sequence

from harness.experiments.later_metrics import add_metrics
from harness.reporting.comparisons import Test
from harness.reporting.gathering import gather
from harness.reporting.report import Report
from harness.suites.files import Suite
from harness.suites.running import CellOutcome
from harness.workspace.folders import OutsideFolder, RowFolder
from harness.workspace.layout import Workspace


def suite_report(
    workspace: Workspace, suite: Suite, outcomes: Sequence[CellOutcome], stars: Test | None
) -> Report | None:
    """Of the cells that have a final, and of the outside lists on their splits. None if no cell has one."""
    sweeps = [outcome.sweep for outcome in outcomes if outcome.sweep and outcome.sweep.final_record.exists()]
    if not sweeps:
        return None
    splits = {sweep.record.setup.split for sweep in sweeps}
    outside = (one for one in workspace.row_folders() if isinstance(one, OutsideFolder) and not one.dropped)
    shown: list[RowFolder] = [*sweeps, *(one for one in outside if one.record.setup.split in splits)]
    plain = gather(workspace, shown, style=suite.style)
    for split in plain.splits:
        add_metrics(workspace, split.results, plain.metrics(split))
    notes = [f"{outcome.cell} {outcome.state}: {outcome.reason}" for outcome in outcomes if outcome.reason]
    return gather(workspace, shown, stars, suite.style, notes)
