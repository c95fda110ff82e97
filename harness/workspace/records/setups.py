"""What the runs of one comparison have in common: the model, the data and the rules."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from harness.workspace.files import Part
from harness.workspace.protocol import ColdStart, Protocol
from recommenders.scenarios import Scenario

Precision = Literal["float32", "tf32", "bf16"]
Settings = dict[str, JsonValue]
Leak = Literal["future", "twins"]
OUTSIDE = "outside"  # stands for the model in the records of another tool's lists

LEAK_LABELS: dict[Leak, str] = {"future": "trained on later events", "twins": "twin items kept"}


class DataInfo(Part):
    name: str
    scenario: Scenario
    protocol: str  # its name
    fingerprint: str
    modalities: list[str] = Field(default_factory=list)
    missing_modalities: list[str] = Field(default_factory=list)
    recipes: dict[str, str] = Field(default_factory=dict)  # how a modality's features were made, where that is known
    synthetic: bool = False
    leaks: list[Leak] | None = None  # the ways in which training sees held-out rows; None if nobody has looked
    definition: Protocol | None = None  # None in an older record, whose protocol is the preset of that name
    given_split: str | None = None  # such as "70:20:10", if the data came with its split

    @property
    def refit(self) -> bool:
        return self.definition is not None and self.definition.refit

    @property
    def cold_start(self) -> ColdStart | None:
        return self.definition.cold_start if self.definition else None

    @property
    def cutoffs(self) -> list[int]:
        return self.definition.cutoffs if self.definition else []

    @property
    def hides(self) -> bool:
        """Whether the protocol hides a user's earlier items."""
        return self.definition.hides if self.definition else self.scenario != "poi"

    @property
    def label(self) -> str:
        split = f"given split {self.given_split}" if self.given_split else self.protocol
        details = [self.scenario, split, *["refitted"] * self.refit, *["synthetic"] * self.synthetic]
        if self.cold_start:
            details.append(f"new {self.cold_start}")
        if self.modalities:
            details.append(" + ".join(self.modalities))
        if self.missing_modalities:
            details.append("no " + " or ".join(self.missing_modalities))
        details += [LEAK_LABELS[leak] for leak in self.leaks or []]
        return f"{self.name} ({', '.join(details)})"


class Rules(Part):
    """How a run is judged, when it stops, and the arithmetic of its training."""

    metric: str = "ndcg@20"
    max_epochs: PositiveInt = 1000
    patience: PositiveInt = 20
    time_limit: PositiveFloat | None = None  # seconds
    hide_seen: bool = True
    precision: Precision = "float32"
    compile: bool = False


class Setup(Part):
    """What the runs of one comparison have in common."""

    model: str
    model_version: int
    data: DataInfo
    rules: Rules
    code: dict[str, str] = Field(default_factory=dict)  # the hash of each plugin's source, by "KIND NAME"

    @property
    def split(self) -> tuple[str, ...]:
        """Results can be compared only if this is equal."""
        data = self.data
        ways = ["unhidden"] * (not self.rules.hide_seen) + ["refitted"] * data.refit
        return data.scenario, data.protocol, data.name, data.fingerprint, " ".join(ways)

    @property
    def task(self) -> tuple[str, str]:
        """The splits of one task share a table."""
        return self.data.scenario, self.data.protocol

    @property
    def label(self) -> str:
        return self.data.label + ("" if self.rules.hide_seen or self.data.scenario == "poi" else ", nothing hidden")


def deciding_metric(setups: Sequence[Setup]) -> str:
    """What chooses among sweeps: the metric that they all maximised, or else the default."""
    metrics = {setup.rules.metric for setup in setups}
    return metrics.pop() if len(metrics) == 1 else Rules().metric
