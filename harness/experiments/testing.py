"""The only way to the test rows. Every evaluation on them goes into the ledger first."""

import pyarrow as pa
import torch

from harness.datasets.dataset import Dataset
from harness.evaluation.holdouts import final_holdout
from harness.training.models import Model, evaluate_model
from harness.training.runs import trained_model
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.records import Run


def evaluate_on_test(
    workspace: Workspace,
    folder: RunFolder,
    run: Run,
    dataset: Dataset,
    device: torch.device,
    model: Model | None = None,
) -> None:
    """Score with the run's stored weights, store the per-query results, and add their means to its record."""
    if model is None:
        model = trained_model(run, run.scored_config, folder.weights, dataset.visible, device)
    rules = run.setup.rules
    workspace.note_look(run, folder)
    evaluation = evaluate_model(model, final_holdout(dataset, rules.hide_seen, device), run.seed, metric=rules.metric)
    columns = {"user": dataset.ids.users.take(evaluation.users.numpy())}
    columns |= {name: values.numpy() for name, values in evaluation.per_query.items()}
    columns["top"] = pa.FixedSizeListArray.from_arrays(evaluation.top.int().flatten().numpy(), evaluation.top.shape[1])
    if evaluation.revisits is not None:
        columns["revisit"] = evaluation.revisits.numpy()
    folder.save_queries(pa.table(columns))
    run.test = evaluation.means
    folder.save(run)
