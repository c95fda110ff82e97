"""The only way to the test rows. Every evaluation on them goes into the ledger first."""

from collections.abc import Sequence

import pyarrow as pa
import torch
from torch import Tensor

from harness.datasets.dataset import Dataset, SearchData
from harness.evaluation.holdouts import final_holdout, validation_holdout
from harness.evaluation.lists import stored_lists
from harness.evaluation.metrics import depth_needed
from harness.evaluation.ranking import Evaluation, evaluate_lists, top_lists
from harness.metric_names import metrics_at
from harness.training.devices import keep_freed_memory, repeatably
from harness.training.models import Model, evaluate_model
from harness.training.programs import require_depth
from harness.training.rescoring import rounding_as, scoring_as, timed_validation, verified_model
from harness.training.runs import trained_model
from harness.workspace.folders import RunFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import EVALUATION_RULES, Run
from recommenders import plugins

CPU = torch.device("cpu")


def validate_again(run: Run, model: Model, data: SearchData) -> None:
    """Bring a run that was scored under earlier evaluation rules up to today's. ``model`` has its weights."""
    rules, settings = run.setup.rules, run.chosen.settings if run.chosen else {}
    holdout = validation_holdout(data, rules.hide_seen, model.data.device)
    run.scored = [timed_validation(model, settings, holdout, run.seed, rules.metric)]
    run.evaluation, run.test = EVALUATION_RULES, None


def model_to_test(folder: RunFolder, run: Run, data: SearchData, device: torch.device) -> Model:
    """The model from the weights in ``folder``. Raises LostStateError unless those give the recorded validation score.

    A refitted run has no such score, so the run that it repeats vouches for it.
    """
    if run.refit is None:
        return verified_model(run, folder.weights, data, device)
    first = folder.before_refit.load()
    if first is not None and folder.before_refit.weights.exists():
        verified_model(first, folder.before_refit.weights, data, device)
    return trained_model(run, run.scored_config, folder.weights, data, device)


def evaluate_on_test(
    workspace: Workspace,
    folder: RunFolder,
    run: Run,
    dataset: Dataset,
    device: torch.device,
    model: Model | None = None,
) -> None:
    """Score ``model``, or else the weights in ``folder``. Store the per-query results, and the means in the record."""
    keep_freed_memory()
    with repeatably(run.repeatable), rounding_as(run):
        if model is None:
            model = model_to_test(folder, run, dataset.visible, device)
        dataset = dataset if run.refit is None else dataset.refitted()
        if run.evaluation < EVALUATION_RULES:
            validate_again(run, model, dataset.visible)
        workspace.add_to_ledger(run, folder)
        holdout = final_holdout(dataset, run.setup.rules.hide_seen, device)
        _store(evaluate_model(model, holdout, run.seed, metric=run.setup.rules.metric), folder, run, dataset)


def evaluate_outside_lists(workspace: Workspace, folder: RunFolder, run: Run, dataset: Dataset, tops: Tensor) -> None:
    """Like ``evaluate_on_test``, for another tool's list for each test query."""
    workspace.add_to_ledger(run, folder)
    metrics = metrics_at(cutoff for cutoff in dataset.visible.cutoffs if cutoff <= tops.shape[1])
    _store(evaluate_lists(tops, final_holdout(dataset, False, CPU), metrics), folder, run, dataset)


def add_test_metrics(
    workspace: Workspace, folder: RunFolder, dataset: Dataset, metrics: Sequence[str], device: torch.device
) -> None:
    """Add ``metrics`` to the per-query results of a run that has been tested.

    They come from its stored lists. If those are too short, its weights rank again, which is another look.
    """
    table, run, depth = folder.queries(), folder.load(), depth_needed(metrics)
    assert run is not None
    visible = dataset.visible
    dataset = dataset if run.refit is None else dataset.refitted()
    tops = torch.tensor(stored_lists(table), dtype=torch.long)
    if tops.shape[1] < depth:
        model = model_to_test(folder, run, visible, device).eval()
        require_depth(model, depth)
        workspace.add_to_ledger(run, folder)
        with scoring_as(run, device):
            tops, _ = top_lists(model.scorer(), final_holdout(dataset, run.setup.rules.hide_seen, device), depth)
    for name, values in evaluate_lists(tops.cpu(), final_holdout(dataset, False, CPU), metrics).per_query.items():
        table = table.drop_columns([name] if name in table.column_names else [])
        table = table.append_column(_metric_field(name), [values.numpy()])
    folder.save_queries(table)


def has_metric(folder: RunFolder, metric: str) -> bool:
    """Whether the run's per-query results hold ``metric``, and from its present source if it is a user's own."""
    schema = folder.queries().schema
    return metric in schema.names and (schema.field(metric).metadata or {}) == (_metric_field(metric).metadata or {})


def _metric_field(name: str) -> pa.Field:
    return pa.field(name, pa.float64(), metadata=plugins.digests([name]))


def _store(evaluation: Evaluation, folder: RunFolder, run: Run, dataset: Dataset) -> None:
    columns = {"user": dataset.ids.users.take(evaluation.users.numpy())}
    columns |= {name: values.numpy() for name, values in evaluation.per_query.items()}
    columns["top"] = pa.FixedSizeListArray.from_arrays(evaluation.top.int().flatten().numpy(), evaluation.top.shape[1])
    if evaluation.revisits is not None:
        columns["revisit"] = evaluation.revisits.numpy()
    folder.save_queries(pa.table(columns))
    run.test = evaluation.means
    folder.save(run)
