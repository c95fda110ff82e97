"""The flags that several commands share. This module imports nothing slow, so that --help is instant."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

from typer import Option

from harness.durations import seconds
from harness.search.choices import CHECKPOINT_SECONDS
from recommenders.errors import InputError
from recommenders.names import match_name

if TYPE_CHECKING:
    from harness.datasets.loading import DataRequest
    from harness.execution.resources import ResourceRequest
    from harness.reporting.comparisons import Test
    from harness.workspace import layout

DATA, STOPPING, MACHINE = "Data", "Stopping", "Machine and output"

Model = Annotated[str, Option(help="A name that `python -m harness.catalog` lists, or your own as FILE.py:CLASS.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A model setting. Repeat it for more.")]

Dataset = Annotated[str, Option(help="A catalogue name, a file, a folder or the path of a card.")]
DataDir = Annotated[
    Path | None,
    Option(envvar="HARNESS_DATA_DIR", help="Raw files, in a folder for each dataset.", rich_help_panel=DATA),
]
Scenario = Annotated[str | None, Option(help="cf, sequential, multimodal, poi or cross-domain.", rich_help_panel=DATA)]
Protocol = Annotated[str | None, Option(help="eval4direc or standard.", rich_help_panel=DATA)]
Columns = Annotated[
    str | None,
    Option(help="By name (user=Customer,item=SKU) or by position (item,user,-,timestamp).", rich_help_panel=DATA),
]
DateFormat = Annotated[
    str | None,
    Option(help="How times are written: a pattern such as %d/%m/%Y, or s, ms, us or ns.", rich_help_panel=DATA),
]
Target = Annotated[
    str | None, Option(help="Which of a folder's two tables is the target domain.", rich_help_panel=DATA)
]
SplitSeed = Annotated[int, Option(min=0, help="The seed of a split that has to be random.", rich_help_panel=DATA)]

Metric = Annotated[
    str | None, Option(help="The validation metric to maximise.", show_default="ndcg@20", rich_help_panel=STOPPING)
]
MaxEpochs = Annotated[
    int | None, Option(min=1, help="The most epochs of a stage.", show_default="1000", rich_help_panel=STOPPING)
]
Patience = Annotated[
    int | None,
    Option(min=1, help="Checks without improvement before stopping.", show_default="20", rich_help_panel=STOPPING),
]
TimeLimit = Annotated[
    str | None, Option(help="End a run with the epoch that passes this time, such as 20m.", rich_help_panel=STOPPING)
]
KeepSeen = Annotated[bool, Option("--keep-seen", help="Rank a user's earlier items too, instead of hiding them.")]

Workspace = Annotated[Path, Option(help="The folder that holds runs/ and mlflow.db.", rich_help_panel=MACHINE)]
Device = Annotated[str, Option(help="auto, cpu or cuda.", rich_help_panel=MACHINE)]
Threads = Annotated[int | None, Option(min=1, help="CPU threads for each run.", rich_help_panel=MACHINE)]
Precision = Annotated[
    str | None,
    Option(help="Of training's products: float32, or the approximate tf32 or bf16.", rich_help_panel=MACHINE),
]
Compile = Annotated[bool, Option("--compile", help="Train through torch.compile.", rich_help_panel=MACHINE)]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.", rich_help_panel=MACHINE)]


@dataclass(frozen=True)
class DataFlags:
    dataset: Dataset
    data_dir: DataDir = None
    scenario: Scenario = None
    protocol: Protocol = None
    columns: Columns = None
    date_format: DateFormat = None
    target: Target = None
    split_seed: SplitSeed = 0

    def request(self) -> "DataRequest":
        from harness.datasets.loading import DataRequest

        return DataRequest(**asdict(self))


Only = Annotated[list[str] | None, Option(help="Only these. Repeat it for more.", rich_help_panel="Selection")]
Stars = Annotated[str, Option(help="The test behind the stars: both (users and seeds), users, seeds or none.")]
UploadData = Annotated[
    bool, Option("--upload-data", help="Send the prepared dataset, test rows included, to MLFLOW_TRACKING_URI too.")
]
UnusedDataDir = Annotated[Path | None, Option(help="Not needed: the workspace holds the prepared data.")]


@dataclass(frozen=True)
class SweepFlags:
    model: Only = None
    dataset: Only = None
    scenario: Only = None
    protocol: Only = None
    sweep: Only = None

    def sweeps(self, workspace: "layout.Workspace") -> "list[layout.SweepFolder]":
        from harness.experiments.lookup import matching_sweeps

        return matching_sweeps(workspace, *map(listed, asdict(self).values()))


def listed(given: list[str] | None) -> list[str]:
    """A repeated flag's values. Commas part them too, unless they are in the name of a file."""
    parts = (part for value in given or [] for part in ([value] if Path(value).exists() else value.split(",")))
    return [part.strip() for part in parts if part.strip()]


def star_test(typed: str) -> "Test | None":
    name = match_name(typed, ["both", "users", "seeds", "none"], "test")
    return None if name == "none" else cast("Test", name)


_ray_option = partial(Option, rich_help_panel="Ray")


@dataclass(frozen=True)
class RayFlags:
    device: Device = "auto"
    threads: Threads = None
    cpus_per_trial: Annotated[float | None, _ray_option(help="CPUs set aside for a run.")] = None
    gpus_per_trial: Annotated[float | None, _ray_option(help="0.25 packs four runs on a GPU.")] = None
    concurrency: Annotated[int | None, _ray_option(min=1, help="Runs at a time.")] = None
    address: Annotated[str | None, _ray_option(help="HOST:PORT of a Ray cluster to join.")] = None
    storage: Annotated[str | None, _ray_option(help="A folder or URI for checkpoints, seen by every node.")] = None
    checkpoint_every: Annotated[str, _ray_option(help="Training between checkpoints.")] = f"{CHECKPOINT_SECONDS:g}s"

    def request(self) -> "ResourceRequest":
        from harness.execution.resources import ResourceRequest

        given = asdict(self)
        given["checkpoint_seconds"] = seconds(given.pop("checkpoint_every"))
        return ResourceRequest(**given)


def settings(assignments: list[str] | None) -> dict[str, object]:
    """The values stay text; the model's config converts them to each setting's type."""
    parsed: dict[str, object] = {}
    for assignment in assignments or []:
        key, equals, value = (piece.strip() for piece in assignment.partition("="))
        if not (key and equals and value):
            raise InputError(f"--set takes KEY=VALUE, as in --set lr=1e-4, not '{assignment}'.")
        parsed[key] = None if value.casefold() in ("none", "null") else value
    return parsed


def rule_changes(
    metric: str | None = None,
    max_epochs: int | None = None,
    patience: int | None = None,
    time_limit: str | None = None,
    keep_seen: bool = False,
    precision: str | None = None,
    compile: bool = False,
) -> dict[str, object]:
    """The rules that were given on the command line."""
    from harness.evaluation.names import metric_name
    from harness.workspace import records

    given = {
        "metric": metric and metric_name(metric),
        "max_epochs": max_epochs,
        "patience": patience,
        "time_limit": seconds(time_limit),
        "hide_seen": False if keep_seen else None,
        "precision": precision and match_name(precision, get_args(records.Precision), "precision"),
        "compile": compile or None,
    }
    return {name: value for name, value in given.items() if value is not None}
