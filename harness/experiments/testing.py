"""The only way to the test rows. Every evaluation on them goes into the ledger first."""

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from harness.datasets.dataset import Dataset
from harness.evaluation.holdouts import final_holdout
from harness.training.models import evaluate_model, load_weights
from harness.training.runs import untrained_model
from harness.workspace.files import replacing
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.records import Run

PER_QUERY_FORMAT = "1"


def evaluate_on_test(workspace: Workspace, folder: RunFolder, run: Run, dataset: Dataset, device: torch.device) -> None:
    """Score with the run's stored weights, store the per-query results, and add their means to its record."""
    model = untrained_model(run, run.scored_config, dataset.visible, device)
    load_weights(model, folder.weights)
    workspace.note_look(run, folder)
    evaluation = evaluate_model(model, final_holdout(dataset, run.setup.rules.hide_seen, device), run.seed)
    columns = {"user": dataset.ids.users.take(evaluation.users.numpy())}
    columns |= {name: values.numpy() for name, values in evaluation.per_query.items()}
    with replacing(folder.per_query) as partial:
        pq.write_table(pa.table(columns, metadata={"harness_format": PER_QUERY_FORMAT}), partial)
    run.test = evaluation.means
    folder.save(run)
