"""Makes MLflow's pages show the scores, which its tables leave out until a user picks the columns.

MLflow keeps a shared view as JSON in a tag of the experiment, and a link can name it.
"""

import json
import re

from mlflow import MlflowClient

from harness.workspace.records.sweeps import SweepSpec

LOCAL_UI = "http://127.0.0.1:5000"  # where `mlflow ui` listens by default
DESCRIPTION, OPENING = "mlflow.note.content", "Best: "
LISTED = 5  # sweeps in the description


def save_trials_view(client: MlflowClient, experiment_id: str, run_id: str, spec: SweepSpec) -> str:
    """The trials of the sweep ``run_id``, best first and beside their settings. Returns the view's address."""
    columns = ["metrics.`score`", "metrics.`epochs`", *(f"params.`{axis}`" for axis in spec.axes), "tags.`outcome`"]
    return _save_view(
        client, experiment_id, run_id, f"tags.`mlflow.parentRunId` = '{run_id}' and tags.kind = 'trial'", columns
    )


def describe_experiment(client: MlflowClient, experiment_id: str) -> None:
    """Put the best scores on MLflow's home page, with a link to all of them. A description of the user's own stays."""
    tests = (f"metrics.`test_mean/{name}_at_20`" for name in ("ndcg", "recall"))
    sweeps, columns = (
        "tags.kind = 'sweep'",
        ["metrics.`score`", "metrics.`trials`", *tests, "params.`metric`", "tags.`row`"],
    )
    address = _save_view(client, experiment_id, "sweeps", sweeps, columns)
    if client.get_experiment(experiment_id).tags.get(DESCRIPTION, OPENING).startswith(OPENING):
        # A sweep that has no score yet comes last in this order.
        best = client.search_runs([experiment_id], sweeps, order_by=["metrics.score DESC"], max_results=LISTED)
        scores = [
            f"{_plain(run.data.tags.get('row', run.info.run_name))} {run.data.metrics['score']:.2%} "
            f"({run.data.tags['data.scenario']}, validation {_plain(run.data.params['metric'])})."
            for run in best
            if "score" in run.data.metrics
        ]
        if scores:
            text = " ".join([f"{OPENING}{scores[0]} [All scores]({address}).", *scores[1:]])
            client.set_experiment_tag(experiment_id, DESCRIPTION, text)


def link(server: str | None, address: str) -> str:
    """To the tracking server if it is one that a browser can open, and otherwise to `mlflow ui`."""
    if not (server and server.startswith(("http://", "https://"))):
        return f"{LOCAL_UI}/{address}"
    return f"{re.sub('//[^/]*@', '//', server).rstrip('/')}/{address}"  # without any password


def _save_view(client: MlflowClient, experiment_id: str, key: str, wanted: str, columns: list[str]) -> str:
    view = {"searchFilter": wanted, "orderByKey": "metrics.`score`", "orderByAsc": False, "selectedColumns": columns}
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{key}", json.dumps(view))
    return f"#/experiments/{experiment_id}/runs?viewStateShareKey={key}&workflowType=machine_learning"


def _plain(text: str) -> str:
    """The description is Markdown, and the home page shows its source, so its marks are dropped and not escaped."""
    return re.sub(r"[][<>`*\\]", "", text)
