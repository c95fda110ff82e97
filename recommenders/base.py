"""The model interface."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Literal, TypeVar

from torch import Tensor, nn
from torch.optim import AdamW

from recommenders.batches import BatchKind
from recommenders.config import GradientConfig, ModelConfig
from recommenders.diffusion.config import ForwardConfig
from recommenders.diffusion.control import ControlConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.memory import require_memory
from recommenders.scenarios import Scenario
from recommenders.stages import Loss, Objective, OnValidation, OptimiserKind, Pass, Scorer, Stage

ConfigT = TypeVar("ConfigT", bound=ModelConfig)
ColdStart = tuple[Literal["users", "items"], ...]


class Recommender(nn.Module, Generic[ConfigT]):
    """Says what to optimise and how to score. It owns no loop and no seed.

    A simple model sets ``config_class``, ``scenarios`` and ``batches``, and writes ``loss`` and ``score``. A harder one
    overrides ``stages``. The constructor runs with the data's device as the default; anywhere else, name the device of
    a new tensor. Everything learnt or drawn that affects a score must be in the state dict.
    """

    config_class: ClassVar[type[ModelConfig]]
    """The model's config class. It is required."""
    scenarios: ClassVar[tuple[Scenario, ...]]
    """The scenarios in which the model works. It is required."""
    batches: ClassVar[BatchKind]
    """What yields the batches that ``loss`` gets, such as ``triples``. Any function of the data and a batch size will
    do."""
    optimiser: ClassVar[OptimiserKind] = staticmethod(partial(AdamW, fused=True))
    """A class of ``torch.optim``, or a ``functools.partial`` of one. The default is AdamW."""
    version: ClassVar[int] = 1
    """Raise it when the model's results change, so that old and new trials are not mixed."""
    deterministic: ClassVar[bool] = False
    """Set it if the seed makes no difference. A final then runs once."""
    personalised: ClassVar[bool] = True
    """Whether it should score higher than popularity. Reports mark such a model if it does not."""
    cold_start: ClassVar[ColdStart] = ()
    """Holds "users" if it can score a user from a history alone, and "items" if it can score an item from its features
    alone."""
    control_model: ClassVar[str | None] = None
    """The name of another model that is this one without diffusion. Otherwise see ``ControlConfig``."""
    small_settings: ClassVar[Mapping[str, object]] = {}
    """Settings with which the model learns the demo data in seconds, for the contract tests."""
    affects: ClassVar[Mapping[str, str]] = {}
    """Maps a setting to ``SCORING`` if it changes only the scores, or else to the name of the first stage that it
    changes. A sweep then trains less. A setting that is not listed affects every stage."""

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__()
        self.check_memory(config, data)
        self.config = config
        self.data = data

    @classmethod
    def uses_diffusion(cls) -> bool:
        """Whether reports count it as a diffusion model, and not as a baseline."""
        return issubclass(cls.config_class, ForwardConfig | ControlConfig)

    @classmethod
    def check(cls, config: ConfigT, data: TrainingData) -> None:
        """Raise InputError if these settings cannot work on this data. Called before anything trains."""

    @classmethod
    def memory_needed(cls, config: ConfigT, data: TrainingData) -> int:
        """An estimate in bytes, for a model that can outgrow a machine which holds its data."""
        return 0

    @classmethod
    def check_memory(cls, config: ConfigT, data: TrainingData) -> None:
        who = f"With {data.user_count:,} users, {data.item_count:,} items and these settings, {cls.__name__}"
        require_memory(cls.memory_needed(config, data), data.device, who)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Any]:
        """One pass of batches. Override it for batches that depend on the settings."""
        return type(self).batches(data, batch_size)

    def loss(self, batch: Any) -> Loss:
        """The scalar to minimise, or a dict of its parts, each of which then gets a curve. The parts are added up,
        unless one is called "loss": then that alone is minimised."""
        raise NotImplementedError(f"{type(self).__name__} needs a loss, or stages of its own")

    def score(self, queries: Queries) -> Tensor:
        """Every item's score for each query, (queries, items). Higher is better."""
        raise NotImplementedError(f"{type(self).__name__} needs a score or a scorer")

    def scorer(self) -> Scorer:
        """The scoring function for the present weights. Override it to do shared work once per evaluation."""
        return self.score

    def weight_penalty(self) -> float:
        """The weight of an L2 penalty on every parameter, for a method that has no penalty of its own."""
        return 0.0

    def stages(self) -> Sequence[Stage]:
        """How the model is trained. Override it in place of ``loss`` for several stages or optimisers."""
        config = self.config
        if not isinstance(config, GradientConfig):
            raise TypeError(f"{type(self).__name__} needs a GradientConfig, or stages of its own")
        parameters = list(self.parameters())
        objective = Objective("train", self.loss, parameters, config.lr, config.weight_decay, l2=self.weight_penalty())
        epoch = [Pass(self.examples, config.batch_size, [objective])]
        return [Stage("train", epoch, OnValidation(config.check_every))]
