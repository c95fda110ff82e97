"""Adds the metrics that a report asks for to results that were tested without them. Nothing is trained."""

import logging
from collections.abc import Sequence

from harness.datasets.reopening import sweep_dataset
from harness.evaluation.metrics import check_metric, depth_needed
from harness.experiments.test_set import CPU, add_test_metrics, has_metric
from harness.experiments.usable import why_stale
from harness.metric_names import DEPTH, METRICS, built_in_metric
from harness.reporting.results import OutsideResult, Result, TunedResult
from harness.training.devices import choose_device
from harness.training.rescoring import LostStateError
from harness.workspace.layout import Workspace
from recommenders import plugins
from recommenders.errors import InputError

log = logging.getLogger(__name__)


def add_metrics(
    workspace: Workspace, results: Sequence[Result], metrics: Sequence[str], runs_code: bool = True
) -> None:
    """A row that cannot get a metric is left without it, and a warning says why.

    If it ``runs_code``, this imports a metric of the user's own and, for a cut-off beyond the stored lists, their
    models. Otherwise it adds only the built-in metrics that the stored lists can give.
    """
    metrics = [name for name in metrics if runs_code or built_in_metric(name)]
    wanted = [
        name for name in metrics if name not in METRICS and any(one.setup.rules.metric != name for one in results)
    ]
    for name in wanted:
        if not built_in_metric(name):
            plugins.load("metric", name, workspace.root)
        check_metric(name)
    for result in results:
        lacking = [name for name in wanted if not all(has_metric(folder, name) for folder in result.runs.values())]
        # Those that the stored lists answer go first, so that they do not depend on the weights.
        depth = result.folder.record.depth if isinstance(result, OutsideResult) else DEPTH
        for deep in (False, True) if runs_code else (False,):
            if names := [name for name in lacking if (depth_needed([name]) > depth) == deep]:
                try:
                    _add(workspace, result, names, deep)
                except (InputError, LostStateError) as error:
                    log.warning(
                        "%s on %s gets no %s: %s", result.row.title, result.setup.label, ", ".join(names), error
                    )


def _add(workspace: Workspace, result: Result, metrics: Sequence[str], ranks_again: bool) -> None:
    if ranks_again:
        if isinstance(result, OutsideResult):
            raise InputError(f"its lists have {result.folder.record.depth} items. Score longer ones.")
        if not all(folder.weights.exists() for folder in result.runs.values()):
            raise InputError("its weights are gone.")
        assert isinstance(result, TunedResult)
        if changed := why_stale(workspace, result.folder):
            raise InputError(changed.rstrip())
    log.info("Adding %s to %s on %s.", ", ".join(metrics), result.row.title, result.setup.label)
    dataset = sweep_dataset(workspace, result.folder)
    for folder in result.runs.values():
        if lacking := [name for name in metrics if not has_metric(folder, name)]:
            add_test_metrics(workspace, folder, dataset, lacking, choose_device("auto") if ranks_again else CPU)
