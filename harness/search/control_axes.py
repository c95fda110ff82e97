"""Finds the axes that only the diffusion of a user's model uses, so that its control need not search them.

To drop an axis that the control does use would weaken it, and so flatter the diffusion. An axis therefore goes only if
rehearsals show both that it changes the model, and that it leaves the control the same to the bit. A setting that acts
too late for a rehearsal to see, such as a decay after 100 epochs, changes neither, and stays.
"""

import json
from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from harness.training.rehearsals import outcome
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Axis, Range
from recommenders.config import ModelConfig
from recommenders.diffusion.control import idle_settings, is_control
from recommenders.diffusion.settings import SWITCH
from recommenders.registry import MODELS, model_class


def unused_axes(model: str, reference: ModelConfig, axes: Mapping[str, Axis]) -> set[str]:
    """Those that ``diffusion_settings`` leaves out. A built-in model lists all of its own, and is not rehearsed."""
    if model in MODELS or not is_control(reference):
        return set()
    return rehearsed_as_unused(model, reference, axes)


def rehearsed_as_unused(model: str, reference: ModelConfig, axes: Mapping[str, Axis]) -> set[str]:
    declared = idle_settings(reference)
    choices = {name: _values(axis) for name, axis in axes.items() if name not in declared}
    usual = reference.model_dump(mode="json", exclude={*declared, *model_class(model).small_settings})
    rehearsals = _Rehearsals(model, usual)
    unused = set()
    for name, values in choices.items():
        if len(values) == 1:  # that fixes a setting, and searches nothing
            continue
        others = {other: choices[other] for other in choices if other != name}
        spares_control = all(rehearsals.alike(name, values, branch) for branch in _branches(others, usual))
        if spares_control and rehearsals.differ(name, values, {SWITCH: True}):
            unused.add(name)
    return unused


def _values(axis: Axis) -> list[JsonValue]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis


def _branches(choices: Mapping[str, list[JsonValue]], usual: Settings) -> Iterator[Settings]:
    """No change, and then each that may take a model down another path: any word or flag, or a weight that leaves 0.

    For example, a control may use ``temperature`` only with ``contrast=true``.
    """
    yield {}
    for name, values in choices.items():
        numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
        if len(numbers) < len(values):
            yield from ({name: value} for value in values)
        elif 0 in numbers or usual.get(name) == 0:
            yield {name: max(numbers)}


class _Rehearsals:
    """Of one model, each made once. A rehearsal that fails is evidence of nothing."""

    def __init__(self, model: str, usual: Settings) -> None:
        self.model = model
        self.usual = usual
        self.known: dict[str, str | None] = {}

    def alike(self, name: str, values: list[JsonValue], changes: Settings) -> bool:
        first = self._outcome(changes)
        return first is not None and all(self._outcome(changes | {name: value}) == first for value in values)

    def differ(self, name: str, values: list[JsonValue], changes: Settings) -> bool:
        first = self._outcome(changes)
        others = (self._outcome(changes | {name: value}) for value in values)
        return first is not None and any(other not in (first, None) for other in others)

    def _outcome(self, changes: Settings) -> str | None:
        settings = self.usual | changes
        key = json.dumps(settings, sort_keys=True)
        if key not in self.known:
            self.known[key] = outcome(self.model, settings)
        return self.known[key]
