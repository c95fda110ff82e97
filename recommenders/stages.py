"""How a model declares its training. The harness runs it.

Stages run in order. An epoch of a stage is a list of passes (with gradients) and steps (without).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from recommenders.batches import BatchKind
from recommenders.inputs import Queries

Scorer = Callable[[Queries], Tensor]
# A class of torch.optim, or a partial of one. It gets the parameters, ``lr``, and ``weight_decay`` if it takes that.
OptimiserKind = Callable[..., Optimizer]
SCORING = "scoring"  # in Recommender.affects: the setting changes nothing that is trained


@dataclass(frozen=True)
class Objective:
    """A loss, and the parameters that an optimiser of its own moves to lower it."""

    name: str
    loss: Callable[[Any], Tensor]
    parameters: Sequence[nn.Parameter]
    lr: float
    weight_decay: float = 0.0
    clip_norm: float | None = None
    lr_factor: Callable[[int], float] | None = None  # of the number of updates made so far
    l2: float = 0.0  # adds l2 times the parameters' squared norm to what is lowered, but not to the loss that is logged
    optimiser: OptimiserKind | None = None  # the model's ``optimiser`` by default
    other_lrs: Sequence[tuple[Sequence[nn.Parameter], float]] = ()  # for some of the parameters, in place of ``lr``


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


@dataclass(frozen=True)
class OnValidation:
    """Stop when validation no longer improves, and go back to the best check."""

    check_every: int = 1
    scorer: Callable[[], Scorer] | None = None  # for a stage that is not judged by the model's own scores
    warm_up: int = 0  # epochs that use up no patience, for a plateau that lasts over three patiences


@dataclass(frozen=True)
class OnLoss:
    """Stop when the epoch's training loss has not fallen for ``patience`` epochs, and go back to its lowest."""

    patience: int


@dataclass(frozen=True)
class After:
    """Stop after a fixed number of epochs."""

    epochs: int


@dataclass(frozen=True)
class Stage:
    name: str
    epoch: Sequence[Pass | Step]
    stop: OnValidation | OnLoss | After
    # The part of the model that holds all that an earlier stage makes. Naming it lets trials share the stage. Build it
    # before the later stages' parts, so that their settings cannot shift its initial weights.
    product: nn.Module | None = None
