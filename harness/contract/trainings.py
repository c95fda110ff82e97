"""What the contract varies in a short training: one setting, or the events after a query."""

from dataclasses import replace
from functools import cache
from typing import Any, Literal, get_args, get_origin

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.training.rehearsals import scores, start, trained
from harness.workspace.records.runs import Metrics
from recommenders.errors import InputError
from recommenders.inputs import Histories, Queries
from recommenders.registry import model_class
from recommenders.stages import SCORING

FEW_QUERIES = slice(32)


def scores_steadily(name: str, scenario: str | None) -> bool:
    """Whether the same weights give the same scores twice."""
    training = trained(name, scenario)
    return torch.equal(scores(training, FEW_QUERIES), scores(training, FEW_QUERIES))


def followed_by(queries: Queries, item: int) -> Queries:
    """The same queries, but the tensors of their histories hold a later event with this item after each one's end."""
    histories = queries.histories
    times = None if histories.times is None else F.pad(histories.times, (0, 1))
    longer = Histories(histories.starts, histories.ends + 1, F.pad(histories.items, (0, 1)), times).copied()
    ends = longer.ends - 1
    longer.items[ends] = item
    if longer.times is not None:
        longer.times[ends] = longer.times.max() + 86_400 * (1 + item)
    return replace(queries, histories=replace(longer, ends=ends))


def another_value(name: str, setting: str) -> dict[str, Any]:
    kind = model_class(name)
    config = kind.config_class.from_layers(kind.small_settings)
    now, annotation = getattr(config, setting), kind.config_class.model_fields[setting].annotation
    words = [
        word for one in [annotation, *get_args(annotation)] if get_origin(one) is Literal for word in get_args(one)
    ]
    for value in [*words, *([now / 2, now * 2] if isinstance(now, int | float) else []), 2, 1, 0, 0.5]:
        try:
            changed = kind.config_class.from_layers(kind.small_settings, {setting: value})
        except InputError:
            continue
        if changed != config:
            return {setting: getattr(changed, setting)}
    raise AssertionError(f"found no other value of {setting}")


def leaves_alone(name: str, setting: str, before: str) -> bool:
    """Whether changing the setting changes nothing until the stage ``before``."""
    (losses, state), (other_losses, other_state) = (
        _made(name, before),
        _made(name, before, **another_value(name, setting)),
    )
    return losses == other_losses and all(torch.equal(*pair) for pair in zip(state, other_state, strict=True))


@cache
def _made(name: str, before: str, **settings: Any) -> tuple[list[Metrics], list[Tensor]]:
    """The losses and the state when training reaches the stage ``before``.

    For SCORING that is two epochs into the last stage, which is before it returns to its best check: that choice may
    depend on how it scores. Otherwise the state is that of the products, since later parts may differ from the start.
    """
    training = start(name, epochs=3 if before == SCORING else 2, **settings)
    names = [stage.name for stage in training.stages]
    end = (len(names) - 1, 2) if before == SCORING else (names.index(before), 0)
    while (training.progress.stage, training.progress.epoch) < end:
        training.advance()
    parts = [training.model] if before == SCORING else [stage.product for stage in training.stages[: end[0]]]
    state = [tensor for part in parts if part is not None for tensor in part.state_dict().values()]
    return [epoch.figures for epoch in training.curve], state
