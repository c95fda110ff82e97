"""Makes MLflow's pages show the scores, which its tables leave out until a user picks the columns.

MLflow keeps a shared view as JSON in a tag of the experiment, and a link can name it. Descriptions hold those links:
the experiment's leads to the ranked sweeps of each split, and a sweep's to its ranked trials.
"""

import json
import re
import zlib
from collections.abc import Callable, Mapping

from mlflow import MlflowClient
from mlflow.entities import RunData

from harness.tracking.clients import tagged_runs
from harness.workspace.records.finals import Final
from harness.workspace.records.runs import Run
from harness.workspace.records.sweeps import SweepSpec

DESCRIPTION = "mlflow.note.content"
WRITTEN = "mlflow.note.harnessChecksum"  # of the last description that the harness wrote. The prefix hides the tag.
LONGEST_DESCRIPTION = 5000  # characters, which is MLflow's limit for an experiment's tag
# Sweeps are ranked together only if they agree in these.
SPLIT_TAGS, SPLIT_PARAMS = ("data.scenario", "data.protocol", "data.fingerprint"), ("hide_seen", "metric")
SWEEP_COLUMNS = [
    "metrics.`score`",
    *(f"metrics.`test_{figure}/{name}_at_20`" for name in ("ndcg", "recall") for figure in ("mean", "std")),
    "metrics.`trials`",
    "tags.`row`",
    "tags.`data.scenario`",
]


def save_trials_view(client: MlflowClient, experiment_id: str, run_id: str, spec: SweepSpec) -> str:
    """The trials of the sweep ``run_id``, best first and beside their settings. Returns the view's address."""
    columns = ["metrics.`score`", "metrics.`epochs`", *(f"params.`{axis}`" for axis in spec.axes), "tags.`outcome`"]
    view = _view(f"tags.`mlflow.parentRunId` = '{run_id}' and tags.kind = 'trial'", columns)
    client.set_experiment_tag(experiment_id, _view_tag(run_id), view)
    return _address(experiment_id, run_id)


def sweep_description(spec: SweepSpec, best: Run | None, final: Final | None, address: str, advice: str) -> str:
    """In Markdown. ``address`` is that of its trials, and ``advice`` says which config to take after a final."""
    metric, link = spec.setup.rules.metric, f"[All trials, ranked]({address})"
    if best is None:
        return f"No trial is complete yet. {link}"
    paragraphs = [f"Best: trial {best.trial}, with validation {_plain(metric)} {best.score:.2%}. {link}"]
    if spec.axes:  # an indented line is shown as it is, whatever marks the user's values hold
        settings = " ".join(f"{axis}={json.dumps(best.scored_config.get(axis))}" for axis in spec.axes)
        paragraphs.append(f"    {settings[:2000]}")
    if final:
        paragraphs.append(f"The final chose trial {final.trial}. {advice.strip()}")
    return "\n\n".join(paragraphs)


def describe_experiment(client: MlflowClient, experiment_id: str, stands: Callable[[RunData], bool]) -> None:
    """Put the best row of each split on MLflow's home page, with a link to all of that split's sweeps.

    Only a sweep that ``stands`` can be the best.
    """
    splits: dict[str, list[RunData]] = {}
    for run in tagged_runs(client, experiment_id, "kind", "sweep"):
        if "metric" in run.data.params:  # a sweep that has only just been created has no parameters
            splits.setdefault(_same_split(run.data), []).append(run.data)
    text, tags = "", {}
    for number, (wanted, sweeps) in enumerate(sorted(splits.items()), 1):
        key = f"sweeps-{_checksum(wanted)}"
        tags[_view_tag(key)] = _view(wanted, SWEEP_COLUMNS)
        # MLflow folds all but the first paragraph away, so that one must tell of the others.
        count = f" (split {number} of {len(splits)})" if len(splits) > 1 else ""
        paragraph = f"{_best_of(sweeps, stands)} [All scores]({_address(experiment_id, key)}){count}\n\n"
        if len(text + paragraph) <= LONGEST_DESCRIPTION:
            text += paragraph
    stored = client.get_experiment(experiment_id).tags
    for tag, value in (tags | description_tags(stored, text.strip())).items():
        if stored.get(tag) != value:
            client.set_experiment_tag(experiment_id, tag, value)


def description_tags(stored: Mapping[str, str], text: str) -> dict[str, str]:
    """The tags that make ``text`` the description. There are none if the user has written or edited the present one."""
    present = stored.get(DESCRIPTION, "")
    # Earlier releases kept no checksum, and began in this way.
    ours = stored[WRITTEN] == _checksum(present) if WRITTEN in stored else present.startswith("Best: ")
    return {DESCRIPTION: text, WRITTEN: _checksum(text)} if ours or not present else {}


def _same_split(sweep: RunData) -> str:
    """The search for the sweeps that this one can be compared with."""
    fields = {f"tags.`{name}`": sweep.tags.get(name) for name in SPLIT_TAGS}
    fields |= {f"params.`{name}`": sweep.params.get(name) for name in SPLIT_PARAMS}
    # MLflow's searches have no way to escape a quote. A protocol with one in its name is still told by its fingerprint.
    clauses = [f"{field} = '{value}'" for field, value in fields.items() if value and not re.search(r"['\\]", value)]
    return " and ".join(["tags.kind = 'sweep'", *clauses])


def _best_of(sweeps: list[RunData], stands: Callable[[RunData], bool]) -> str:
    split = _plain(sweeps[0].tags.get("split", sweeps[0].tags["data.scenario"]))
    scored = sorted((sweep for sweep in sweeps if "score" in sweep.metrics), key=lambda sweep: -sweep.metrics["score"])
    if not scored:
        return f"No trial is complete yet on {split}."
    best = next(filter(stands, scored), None)
    if best is None:
        return f"Every sweep with a score on {split} is dropped or stale."
    row, metric = _plain(best.tags.get("row", best.params["model"])), _plain(best.params["metric"])
    return f"{row} is best on {split}, with validation {metric} {best.metrics['score']:.2%}."


def _view(wanted: str, columns: list[str]) -> str:
    view = {"searchFilter": wanted, "orderByKey": "metrics.`score`", "orderByAsc": False, "selectedColumns": columns}
    return json.dumps(view)


def _view_tag(key: str) -> str:
    return f"mlflow.sharedViewState.{key}"


def _address(experiment_id: str, key: str) -> str:
    return f"#/experiments/{experiment_id}/runs?viewStateShareKey={key}&workflowType=machine_learning"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _plain(text: str) -> str:
    """The description is Markdown, and the home page shows its source, so its marks are dropped and not escaped."""
    return re.sub(r"[][<>`*\\]", "", text)
