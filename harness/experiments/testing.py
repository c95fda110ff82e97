"""The only way to the test rows. Every evaluation on them goes into the ledger first."""

import pyarrow as pa
import pyarrow.parquet as pq

from harness.datasets.dataset import Dataset
from harness.evaluation.holdouts import final_holdout
from harness.training.models import Model, evaluate_model
from harness.workspace.files import replacing
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.records import Run

PER_QUERY_FORMAT = "1"


def evaluate_on_test(workspace: Workspace, folder: RunFolder, run: Run, model: Model, dataset: Dataset) -> None:
    """Store the per-query results, and add their means to the run's record."""
    workspace.note_look(run, folder)
    evaluation = evaluate_model(model, final_holdout(dataset, run.setup.rules.hide_seen, model.data.device), run.seed)
    columns = {"user": dataset.ids.users.take(evaluation.users.numpy())}
    columns |= {name: values.numpy() for name, values in evaluation.per_query.items()}
    with replacing(folder.per_query) as partial:
        pq.write_table(pa.table(columns, metadata={"harness_format": PER_QUERY_FORMAT}), partial)
    run.test = evaluation.means
    folder.save(run)
