"""A request for a sweep has one origin: a search, a stored sweep, another row's winner, or a shipped config.

Each origin has a class, whose fields are all that it takes. Like requests.py, this module imports nothing slow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal

from typer import Option

from harness.requests import TUNED, DataRequest, Preset, RuleRequest, Search, given
from recommenders.errors import InputError
from recommenders.names import match_name


@dataclass(frozen=True)
class Borrowed:
    """A config that another row tries. This row takes the values that fit its own axes."""

    settings: Mapping[str, Any]


# What to train before the sampler's configs: values of the axes, another row's, or the configs that ship.
Try = Mapping[str, object] | Borrowed | Literal["tuned"]


@dataclass(frozen=True)
class NewSearch:
    limit: ClassVar = "This starts a search, and not a stored --sweep"

    model: str
    data: DataRequest = field(default_factory=DataRequest)
    rules: RuleRequest = field(default_factory=RuleRequest)
    settings: Mapping[str, object] = field(default_factory=dict)  # fixed, and so not searched
    preset: str | None = None
    search: Search = field(default_factory=Search)
    tries: Sequence[Try] = ()
    own_sampler: Any = None  # an Optuna sampler, in place of the one that ``search`` names
    name: str | None = None  # of its row in a report; "" takes an earlier name away
    control: bool = False  # search for the model's control instead
    variant_of: str | None = None  # the model of the row that it is an ablation or a control of


@dataclass(frozen=True)
class StoredSweep:
    limit: ClassVar = "--sweep goes on under the sweep's stored settings"

    sweep: str
    redo: bool = False
    search: Search = field(default_factory=Search)
    tries: Sequence[Try] = ()
    own_sampler: Any = None
    name: str | None = None

    def __post_init__(self) -> None:
        refused = [name for name in given(self.search) if name not in Search.MAY_CHANGE]
        if refused:
            raise _refusal(StoredSweep, refused[0])


@dataclass(frozen=True)
class TakenWinner:
    limit: ClassVar = "--from takes over a config and searches nothing"

    parent: str  # a row or a sweep
    model: str | None = None  # without one, it is the parent's
    data: DataRequest = field(default_factory=DataRequest)
    rules: RuleRequest = field(default_factory=RuleRequest)
    settings: Mapping[str, object] = field(default_factory=dict)  # laid over the winner's
    name: str | None = None
    trial: int | None = None  # takes this trial of the sweep ``parent``, in place of its winner


@dataclass(frozen=True)
class ShippedConfig:
    limit: ClassVar = "--config tuned takes a config as it ships, which --from can then vary"

    model: str
    data: DataRequest = field(default_factory=DataRequest)
    rules: RuleRequest = field(default_factory=RuleRequest)
    name: str | None = None


SweepRequest = NewSearch | StoredSweep | TakenWinner | ShippedConfig
FLAGS = {
    "settings": "set",
    "parent": "from",
    "tries": "try",
    "own_sampler": "sampler",
    "time_limit": "trial-time-limit",
}


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a sweep's configs come from, and which row they are for. These are flags, and arguments of api.tune."""

    sweep: Annotated[str | None, Option(help="Go on with this stored sweep, under its stored settings.")] = None
    redo: Annotated[bool, Option("--redo", help="If that sweep is stale, start it again under today's code.")] = False
    parent: Annotated[
        str | None, Option("--from", metavar="ROW", help="Take over this row's winning config, and search nothing.")
    ] = None
    config: Annotated[
        str | None, Option(metavar="tuned", help="Take the config that ships for this data, and search nothing.")
    ] = None
    control: Annotated[bool, Option("--control", help="Tune the model's control without diffusion instead.")] = False
    preset: Preset = None
    name: Annotated[str | None, Option(help="The name of its row in a report.", show_default="the model's")] = None

    def request(self, **others: Any) -> SweepRequest:
        """The one request that these flags and the ``others`` make. Whatever its origin does not take is refused."""
        asked = {name: value for name, value in others.items() if _given_names(name, value)} | given(self)
        kind = self._kind()
        if kind is ShippedConfig:
            match_name(asked.pop("config"), [TUNED], "config")
        taken = {one.name for one in fields(kind)}
        for name, value in asked.items():
            if name not in taken:
                raise _refusal(kind, _given_names(name, value)[0])
        if kind in (NewSearch, ShippedConfig) and "model" not in asked:
            raise InputError("Give --model and --dataset, or --sweep to go on with a stored sweep.")
        return kind(**asked)

    def _kind(self) -> type[SweepRequest]:
        if self.sweep:
            return StoredSweep
        if self.config is not None:
            return ShippedConfig
        return TakenWinner if self.parent else NewSearch


def _given_names(name: str, value: object) -> list[str]:
    """``name`` if it has a value, or those of a group's fields that have one. Any origin takes the data folder."""
    if isinstance(value, DataRequest | RuleRequest | Search):
        return [one for one in given(value) if one != "data_dir"]
    return [] if value is None or value in ((), {}) else [name]


def _refusal(kind: type[SweepRequest], name: str) -> InputError:
    flag = FLAGS.get(name, name.replace("_", "-"))
    return InputError(f"{kind.limit}, so it takes no --{flag}.")
