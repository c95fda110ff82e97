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
    """The dataset's name."""
    scenario: Scenario
    """The kind of task."""
    protocol: str
    """The protocol's name."""
    fingerprint: str
    """A hash of the split's rows and the item features."""
    modalities: list[str] = Field(default_factory=list)
    """The item features that it has."""
    missing_modalities: list[str] = Field(default_factory=list)
    """Those that its card lists, and whose files were missing."""
    recipes: dict[str, str] = Field(default_factory=dict)
    """How each modality's features were made, where that is known."""
    synthetic: bool = False
    """Whether the data is generated."""
    leaks: list[Leak] | None = None
    """The ways in which training sees held-out rows. It is null if nobody has looked."""
    definition: Protocol | None = None
    """The protocol's keys. It is null in an older record, whose protocol is the preset of that name."""
    given_split: str | None = None
    """The proportions, such as 70:20:10, if the data came with its split."""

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
    """The validation metric that early stopping and the search maximise."""
    max_epochs: PositiveInt = 1000
    """The most epochs of a stage."""
    patience: PositiveInt = 20
    """The checks without a gain after which a stage ends."""
    time_limit: PositiveFloat | None = None
    """The seconds after which a run ends with its present epoch."""
    hide_seen: bool = True
    """Whether a user's earlier items are hidden from a ranking."""
    precision: Precision = "float32"
    """The arithmetic of training."""
    compile: bool = False
    """Whether training goes through torch.compile."""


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
