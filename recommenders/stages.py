"""How a model declares its training. The harness runs it.

Stages run in order. An epoch of a stage is a list of passes (with gradients), steps (without) and trainers (with a
loop of their own).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from recommenders.batches import BatchKind
from recommenders.inputs import Queries

Scorer = Callable[[Queries], Tensor]
Loss = Tensor | Mapping[str, Tensor]  # a scalar, or its parts by name
# A class of torch.optim, or a partial of one. It gets the parameters, ``lr``, and ``weight_decay`` if it takes that.
OptimiserKind = Callable[..., Optimizer]
SCORING = "scoring"  # in Recommender.affects: the setting changes nothing that is trained


@dataclass(frozen=True)
class Objective:
    """A loss, and the parameters that an optimiser of its own moves to lower it."""

    name: str
    """What the loss is called in the curves."""
    loss: Callable[[Any], Loss]
    """Maps a batch to the scalar to minimise, or to its parts, as ``Recommender.loss`` does."""
    parameters: Sequence[nn.Parameter]
    """The parameters that this objective moves."""
    lr: float
    """Their learning rate."""
    weight_decay: float = 0.0
    """The optimiser's weight decay."""
    clip_norm: float | None = None
    """The largest norm of the gradient."""
    lr_factor: Callable[[int], float] | None = None
    """Maps the number of updates made so far to a factor on ``lr``."""
    l2: float = 0.0
    """Adds this times the parameters' squared norm to what is lowered, but not to the loss that is logged."""
    optimiser: OptimiserKind | None = None
    """Takes the place of the model's ``optimiser``."""
    other_lrs: Sequence[tuple[Sequence[nn.Parameter], float]] = ()
    """Pairs of some of the parameters and a rate of their own, in place of ``lr``."""


@dataclass(frozen=True)
class Pass:
    """One run through the training data, in which each batch updates each objective in turn."""

    batches: BatchKind
    batch_size: int
    objectives: Sequence[Objective]


@dataclass(frozen=True)
class Step:
    """Work without gradients or dropout, such as rebuilding a graph. It may return figures to log."""

    run: Callable[[], Mapping[str, float] | None]


class Trainer(ABC):
    """A training loop of the model's own, such as its authors'. The harness runs it an epoch at a time.

    The weights that it trains must be the model's. ``--precision bf16`` and ``--compile`` do not reach into it.
    """

    @abstractmethod
    def train_epoch(self) -> float | Tensor | Mapping[str, float | Tensor] | None:
        """Train for one epoch. It may return the epoch's loss, or that loss's parts by name."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that it carries from one epoch to the next besides the weights, such as its optimiser's state dict. It
        can hold tensors, and Python's own numbers, texts, lists and dicts."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what ``state_dict`` gave. Its tensors are now on the CPU."""


@dataclass(frozen=True)
class OnValidation:
    """Stop when validation no longer improves, and go back to the best check."""

    check_every: int = 1
    """The number of epochs between two checks."""
    scorer: Callable[[], Scorer] | None = None
    """Makes the scoring function of a stage that is not judged by the model's own scores."""
    warm_up: int = 0
    """Epochs that use up no patience, for a plateau that lasts over three patiences."""


@dataclass(frozen=True)
class OnLoss:
    """Stop when the epoch's training loss has not fallen for ``patience`` epochs, and go back to its lowest.

    The last stage cannot use it.
    """

    patience: int


@dataclass(frozen=True)
class After:
    """Stop after a fixed number of epochs."""

    epochs: int


@dataclass(frozen=True)
class Stage:
    """One phase of training. Stages run in order, and only the last can be pruned."""

    name: str
    epoch: Sequence[Pass | Step | Trainer]
    """The work of one epoch, in order."""
    stop: OnValidation | OnLoss | After
    """What ends the stage."""
    product: nn.Module | None = None
    """The part of the model that holds all that an earlier stage makes. Naming it lets trials share the stage. Build it
    before the later stages' parts, so that their settings cannot shift its initial weights."""
