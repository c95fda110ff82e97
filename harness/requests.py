"""What a user asks for, with every default. The commands, harness.api and suites all make these requests.

A field's annotation is also its command-line flag. This module imports nothing slow, so that --help is instant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args

from typer import Option

from harness.durations import seconds
from harness.metric_names import metric_name
from harness.workspace.records.setups import Precision, Rules
from harness.workspace.records.sweeps import SearchOptions
from recommenders.errors import InputError
from recommenders.names import match_name

SAMPLERS = ("forecast", "tpe", "random", "grid", "gp")
PRUNERS = ("pause", "asha", "median", "none")
SPACES = ("paper", "wide")
TUNED = "tuned"  # what a user types for the config that ships with the harness
SEEDS, FINALISTS = 5, 1
RULES = Rules()

_data, _stopping, _search, _machine, _advanced = (
    partial(Option, rich_help_panel=panel) for panel in ("Data", "Stopping", "Search", "Machine", "Advanced")
)
DataDir = Annotated[Path | None, _data(envvar="HARNESS_DATA_DIR", help="Raw files, in a folder for each dataset.")]
Device = Annotated[str, _machine(help="auto, cpu or cuda.")]
UploadData = Annotated[
    bool, Option("--upload-data", help="Send the dataset, test rows included, to MLFLOW_TRACKING_URI too.")
]
Preset = Annotated[str | None, Option(help="A preset of the model, such as authors, laid over the dataset's.")]
Repeatable = Annotated[bool, _machine("--repeatable", help="On a GPU, give the same result to the bit. It is slower.")]
Threads = Annotated[int | None, _machine(min=1, help="CPU threads for each run.")]


def require_counts(**counts: object) -> None:
    """Refuse each named value that is neither None nor a whole number from 1."""
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int) and count > 0):
            raise InputError(f"{name} takes a whole number from 1, not {count!r}.")


def given(request: Any) -> dict[str, Any]:
    """The fields of a request that differ from their defaults."""
    defaults = vars(type(request)())
    return {name: value for name, value in vars(request).items() if value != defaults[name]}


@dataclass(frozen=True)
class DataRequest:
    """A dataset, with the flags that say how to read and split it."""

    dataset: Annotated[str, Option(help="A catalogue name, a file, a folder or the path of a card.")] = ""
    data_dir: DataDir = None
    scenario: Annotated[str | None, _data(help="cf, sequential, multimodal, poi or cross-domain.")] = None
    protocol: Annotated[str | None, _data(help="standard, eval4direc, time-to-split, or a YAML file of your own.")] = (
        None
    )
    columns: Annotated[
        str | None, _advanced(help="By name (user=Customer,item=SKU) or by position (item,user,-,timestamp).")
    ] = None
    date_format: Annotated[
        str | None, _advanced(help="How times are written: a pattern such as %d/%m/%Y, or s, ms, us or ns.")
    ] = None
    target: Annotated[str | None, _advanced(help="Which of a folder's two tables is the target domain.")] = None
    split_seed: Annotated[int, _data(min=0, help="The seed of a split that has to be random.")] = 0
    encoding: Annotated[str | None, _advanced(help="That of a text file, such as cp1252.", show_default="UTF-8")] = None
    ignore_users: Annotated[str | None, _advanced(metavar="ID,...", help="Leave out these users' rows.")] = None
    ignore_items: Annotated[str | None, _advanced(metavar="ID,...", help="Leave out these items' rows.")] = None
    as_is: Annotated[str | None, _advanced(metavar="CHECK,...", help="Overrule a check that refused the data.")] = None

    def flags(self) -> list[str]:
        """The flags that ask for it again, given the same data folder."""
        asked = given(replace(self, data_dir=None))
        return [f"--{name.replace('_', '-')}={value}" for name, value in asked.items()]

    @classmethod
    def from_flags(cls, flags: Sequence[str], data_dir: Path | None) -> Self:
        """The reverse of ``flags``, with the raw files looked for in ``data_dir``."""
        pairs = (flag.removeprefix("--").split("=", 1) for flag in flags)
        values: dict[str, Any] = {name.replace("-", "_"): value for name, value in pairs}
        return cls(data_dir=data_dir, split_seed=int(values.pop("split_seed", 0)), **values)


@dataclass(frozen=True, kw_only=True)
class Stopping:
    """How a run is judged, and when it stops. What is left out has its default, or the value of a replayed run."""

    metric: Annotated[str | None, _stopping(help="The validation metric.", show_default=RULES.metric)] = None
    max_epochs: Annotated[
        int | None, _stopping(min=1, help="The most epochs of a stage.", show_default=str(RULES.max_epochs))
    ] = None
    patience: Annotated[
        int | None,
        _stopping(
            min=1,
            help="Checks without a gain before stopping. It grows with a run's age, and no run ends before three "
            "times as many epochs.",
            show_default=str(RULES.patience),
        ),
    ] = None
    time_limit: Annotated[
        str | None,
        _stopping("--trial-time-limit", "--time-limit", help="End a run with the epoch that passes this, such as 20m."),
    ] = None
    keep_seen: Annotated[bool, _stopping("--keep-seen", help="Rank a user's earlier items too.")] = False


@dataclass(frozen=True, kw_only=True)
class RuleRequest(Stopping):
    """The stopping rules, and the arithmetic of training."""

    precision: Annotated[str | None, _machine(help="float32, or the approximate tf32 or bf16.")] = None
    compile: Annotated[bool, _machine("--compile", help="Train through torch.compile.")] = False

    def over(self, rules: Rules = RULES) -> Rules:
        """``rules``, with what this request gives laid over them."""
        require_counts(max_epochs=self.max_epochs, patience=self.patience)
        changes = {
            "metric": self.metric and metric_name(self.metric),
            "max_epochs": self.max_epochs,
            "patience": self.patience,
            "time_limit": seconds(self.time_limit),
            "hide_seen": False if self.keep_seen else None,
            "precision": self.precision and match_name(self.precision, get_args(Precision), "precision"),
            "compile": self.compile or None,
        }
        return rules.model_copy(update={name: value for name, value in changes.items() if value is not None})


INLINE = "inline"  # the address of the command's own process


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Where the runs of a sweep or a final go. Without an address, that is the caller's Ray if one is up."""

    device: Device = "auto"
    threads: Threads = None
    cpus_per_trial: Annotated[float | None, _machine(help="CPUs set aside for a run.")] = None
    gpus_per_trial: Annotated[float | None, _machine(help="0.25 packs four runs on a GPU.")] = None
    concurrency: Annotated[int | None, _machine(min=1, help="Runs at a time.")] = None
    address: Annotated[str | None, _machine(help="A Ray cluster (HOST:PORT or auto), or inline for no Ray.")] = None
    storage: Annotated[str | None, _advanced(help="A folder or URI for checkpoints, seen by every node.")] = None
    checkpoint_every: Annotated[str, _advanced(help="Training between two checkpoints.")] = "30s"
    silence_limit: Annotated[str | None, _advanced(help="Fail a run that finishes no batch for this long.")] = None
    repeatable: Repeatable = False

    def __post_init__(self) -> None:
        require_counts(threads=self.threads, concurrency=self.concurrency)
        seconds(self.checkpoint_every)
        seconds(self.silence_limit)
        if self.address == INLINE and self.concurrency not in (None, 1):
            raise InputError("--address inline trains one run at a time, so it takes no --concurrency above 1.")
        if self.address == INLINE and self.silence_limit:
            raise InputError("--address inline cannot end a run that hangs, so it takes no --silence-limit.")

    def flags(self) -> list[str]:
        """The flags that ask for it again."""
        asked = {f"--{name.replace('_', '-')}": value for name, value in given(self).items()}
        return [flag if value is True else f"{flag}={value}" for flag, value in asked.items()]


