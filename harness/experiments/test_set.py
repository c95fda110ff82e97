"""The only way to the test rows. Every evaluation on them goes into the ledger first."""

import pyarrow as pa
import torch

from harness.datasets.dataset import Dataset, SearchData
from harness.evaluation.holdouts import final_holdout, validation_holdout
from harness.training.models import Model, evaluate_model
from harness.training.rescoring import timed_validation
from harness.training.runs import trained_model
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.records import EVALUATION_RULES, Run


def validate_again(run: Run, model: Model, data: SearchData) -> None:
    """Bring a run that was scored under earlier evaluation rules up to today's. ``model`` has its weights."""
    rules, settings = run.setup.rules, run.chosen.settings if run.chosen else {}
    holdout = validation_holdout(data, rules.hide_seen, model.data.device)
    run.scored = [timed_validation(model, settings, holdout, run.seed, rules.metric)]
    run.evaluation, run.test = EVALUATION_RULES, None


def evaluate_on_test(
    workspace: Workspace,
    folder: RunFolder,
    run: Run,
    dataset: Dataset,
    device: torch.device,
    model: Model | None = None,
) -> None:
    """Score ``model``, or else the weights in ``folder``. Store the per-query results, and the means in the record."""
    if model is None:
        model = trained_model(run, run.scored_config, folder.weights, dataset.visible, device)
    if run.evaluation < EVALUATION_RULES:
        validate_again(run, model, dataset.visible)
    rules = run.setup.rules
    workspace.add_to_ledger(run, folder)
    evaluation = evaluate_model(model, final_holdout(dataset, rules.hide_seen, device), run.seed, metric=rules.metric)
    columns = {"user": dataset.ids.users.take(evaluation.users.numpy())}
    columns |= {name: values.numpy() for name, values in evaluation.per_query.items()}
    columns["top"] = pa.FixedSizeListArray.from_arrays(evaluation.top.int().flatten().numpy(), evaluation.top.shape[1])
    if evaluation.revisits is not None:
        columns["revisit"] = evaluation.revisits.numpy()
    folder.save_queries(pa.table(columns))
    run.test = evaluation.means
    folder.save(run)