USUAL = SearchOptions(trials=30, sampler="forecast", sampler_seed=0)
PRUNER = "pause"
GRACE = 20  # epochs; a good config can score at chance for a dozen, and nothing in such a curve foretells its rise
PAUSED_GB = 10


def _search_flag(default: object, text: str, **options: Any) -> Any:
    return _search(help=text, show_default=str(default), **options)


@dataclass(frozen=True, kw_only=True)
class Search:
    """How a sweep searches. What is left out has its default, or the value of a stored sweep."""

    # These can change without starting another sweep.
    MAY_CHANGE: ClassVar = ("trials", "time_budget", "compute_budget", "paused_gb", "sampler", "sampler_seed")

    trials: Annotated[int | None, _search_flag(USUAL.trials, "The sweep's total, with those it has.", min=1)] = None
    time_budget: Annotated[str | None, _search(help="Pause the sweep after this long, such as 2h.")] = None
    compute_budget: Annotated[
        str | None, _search(help="The trials' total time, such as 2h. Without --trials, it alone ends the sweep.")
    ] = None
    space: Annotated[str | None, _search(help="paper, wide, or a YAML file of your own.", show_default="paper")] = None
    sampler: Annotated[str | None, _search_flag(USUAL.sampler, ", ".join(SAMPLERS))] = None
    sampler_seed: Annotated[int | None, _search_flag(USUAL.sampler_seed, "Another seed, another search.", min=0)] = None
    pruner: Annotated[str | None, _search_flag(PRUNER, ", ".join(PRUNERS))] = None
    grace: Annotated[int | None, _search_flag(GRACE, "Epochs before any pruning.", min=1)] = None
    cold: Annotated[bool, _search("--cold", help="Start from nothing, and not from configs that did well.")] = False
    paused_gb: Annotated[
        float | None, _advanced(min=0, help="Disk for paused trials' checkpoints.", show_default=str(PAUSED_GB))
    ] = None

    def options(self, stored: SearchOptions = USUAL) -> SearchOptions:
        """What a sweep's record keeps of it, checked. What is left out is as in ``stored``."""
        require_counts(trials=self.trials)
        options = dict(stored) | {name: value for name, value in given(self).items() if name in dict(stored)}
        if seconds(self.compute_budget) and self.trials is None:
            options["trials"] = None
        if self.sampler is not None:
            options["sampler"] = match_name(self.sampler, SAMPLERS, "sampler")
        return SearchOptions.model_validate(options)

    def pruning(self) -> tuple[str, int]:
        """The pruner's name and its grace, checked."""
        require_counts(grace=self.grace)
        pruner = match_name(self.pruner or PRUNER, PRUNERS, "pruner")
        return pruner, 0 if pruner == "none" else self.grace or GRACE

    def paused_bytes(self) -> float:
        return 1e9 * (PAUSED_GB if self.paused_gb is None else self.paused_gb)


@dataclass(frozen=True, kw_only=True)
class FinalRequest:
    """How a sweep's best configs are run again."""

    seeds: Annotated[int, Option(min=1, help="Fresh seeds for each finalist.")] = SEEDS
    top: Annotated[int, Option(min=1, help="How many of a sweep's best configs are finalists.")] = FINALISTS
    until_converged: Annotated[
        bool, Option("--until-converged", help="Train the seeds that a limit cut short again, without limits.")
    ] = False
    upload_data: UploadData = False

    def __post_init__(self) -> None:
        require_counts(seeds=self.seeds, top=self.top)
